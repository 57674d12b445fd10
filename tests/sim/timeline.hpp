// Simulated time, and processes and connections that live in it.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "hpclaunch/base/running_clock.hpp"

namespace hpclaunch::sim {

using Action = std::function<void()>;

class Timeline {
 public:
  [[nodiscard]] TimePoint now() const { return now_; }
  void at(TimePoint time, Action action) { actions_.emplace(std::max(time, now_), std::move(action)); }
  void after(Duration delay, Action action) { at(now_ + delay, std::move(action)); }

  bool step() {
    if (actions_.empty()) return false;
    auto next = actions_.extract(actions_.begin());
    now_ = next.key();
    next.mapped()();
    return true;
  }

 private:
  TimePoint now_;
  std::multimap<TimePoint, Action> actions_;  // equal times keep their order
};

// Lets actions through in order, and holds them back while it is shut: a frozen process, or a cut link.
class Gate {
 public:
  explicit Gate(Timeline& timeline) : timeline_(&timeline) {}

  [[nodiscard]] bool is_shut() const { return timeline_->now() < shut_until_; }

  void shut_for(Duration time) {
    shut_until_ = std::max(shut_until_, timeline_->now() + time);
    timeline_->at(shut_until_, [this] { drain(); });
  }

  void pass(Action action) {
    held_.push_back(std::move(action));
    if (held_.size() == 1) drain();
  }

  void pass_after(Duration delay, Action action) {
    timeline_->after(delay, [this, action = std::move(action)] { pass(action); });
  }

 private:
  void drain() {
    if (std::exchange(draining_, true)) return;
    while (!held_.empty() && !is_shut()) {
      const Action action = std::move(held_.front());
      held_.pop_front();
      action();
    }
    draining_ = false;
  }

  Timeline* timeline_;
  TimePoint shut_until_;
  std::deque<Action> held_;
  bool draining_ = false;
};

// One direction of a TCP connection: late, perhaps, but in order.
class Stream {
 public:
  explicit Stream(Timeline& timeline) : cut(timeline), timeline_(&timeline) {}

  void send(Duration delay, Action arrival) {
    last_arrival_ = std::max(last_arrival_, timeline_->now() + delay);
    cut.pass_after(last_arrival_ - timeline_->now(), std::move(arrival));
  }

  Gate cut;

 private:
  Timeline* timeline_;
  TimePoint last_arrival_;
};

// The real RunningClock, on a simulated timer.
class Waker {
 public:
  Waker(Timeline& timeline, Gate& process, Action ring)
      : timeline_(&timeline), process_(&process), ring_(std::move(ring)) {}

  TimePoint now() { return clock.now(timeline_->now()); }

  void ring_at(std::optional<TimePoint> time) {
    const auto setting = ++setting_;
    if (!time) return;
    process_->pass_after(*time - timeline_->now(), [this, setting] {
      if (setting == setting_) ring_();
    });
  }

  RunningClock clock;

 private:
  Timeline* timeline_;
  Gate* process_;
  Action ring_;
  unsigned long setting_ = 0;
};

}  // namespace hpclaunch::sim
