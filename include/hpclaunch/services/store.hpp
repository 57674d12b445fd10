// PyTorch's TCPStore, served on a thread of its own. One object lasts for one attempt.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hpclaunch/base/fd.hpp"

namespace hpclaunch::services {

struct StoreOptions {
  // --store-allow: addresses, subnets or "any", admitted beside the job's own nodes.
  std::vector<std::string> also_allowed;
};

class Store {
 public:
  // `job_addresses` are those of every interface of every node; loopback is always admitted.
  Store(Fd listener, const std::vector<std::string>& job_addresses, const StoreOptions& options);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  // Closes the listener and every connection.
  ~Store();

  [[nodiscard]] bool has_had_client() const;

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace hpclaunch::services
