// PyTorch's TCPStore, served on a thread of its own. One object lasts for one attempt.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "hpclaunch/base/fd.hpp"

namespace hpclaunch::services {

struct StoreOptions {
  // --store-allow: addresses, subnets or "any", admitted beside the job's own nodes.
  std::vector<std::string> also_allowed;
  // --store-memory: for keys, values, waits and connections' buffers together.
  std::size_t memory_limit = std::size_t{2} << 30;
};

class Store {
 public:
  // `job_addresses` are those of every interface of every node; loopback is always admitted.
  Store(Fd listener, const std::vector<std::string>& job_addresses, const StoreOptions& options);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  // Closes the listener and every connection.
  ~Store();

  // Whether any client has made a well-formed request.
  [[nodiscard]] bool has_had_client() const;

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace hpclaunch::services
