// A name lookup that can be waited for with poll(), and given up.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace hpclaunch::net {

// getaddrinfo cannot be interrupted, so it runs on a thread that takes no signals and that nobody joins.
// An address, or "localhost", is answered at once, with no thread and no resolver.
class Lookup {
 public:
  struct Result {
    std::vector<std::string> addresses;  // in the resolver's order
    std::string error;                   // why there are none
  };

  explicit Lookup(const std::string& host);

  // Readable once there is a result.
  [[nodiscard]] int fd() const;
  [[nodiscard]] std::optional<Result> result() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hpclaunch::net
