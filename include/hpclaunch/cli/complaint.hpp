// Who says that a command line is wrong, when a launcher has started a thousand copies of it.
#pragma once

#include <span>
#include <string>

#include "hpclaunch/base/environment.hpp"

namespace hpclaunch::cli {

// True for all tasks but the first, unless their lines may differ from its.
bool another_task_complains(std::span<const std::string> arguments, const Environment& environment);

}  // namespace hpclaunch::cli
