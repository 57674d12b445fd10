// Asks all agents about their workers on behalf of `hpclaunch status`. However many people ask, and however
// often, the agents get at most one question a second.
#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "hpclaunch/base/running_clock.hpp"
#include "hpclaunch/control/roster.hpp"

namespace hpclaunch::control {

class Inquiry {
 public:
  using Answers = std::unordered_map<AgentId, std::vector<protocol::WorkerStatus>>;

  void add_viewer(AgentId viewer, TimePoint now) {
    if (viewers_.empty()) begin_at_ = std::max(now, not_before_);
    viewers_.push_back(viewer);
  }

  [[nodiscard]] std::optional<TimePoint> deadline() const { return earliest({begin_at_, end_at_}); }

  // The question for the agents, if it is time for one.
  std::optional<protocol::Survey> begin(TimePoint now) {
    if (!is_due(begin_at_, now)) return std::nullopt;
    begin_at_.reset();
    not_before_ = now + std::chrono::seconds(1);
    end_at_ = now + std::chrono::seconds(3);
    return protocol::Survey{++sequence_};
  }

  void add_answer(AgentId agent, const protocol::Surveyed& answer) {
    if (end_at_ && answer.sequence == sequence_) answers_[agent] = answer.workers;
  }

  [[nodiscard]] bool is_over(TimePoint now, std::size_t agents) const {
    return end_at_ && (*end_at_ <= now || answers_.size() >= agents);
  }

  std::pair<std::vector<AgentId>, Answers> end() {
    end_at_.reset();
    return {std::exchange(viewers_, {}), std::exchange(answers_, {})};
  }

 private:
  std::vector<AgentId> viewers_;
  Answers answers_;
  int sequence_ = 0;
  TimePoint not_before_;
  std::optional<TimePoint> begin_at_;
  std::optional<TimePoint> end_at_;
};

}  // namespace hpclaunch::control
