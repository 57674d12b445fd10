// hpclaunch's own messages, on stderr. Safe to call from any thread.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <optional>
#include <string_view>

#include "hpclaunch/base/notice.hpp"

namespace hpclaunch::log {

// Takes Python's level names too, in any letter case, as LOGLEVEL has them.
std::optional<Level> parse_level(std::string_view name);
void set_level(Level level);
bool enabled(Level level);

// Sends finished lines to `sink` in place of stderr, which may block. An empty sink undoes that.
void redirect(std::function<void(std::string_view)> sink);

// The text is made printable, so it may hold anything.
void write(Level level, std::string_view text);

template <class... Args>
void print(Level level, fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(level)) write(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace hpclaunch::log
