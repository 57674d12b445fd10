// Reads a Machine from this host or from a file. Each step costs more than the one before it.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "hpclaunch/base/notice.hpp"
#include "hpclaunch/base/time.hpp"
#include "hpclaunch/topology/machine.hpp"

namespace hpclaunch::topology {

// Only `cpus`, `reachable` and `allowed`.
Machine read_cpu_sets();

struct Probe {
  // Where /sys, /proc and /dev are, if not at the root: a tree saved from another machine.
  std::string root;
  bool uuids = false;  // a mask names GPUs or MIG instances by UUID, which is worth asking NVML about
  Duration driver_timeout = std::chrono::seconds(10);
};

bool has_gpus(const Probe& probe);

// Adds the layout and, if asked, the GPUs. What cannot be read is left empty, with a warning.
void read_layout(Machine& machine, const Probe& probe, bool with_gpus, std::vector<Notice>& notices);

// An hwloc XML file. Throws UsageError.
Machine load_machine(const std::string& path);

}  // namespace hpclaunch::topology
