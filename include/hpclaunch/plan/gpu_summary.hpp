// The GPUs that an agent's workers will see, for those who only report on them.
#pragma once

#include <string>

#include "hpclaunch/plan/planner.hpp"

namespace hpclaunch::plan {

struct GpuSummary {
  int count = 0;
  std::string mask;   // "CUDA_VISIBLE_DEVICES=0,1"; empty for none
  std::string doubt;  // why the mask could not be matched to the machine
};

GpuSummary summarize_gpus(const Inputs& inputs);

}  // namespace hpclaunch::plan
