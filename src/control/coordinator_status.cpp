// The coordinator's answers to `hpclaunch status`. Nothing here changes the job.
#include <algorithm>

#include "hpclaunch/control/coordinator.hpp"

namespace hpclaunch::control {
using namespace protocol;

void Coordinator::inquire(AgentId viewer, TimePoint now) {
  now_ = now;
  inquiry_.add_viewer(viewer, now);
  serve_inquiry();
}

void Coordinator::handle(AgentId /*agent*/, const Inquire& /*message*/) {}

void Coordinator::handle(AgentId agent, const Surveyed& message) {
  inquiry_.add_answer(agent, message);
  serve_inquiry();
}

void Coordinator::serve_inquiry() {
  if (finished()) return;
  if (const auto survey = inquiry_.begin(now_)) outgoing_.push_back({roster_.everyone(), *survey});
  if (!inquiry_.is_over(now_, roster_.members().size())) return;
  const auto [viewers, answers] = inquiry_.end();
  outgoing_.push_back({viewers, overview()});
  for (auto& status : agent_statuses(answers)) outgoing_.push_back({viewers, std::move(status)});
  outgoing_.push_back({viewers, Verdict{}});
}

void Coordinator::remember_restart(AttemptEnded ended) {
  constexpr std::size_t most = 20;
  ended.stuck.clear();
  if (ended.cause) ended.cause->excerpt.clear();
  if (recent_restarts_.size() == most) recent_restarts_.erase(recent_restarts_.begin());
  recent_restarts_.push_back(std::move(ended));
}

Overview Coordinator::overview() const {
  Overview view{.run_id = run_id_,
                .state = Overview::State::starting,
                .attempt = attempt_,
                .max_restarts = policy_.max_restarts,
                .elapsed = now_ - opened_.value_or(now_),
                .restarts = recent_restarts_};
  if (phase_ == Phase::gathering) {
    view.state = Overview::State::gathering;
    view.detail = quorum_.progress(roster_);
  }
  if (phase_ == Phase::running) view.state = Overview::State::running;
  if (phase_ == Phase::stopping) view.state = Overview::State::stopping;
  if (over()) view.state = Overview::State::ending;
  return view;
}

std::vector<AgentStatus> Coordinator::agent_statuses(const Inquiry::Answers& answers) const {
  using State = AgentStatus::State;
  const bool under_way = phase_ == Phase::running || phase_ == Phase::stopping;
  std::unordered_map<NodeId, int> ranks;
  for (const NodeId seat : roster_.seats()) ranks.emplace(seat, static_cast<int>(ranks.size()));

  std::vector<AgentStatus> statuses;
  for (const auto& [id, node] : roster_.nodes()) {
    for (const AgentId agent : node.members) {
      AgentStatus& status = statuses.emplace_back(AgentStatus{.host = node.host});
      if (under_way && ranks.contains(id)) status.node_rank = ranks.at(id);
      if (under_way) status.state = status.node_rank ? State::finished : State::spare;
      if (run_.live.contains(agent)) status.state = State::working;
      if (!node.healthy) status.state = State::unhealthy;
      if (node.lost) status.state = State::lost;
      if (answers.contains(agent)) {
        status.workers = answers.at(agent);
      } else {
        status.state = State::silent;
      }
    }
  }
  std::ranges::stable_sort(
      statuses, {}, [](const AgentStatus& status) { return std::pair(!status.node_rank, status.node_rank); });
  return statuses;
}

}  // namespace hpclaunch::control
