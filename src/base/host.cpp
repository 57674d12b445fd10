#include "hpclaunch/base/host.hpp"

#include <unistd.h>

#include <array>

#include "hpclaunch/base/error.hpp"

namespace hpclaunch {

std::string host_name() {
  std::array<char, 256> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) throw_errno("read this host's name");
  return name.data();
}

}  // namespace hpclaunch
