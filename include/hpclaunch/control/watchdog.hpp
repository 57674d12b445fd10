// Judges silence over the whole job. Nothing is sent while workers print: agents are asked only when
// the time-out would have passed, and the latest sign of life among them sets the next deadline.
#pragma once

#include <algorithm>
#include <optional>

#include "hpclaunch/base/policy.hpp"

namespace hpclaunch::control {

class Watchdog {
 public:
  Watchdog() = default;
  Watchdog(const Policy& policy, TimePoint start) : steady_(policy.hang_timeout), since_(start) {
    startup_ = policy.startup_timeout ? policy.startup_timeout : policy.hang_timeout;
  }

  // When to ask the agents.
  [[nodiscard]] std::optional<TimePoint> deadline() const {
    if (asked_at_ || !allowance()) return std::nullopt;
    // A first line may have come at any time, and from then on the shorter time-out applies.
    if (!started_ && steady_)
      return std::min(since_ + *allowance(), std::max(since_, last_asked_) + *steady_);
    return since_ + *allowance();
  }

  void asked(TimePoint now) { asked_at_ = last_asked_ = now; }
  [[nodiscard]] TimePoint last_asked() const { return last_asked_; }
  [[nodiscard]] bool asking() const { return asked_at_.has_value(); }

  void saw_life(TimePoint when) {
    started_ = true;
    since_ = std::max(since_, when);
  }

  // Time spent suspended is not silence.
  void excuse(TimePoint now) { since_ = now; }

  // All have answered. Returns for how long the job has been silent, if that is too long.
  std::optional<Duration> conclude() {
    const TimePoint asked_at = asked_at_.value_or(since_);
    asked_at_.reset();
    return allowance() && asked_at - since_ >= *allowance() ? allowance() : std::nullopt;
  }

  [[nodiscard]] bool started() const { return started_; }

 private:
  [[nodiscard]] std::optional<Duration> allowance() const { return started_ ? steady_ : startup_; }

  std::optional<Duration> steady_;
  std::optional<Duration> startup_;
  TimePoint since_;
  TimePoint last_asked_;
  std::optional<TimePoint> asked_at_;
  bool started_ = false;
};

}  // namespace hpclaunch::control
