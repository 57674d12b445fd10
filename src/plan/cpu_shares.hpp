// Ways to divide a set of CPUs among workers. No result is ever empty or outside that set.
#pragma once

#include <vector>

#include "hpclaunch/base/cpu_set.hpp"
#include "hpclaunch/topology/machine.hpp"

namespace hpclaunch::plan {

// The cores that have a thread in `pool`, cut down to those threads, with neighbours adjacent.
std::vector<CpuSet> cores_in(const topology::Machine& machine, const CpuSet& pool);

std::vector<CpuSet> numa_domains(const topology::Machine& machine);

// What `pool` has of `home`, else of the smallest NUMA node or package around it, else all of `pool`.
CpuSet nearest(const topology::Machine& machine, const CpuSet& pool, const CpuSet& home);

// Each worker has a home: the CPUs beside its GPU, or none. Both functions give disjoint shares wherever
// there are enough CPUs, and whole cores wherever there are enough of those.

// Leaves no CPU of the pool unused.
std::vector<CpuSet> share_all(const topology::Machine& machine, const CpuSet& pool,
                              const std::vector<CpuSet>& homes);

// Leaves unused the CPUs that are nearest to no worker.
std::vector<CpuSet> share_nearest(const topology::Machine& machine, const CpuSet& pool,
                                  const std::vector<CpuSet>& homes);

}  // namespace hpclaunch::plan
