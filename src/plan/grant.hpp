// The CPUs that an agent has to give out, once a launcher's accidental pinning is undone.
#pragma once

#include <vector>

#include "hpclaunch/plan/planner.hpp"

namespace hpclaunch::plan {

struct Grant {
  CpuSet cpus;
  std::vector<Notice> notices;
};

Grant granted_cpus(const Inputs& inputs);

}  // namespace hpclaunch::plan
