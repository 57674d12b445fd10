// Monotonic time less the time that this process spent suspended, so that a job which is stopped and
// resumed as a whole misses no deadline. A freezer sends no signal: the only sign is a late wake-up.
#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <utility>

#include "hpclaunch/base/time.hpp"

namespace hpclaunch {

class RunningClock {
 public:
  // A wake-up that is later than this is taken for a suspension.
  static constexpr Duration slack = std::chrono::milliseconds(200);

  TimePoint now(TimePoint real) {
    if (wake_by_ && real - slack > *wake_by_) {
      suspended_ += real - last_seen_;
      resumed_ = true;
      wake_by_.reset();
    }
    last_seen_ = real;
    return real - suspended_;
  }

  // The real time at which to wake for a deadline.
  std::optional<TimePoint> wake_at(std::optional<TimePoint> deadline) {
    wake_by_.reset();
    if (deadline) wake_by_ = std::max(*deadline + suspended_, last_seen_);
    return wake_by_;
  }

  // A suspension that ends before the wake-up is due goes unseen. Waking halfway means that one can use up
  // only half of the time that was left, and peers have the other half to be heard in.
  std::optional<TimePoint> wake_halfway_to(std::optional<TimePoint> deadline) {
    if (wake_at(deadline) && *wake_by_ - last_seen_ > slack)
      wake_by_ = last_seen_ + (*wake_by_ - last_seen_) / 2;
    return wake_by_;
  }

  // Whether a suspension has ended since the last call.
  bool take_resumed() { return std::exchange(resumed_, false); }

 private:
  Duration suspended_{};
  TimePoint last_seen_;
  std::optional<TimePoint> wake_by_;
  bool resumed_ = false;
};

inline std::optional<TimePoint> earliest(std::initializer_list<std::optional<TimePoint>> deadlines) {
  std::optional<TimePoint> first;
  for (const auto& deadline : deadlines) {
    if (deadline && (!first || *deadline < *first)) first = deadline;
  }
  return first;
}

inline bool is_due(const std::optional<TimePoint>& deadline, TimePoint now) {
  return deadline && *deadline <= now;
}

}  // namespace hpclaunch
