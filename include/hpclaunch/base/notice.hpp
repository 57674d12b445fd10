// Something to tell the user, as a value, for code that does no I/O.
#pragma once

#include <cstdint>
#include <string>

namespace hpclaunch {

// `notice` is the lowest level shown by default.
enum class Level : std::uint8_t { debug, info, notice, warning, error, off };

struct Notice {
  Level level = Level::warning;
  // A job prints only the first notice of each topic, however many nodes raise it. Empty: always printed.
  std::string topic;
  std::string text;

  bool operator==(const Notice&) const = default;
};

}  // namespace hpclaunch
