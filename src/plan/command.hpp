// A worker's arguments, and the placeholders that they share with --env.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/plan/planner.hpp"

namespace hpclaunch::plan {

// Replaces {rank} and its like. Any other brace stays, as does ${rank}; {{rank}} gives {rank}.
std::string expand(std::string_view text, const Worker& worker, const Attempt& attempt);

bool has_placeholder(std::string_view text);

std::vector<std::string> command_of(const Options& options, const Worker& worker, const Attempt& attempt);

}  // namespace hpclaunch::plan
