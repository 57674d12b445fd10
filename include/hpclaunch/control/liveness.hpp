// Finds the agent that has been silent longest, in constant time for each message.
#pragma once

#include <list>
#include <optional>
#include <unordered_map>

#include "hpclaunch/base/time.hpp"
#include "hpclaunch/control/roster.hpp"

namespace hpclaunch::control {

class Liveness {
 public:
  struct Entry {
    AgentId agent;
    TimePoint heard;
  };

  void watch(AgentId agent, TimePoint now) { places_[agent] = order_.insert(order_.end(), {agent, now}); }

  void heard(AgentId agent, TimePoint now) {
    const auto found = places_.find(agent);
    if (found == places_.end()) return;
    found->second->heard = now;
    order_.splice(order_.end(), order_, found->second);
  }

  void forget(AgentId agent) {
    if (const auto place = places_.extract(agent)) order_.erase(place.mapped());
  }

  void heard_all(TimePoint now) {
    for (Entry& entry : order_) entry.heard = now;
  }

  [[nodiscard]] bool all_silent_since(TimePoint time) const {
    return order_.empty() || order_.back().heard <= time;
  }

  [[nodiscard]] std::optional<Entry> quietest() const {
    return order_.empty() ? std::nullopt : std::optional(order_.front());
  }

 private:
  std::list<Entry> order_;
  std::unordered_map<AgentId, std::list<Entry>::iterator> places_;
};

}  // namespace hpclaunch::control
