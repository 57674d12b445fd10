// This host's CPUs and GPUs, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/base/cpu_set.hpp"

namespace hpclaunch::topology {

enum class Vendor : std::uint8_t { nvidia, amd, intel };

// One PCI device.
struct Gpu {
  std::string bus_id;  // "0000:c1:00.0"
  unsigned model = 0;  // the PCI device id
  CpuSet cpus;         // the closest ones, allowed or not
  std::optional<int> numa_node;
  std::vector<std::string> nics;  // the nearest; several if they tie
  int tiles = 1;
};

// One entry in the list that the vendor's runtime would give this process if no mask were set.
struct Device {
  std::size_t gpu = 0;  // in Machine::gpus; the partitions of a GPU have the same
  std::string uuid;     // "GPU-..."; empty where unknown
  std::vector<std::string> mig_uuids;
};

struct NumaNode {
  int id = 0;
  CpuSet cpus;
  bool memory_allowed = true;
};

struct Machine {
  CpuSet cpus;       // the whole machine
  CpuSet reachable;  // what the cpuset would let this process have
  CpuSet allowed;    // its affinity

  // All empty where the layout was not read: each CPU then counts as a core.
  std::vector<CpuSet> cores;         // neighbours are adjacent
  std::vector<CpuSet> caches;        // of the last level
  std::vector<NumaNode> numa_nodes;  // only those with CPUs of their own
  std::vector<CpuSet> packages;

  // A job uses one vendor's GPUs. These are all of that vendor's, in PCI order, even if a cgroup hides some.
  std::optional<Vendor> vendor;
  std::vector<Gpu> gpus;
  std::vector<Device> devices;
  // The driver did not answer, so `devices` is only the PCI list.
  bool devices_guessed = false;
};

}  // namespace hpclaunch::topology
