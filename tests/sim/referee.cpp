#include "referee.hpp"

#include <fmt/core.h>

#include "hpclaunch/base/error.hpp"

namespace hpclaunch::sim {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw Violation(rule);
}

}  // namespace

void Referee::sent(std::size_t agent, const protocol::ToAgent& message, TimePoint now) {
  if (const auto* order = std::get_if<protocol::Start>(&message)) start(agent, *order, now);
  const auto* event = std::get_if<protocol::Event>(&message);
  const auto* ended = event != nullptr ? std::get_if<protocol::AttemptEnded>(&event->what) : nullptr;
  if (ended != nullptr && ended->cause)
    attempts_[ended->attempt].free = ended->cause->kind == protocol::Cause::Kind::resized;
}

void Referee::start(std::size_t agent, const protocol::Start& start, TimePoint now) {
  if (!attempts_.contains(start.attempt)) {
    require(start.attempt == attempts(), "attempts are not numbered in order");
    if (start.attempt > 0) charge_restart(start.attempt, now);
    attempts_[start.attempt] = {.started = now, .world_size = start.placement.world_size};
  }
  Attempt& attempt = attempts_[start.attempt];
  const Placement& placement = start.placement;
  require(placement.world_size == attempt.world_size, "agents disagree on the world size");
  for (int rank = placement.first_rank; rank < placement.first_rank + placement.workers; ++rank) {
    require(rank < attempt.world_size && attempt.ranks.insert(rank).second,
            "a rank is given twice, or is out of range");
  }
  const Policy& policy = scenario_->policy();
  require(placement.node_count >= policy.min_nodes.value_or(1) &&
              placement.node_count <= policy.max_nodes.value_or(placement.node_count),
          "the node count is outside --nnodes");
  const auto known = attempt.node_ranks.emplace(scenario_->agents[agent].host, placement.node_rank).first;
  require(known->second == placement.node_rank, "the agents of one node disagree on its rank");
}

void Referee::charge_restart(int attempt, TimePoint now) {
  const Attempt& before = attempts_[attempt - 1];
  const Policy& policy = scenario_->policy();
  if (before.free) return;
  if (policy.restart_window && now - before.started >= *policy.restart_window) restarts_charged_ = 0;
  require(++restarts_charged_ <= policy.max_restarts, "the budget of restarts is overspent");
  require(!scenario_->harmless, "a job was restarted for no reason");
}

void Referee::executing(std::size_t agent, std::optional<int> attempt) {
  executing_.erase(agent);
  if (!attempt) return;
  for (const auto& [other, theirs] : executing_) {
    if (theirs != *attempt) {
      throw Violation(fmt::format("two attempts run at once: {} on agent {} and {} on agent {}", *attempt,
                                  agent, theirs, other));
    }
  }
  executing_[agent] = *attempt;
}

void Referee::exited(int status, bool heard_verdict) {
  if (!heard_verdict)
    return require(status == exit_status::cluster_failed, "an agent that was cut off did not exit 75");
  require(status == status_.value_or(status), "agents disagree on the verdict");
  status_ = status;
  if (status != 0) return;
  require(
      !attempts_.empty() && attempts_.rbegin()->second.workers_done == attempts_.rbegin()->second.world_size,
      "the job exits 0 though not all workers finished");
}

void Referee::conclude() const {
  require(executing_.empty(), "workers are left running");
  for (const auto& [number, attempt] : attempts_) {
    require(static_cast<int>(attempt.ranks.size()) == attempt.world_size, "a rank is given to nobody");
  }
  require(!scenario_->harmless || status_ == 0, "a job failed for no reason");
}

}  // namespace hpclaunch::sim
