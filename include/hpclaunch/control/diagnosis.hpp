// Reads a failed worker's last words for what to quote, whether it only followed another, and a likely fix.
#pragma once

#include <string>
#include <string_view>

#include "hpclaunch/protocol/events.hpp"

namespace hpclaunch::control {

struct Evidence {
  std::string stderr_tail;
  std::string traceback;  // from the error file
  // The kernel's count of out-of-memory kills rose during the attempt.
  bool oom_killed = false;
};

// Fills in the excerpt, the hint and whether the failure is collateral.
void diagnose(protocol::Cause& cause, const Evidence& evidence);

// The last lines of `raw` as a terminal would have left them: no colours, and only a progress bar's last
// state.
std::string last_lines(std::string_view raw, std::size_t count);

}  // namespace hpclaunch::control
