#include "hpclaunch/base/error.hpp"

#include <cerrno>
#include <system_error>

namespace hpclaunch {

std::string errno_text(int error) { return std::generic_category().message(error); }

void throw_errno(const std::string& action) {
  const int error = errno;
  throw ClusterError("cannot " + action + ": " + errno_text(error));
}

}  // namespace hpclaunch
