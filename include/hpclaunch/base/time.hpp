// Monotonic time, as every deadline uses it.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace hpclaunch {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

// Seconds, with an optional fraction, from zero to ten years.
std::optional<Duration> parse_seconds(std::string_view text);

// The wall clock, for what must be compared with times that others recorded.
double seconds_since_epoch();

double to_seconds(Duration duration);

// "250 ms", "1.5 s", "12 min", "3.2 h".
std::string describe(Duration duration);

// A time-out for poll(): rounded up, and never negative.
int poll_timeout(TimePoint deadline, TimePoint now);

}  // namespace hpclaunch
