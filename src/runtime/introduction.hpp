// What an agent tells the coordinator of itself.
#pragma once

#include "hpclaunch/allocation/allocation.hpp"
#include "hpclaunch/protocol/messages.hpp"
#include "hpclaunch/runtime/settings.hpp"

namespace hpclaunch::runtime {

protocol::Join introduce(const Settings& settings, const allocation::Allocation& allocation);

}  // namespace hpclaunch::runtime
