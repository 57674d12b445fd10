// A worker's environment.
#pragma once

#include <vector>

#include "hpclaunch/plan/planner.hpp"
#include "slots.hpp"

namespace hpclaunch::plan {

// The agent's environment without the key and without the outer launcher's identity.
Environment inherited_environment(const Inputs& inputs);

// The prefixes that carry a variable into the container that the command starts, if it starts one.
std::vector<std::string> container_prefixes(const Inputs& inputs);

// Adds to the inherited environment that `worker` already has.
void set_variables(Worker& worker, const Inputs& inputs, const Attempt& attempt, const Slot& slot,
                   const VisibleGpus& visible, std::vector<Notice>& notices);

}  // namespace hpclaunch::plan
