// This host's name, as the kernel has it.
#pragma once

#include <string>

namespace hpclaunch {

std::string host_name();

}  // namespace hpclaunch
