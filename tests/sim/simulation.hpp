// One seeded run of the real Coordinator and Agents over a simulated network.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "node_model.hpp"

namespace hpclaunch::sim {

struct Outcome {
  std::optional<int> status;  // none if no agent heard a verdict
  int attempts = 0;
};

// Throws Violation. `trace`, if set, gets a line for each thing that happens.
Outcome simulate(std::uint64_t seed, Bug bug, const std::function<void(const std::string&)>& trace);

}  // namespace hpclaunch::sim
