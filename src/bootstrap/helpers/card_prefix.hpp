#pragma once

#include <string_view>

namespace hpclaunch::bootstrap::helper {

// Starts the line of a helper's output that has the card, among whatever its library prints.
inline constexpr std::string_view card_prefix = "hpclaunch-card ";

}  // namespace hpclaunch::bootstrap::helper
