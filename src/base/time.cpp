#include "hpclaunch/base/time.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "hpclaunch/base/text.hpp"

namespace hpclaunch {

std::optional<Duration> parse_seconds(std::string_view text) {
  constexpr double ten_years = 10 * 366 * 86400.0;
  const auto seconds = parse_number<double>(text);
  if (!seconds || std::isnan(*seconds) || *seconds < 0 || *seconds > ten_years) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(*seconds));
}

double seconds_since_epoch() { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }

double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

std::string describe(Duration duration) {
  const double seconds = to_seconds(duration);
  const auto tenths = [](double value) { return std::round(value * 10) / 10; };
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 600) return fmt::format("{:g} s", tenths(seconds));
  if (seconds < 7200) return fmt::format("{:g} min", tenths(seconds / 60));
  return fmt::format("{:g} h", tenths(seconds / 3600));
}

int poll_timeout(TimePoint deadline, TimePoint now) {
  if (deadline <= now) return 0;
  const long long left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count();
  return static_cast<int>(std::min<long long>(left, std::numeric_limits<int>::max()));
}

}  // namespace hpclaunch
