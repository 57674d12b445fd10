// The coordinator's membership, its deadlines, and the end of the job.
#include "hpclaunch/control/coordinator.hpp"

#include <fmt/core.h>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/running_clock.hpp"

namespace hpclaunch::control {
namespace {
using namespace std::chrono_literals;
using namespace protocol;

constexpr Duration reporter_patience = 5s;
constexpr std::size_t most_history = 1000;
constexpr std::size_t most_topics = 10'000;

Cause usage(const std::string& host, const std::string& message) {
  return {.kind = Cause::Kind::usage, .status = exit_status::usage, .host = host, .message = message};
}

}  // namespace

void Coordinator::open(const Join& first, TimePoint now) {
  opened_ = now;
  run_id_ = first.run_id.value_or(first.job);
  policy_ = first.policy;
  quorum_ = Quorum(first);
  quorum_.learn(first, roster_);
  // Where a lost node ends the job anyway, a false alarm costs more than a late true one.
  const bool can_recover = policy_.max_restarts > 0 && (quorum_.can_lose_nodes() || may_wait_for_nodes());
  heartbeat_timeout_ = policy_.heartbeat_timeout.value_or(can_recover ? 30s : 300s);
  replaceable_ = policy_.max_restarts > 0 && quorum_.may_get_spares();
  begin_gathering();
}

void Coordinator::join(AgentId agent, const Join& join, const Link& link, TimePoint now) {
  now_ = now;
  if (!opened_) open(join, now);
  if (over()) return send(agent, Verdict{status_});
  dormant_ = false;

  auto objection = quorum_.mismatch(join);
  if (!objection) objection = roster_.conflict(join);
  if (objection) return refuse(agent, join.host, *objection);
  if (join.problem && (ever_started_ || phase_ != Phase::gathering))
    return refuse(agent, join.host, *join.problem);

  roster_.add(agent, join, link);
  if (!ever_started_) quorum_.learn(join, roster_);
  Welcome welcome{.run_id = run_id_};
  if (!link.in_process) {
    liveness_.watch(agent, now);
    welcome.heartbeat_timeout = heartbeat_timeout_;
    welcome.replaceable = replaceable_;
  }
  send(agent, welcome);
  if (!reporter_) choose_reporter();

  // The job ends only once all have joined: a latecomer would find nobody, and wait out its time.
  if (join.problem && !doomed_) doomed_ = usage(join.host, *join.problem);
  if (phase_ == Phase::gathering) gather();
  if (phase_ == Phase::running) consider_growing();
}

// A job that is under way is not ended by a stranger's mistake. One that is not would only wait in vain.
void Coordinator::refuse(AgentId agent, const std::string& host, const std::string& reason) {
  send(agent, Verdict{exit_status::usage, reason});
  if (ever_started_) return tell({Level::warning, "refused", "turned an agent away: " + reason});
  if (!doomed_) doomed_ = usage(host, reason);
  ++turned_away_;
  if (phase_ == Phase::gathering) return gather();
  end_job(doomed_);
}

void Coordinator::receive(AgentId agent, const ToCoordinator& message, TimePoint now) {
  now_ = now;
  if (!roster_.has(agent) || finished()) return;
  // The first word after a suspension may come just before the others' time is up.
  if (std::exchange(dormant_, false) || looks_suspended()) {
    liveness_.heard_all(now);
    resumed(now);
  }
  liveness_.heard(agent, now);
  std::visit([&](const auto& chosen) { handle(agent, chosen); }, message);
}

void Coordinator::handle(AgentId /*agent*/, const Join& /*message*/) {}
void Coordinator::handle(AgentId agent, const Ping& message) { send(agent, Pong{message.sequence}); }
void Coordinator::handle(AgentId agent, const Retired& message) { lose(agent, message.reason, true); }
void Coordinator::handle(AgentId /*agent*/, const Notice& message) { tell(message); }

void Coordinator::handle(AgentId agent, const Reported& /*message*/) {
  if (phase_ == Phase::reporting && agent == reporter_) give_verdict();
}

void Coordinator::disconnected(AgentId agent, TimePoint now) {
  now_ = now;
  if (roster_.has(agent) && !finished()) lose(agent, "its connection closed", false);
}

void Coordinator::lose(AgentId agent, const std::string& why, bool stays_connected) {
  const Node node = roster_.node_of(agent);
  if (stays_connected) {
    roster_.lose_node_of(agent);
  } else {
    roster_.remove(agent);
    liveness_.forget(agent);
    if (agent == reporter_) choose_reporter();
  }
  if (phase_ == Phase::reporting) {
    if (!reporter_) give_verdict();
    return;
  }
  const Cause cause{.kind = Cause::Kind::node_lost,
                    .status = exit_status::cluster_failed,
                    .host = node.host,
                    .message = why};
  if (!node.lost) {
    last_loss_ = cause;
    record(NodeLeftOut{node.host, NodeLeftOut::Reason::lost, why});
  }
  checking_.erase(agent);
  if (run_.live.contains(agent)) {
    fail(cause, std::nullopt);
    agent_ended(agent);
  } else if (phase_ == Phase::gathering) {
    gather();
  } else if (phase_ == Phase::preparing) {
    prepare();
  } else if (phase_ == Phase::hosting && agent == run_.layout.assignments.front().agent) {
    begin_preparing({});
  }
}

std::optional<TimePoint> Coordinator::deadline() const {
  if (finished()) return std::nullopt;
  if (dormant_) return inquiry_.deadline();
  auto first = earliest({phase_deadline_, last_call_, progress_at_, run_.stop_at, inquiry_.deadline()});
  if (phase_ == Phase::running) first = earliest({first, run_.watchdog.deadline()});
  if (const auto quietest = liveness_.quietest()) {
    first = earliest({first, quietest->heard + heartbeat_timeout_ + fencing_margin_});
  }
  return first;
}

bool Coordinator::looks_suspended() const {
  const bool is_daemon = !roster_.members().begin()->second.link.in_process;
  return is_daemon && !over() && liveness_.all_silent_since(now_ - heartbeat_timeout_ / 2);
}

void Coordinator::expire_silent_agents() {
  while (!finished()) {
    const auto quietest = liveness_.quietest();
    if (!quietest || quietest->heard + heartbeat_timeout_ + fencing_margin_ > now_) return;
    // With nobody left to go on, nothing is lost by waiting.
    dormant_ = looks_suspended();
    if (dormant_) return;
    const std::string why = "no heartbeat for " + describe(heartbeat_timeout_);
    // Once the job's status is decided, silence changes nothing: the node may only be suspended.
    send(quietest->agent,
         over() ? Verdict{status_}
                : Verdict{exit_status::cluster_failed, "the job has given this node up: " + why});
    lose(quietest->agent, why, false);
  }
}

void Coordinator::wake(TimePoint now) {
  now_ = now;
  serve_inquiry();
  expire_silent_agents();
  if (dormant_) return;
  if (phase_ == Phase::gathering) {
    gather();
  } else if (phase_ == Phase::preparing && is_due(phase_deadline_, now)) {
    phase_deadline_.reset();
    prepare();
  } else if (phase_ == Phase::running || phase_ == Phase::stopping) {
    wake_attempt();
  } else if (phase_ == Phase::reporting && is_due(phase_deadline_, now)) {
    give_verdict();
  }
}

void Coordinator::resumed(TimePoint now) { run_.watchdog.excuse(now); }

void Coordinator::supersede(TimePoint now) {
  now_ = now;
  phase_ = Phase::finished;
  dormant_ = false;
  outgoing_.push_back({roster_.everyone(), Verdict{exit_status::cluster_failed,
                                                   "a newer job took this one's id while it was silent"}});
}

// Under a launcher, the first agent to exit non-zero may get all the others killed. So the reporter
// prints first, and only then does anyone learn the status.
void Coordinator::end_job(std::optional<Cause> cause) {
  phase_ = Phase::reporting;
  dormant_ = false;
  phase_deadline_ = now_ + reporter_patience;
  last_call_.reset();
  progress_at_.reset();
  status_ = cause ? cause->status : exit_status::success;
  record(JobEnded{status_, std::move(cause)});
  if (!reporter_) give_verdict();
}

void Coordinator::give_verdict() {
  phase_ = Phase::finished;
  outgoing_.push_back({roster_.everyone(), Verdict{status_}});
}

// The head's own agent joins first, so it reports for as long as the coordinator lives. Under a daemon
// the task passes on, with the history that the reports need. It goes to the middle of the list, since a
// dying job loses its nodes in order, and each would be sent the history in turn.
void Coordinator::choose_reporter() {
  reporter_.reset();
  if (roster_.members().empty()) return;
  reporter_ = std::next(roster_.members().begin(), (std::ssize(roster_.members()) - 1) / 2)->first;
  for (const Event& event : history_) {
    Event again = event;
    again.replayed = !std::holds_alternative<JobEnded>(event.what);
    send(*reporter_, again);
  }
}

void Coordinator::record(decltype(Event::what) what) {
  const Event event{.elapsed = now_ - opened_.value_or(now_), .what = std::move(what)};
  if (reporter_) send(*reporter_, event);
  if (reporter_ && roster_.member(*reporter_).link.in_process) return;
  if (history_.size() == most_history) history_.pop_front();
  history_.push_back(event);
}

void Coordinator::tell(const Notice& notice) {
  if (topics_told_.size() == most_topics) topics_told_.clear();
  if (reporter_ && (notice.topic.empty() || topics_told_.insert(notice.topic).second))
    send(*reporter_, notice);
}

}  // namespace hpclaunch::control
