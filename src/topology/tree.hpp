// An hwloc topology. No other file calls hwloc.
#pragma once

#include <memory>
#include <string>

#include "hpclaunch/topology/machine.hpp"

struct hwloc_topology;

namespace hpclaunch::topology {

class Tree {
 public:
  // False if it could not be loaded.
  bool load_this_host(bool with_devices);
  bool load_xml(const std::string& text);

  [[nodiscard]] CpuSet usable_cpus() const;
  void copy_layout(Machine& machine) const;
  // After copy_layout. The devices are those that the tree's own records give, else all in PCI order.
  void copy_gpus(Machine& machine) const;

 private:
  bool load(const std::string* xml, bool with_devices);

  struct Destroy {
    void operator()(hwloc_topology* topology) const;
  };
  std::unique_ptr<hwloc_topology, Destroy> topology_;
};

}  // namespace hpclaunch::topology
