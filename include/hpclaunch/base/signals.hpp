// Signal names.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hpclaunch {

// "SIGTERM", or "signal 40" where there is no name.
std::string signal_name(int signal);

// Takes "SIGTERM" and "TERM", in any letter case.
std::optional<int> parse_signal(std::string_view name);

}  // namespace hpclaunch
