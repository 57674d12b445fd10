// Asks the GPU driver which devices this process may use, without trusting it to answer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/topology/discover.hpp"

namespace hpclaunch::topology {

struct DriverAnswer {
  // In the runtime's order, each a bus id, a UUID or "-", and any MIG UUIDs.
  std::vector<std::vector<std::string>> devices;
  std::string failure;  // empty if there is an answer
};

DriverAnswer ask_driver(Vendor vendor, const Probe& probe);

}  // namespace hpclaunch::topology
