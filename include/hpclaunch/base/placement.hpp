// What an agent offers to a job, and the place that it gets in one attempt.
#pragma once

#include <cstdint>
#include <string>

namespace hpclaunch {

struct Offer {
  // Which of a node's agents divide `workers` among them: none (the default of one worker for each
  // task), all (--nproc-per-node N), or those with equal keys (--nproc-per-node cpu or gpu).
  enum class Scope : std::uint8_t { task, node, cpus, gpus };

  int workers = 1;
  Scope scope = Scope::task;
  // Equal on two agents of a node exactly when they share the same CPUs, or the same GPUs.
  std::string cpu_key;
  std::string gpu_key;
  std::string role = "default";

  bool operator==(const Offer&) const = default;
};

// Of the `total` workers that use one set of CPUs or GPUs, this agent's are those from `first` on.
struct Share {
  int first = 0;
  int total = 1;

  bool operator==(const Share&) const = default;
};

struct Placement {
  int node_rank = 0;
  int node_count = 1;
  int workers = 1;  // of this agent; may be none
  int first_rank = 0;
  int world_size = 1;
  int first_local_rank = 0;
  int local_world_size = 1;
  int first_role_rank = 0;
  int role_world_size = 1;
  Share cpus;
  Share gpus;

  bool operator==(const Placement&) const = default;
};

}  // namespace hpclaunch
