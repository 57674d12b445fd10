// Turns the seated nodes into ranks, and picks the addresses by which they reach each other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/control/roster.hpp"

namespace hpclaunch::control {

struct Assignment {
  AgentId agent = 0;
  Placement placement;
  std::string own_addr;
};

struct Layout {
  std::vector<Assignment> assignments;  // in rank order, so the master is first; each has workers
  int nodes = 0;
  int workers = 0;
  std::string master_addr;
  bool loopback_only = false;
  std::optional<Notice> uneven;
};

Layout lay_out(const Roster& roster);

}  // namespace hpclaunch::control
