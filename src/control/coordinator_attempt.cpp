// The coordinator's watch over a running attempt, and what follows its end.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/running_clock.hpp"
#include "hpclaunch/base/text.hpp"
#include "hpclaunch/control/coordinator.hpp"

namespace hpclaunch::control {
namespace {
using namespace std::chrono_literals;
using namespace protocol;
using Kind = Cause::Kind;

// A rank that says its peer went away is no culprit. The culprit may be slow to exit, and once it has
// been told to stop it cannot be blamed, so it gets this long to fail by itself.
constexpr Duration wait_for_culprit = 2s;
// Within this time of a checkpoint warning, a non-zero exit is the script's answer to it.
constexpr Duration warning_lasts = 10min;
// Workers that the scheduler signals itself can be dead before their agent has reported the signal.
constexpr Duration signal_skew = 1s;
constexpr Duration slow_stop = 5s;

}  // namespace

void Coordinator::start_attempt(const Hosting& hosting) {
  phase_ = Phase::running;
  ever_started_ = true;
  run_.started = now_;
  run_.watchdog = Watchdog(policy_, now_);
  const Layout& layout = run_.layout;
  record(AttemptStarted{.attempt = attempt_,
                        .nodes = layout.nodes,
                        .workers = layout.workers,
                        .spares = roster_.present_nodes() - layout.nodes,
                        .master_addr = layout.master_addr,
                        .master_port = hosting.port});
  if (layout.uneven) tell(*layout.uneven);
  for (const Assignment& assignment : layout.assignments) {
    run_.live.insert(assignment.agent);
    send(assignment.agent, Start{.attempt = attempt_,
                                 .max_restarts = policy_.max_restarts,
                                 .placement = assignment.placement,
                                 .master_addr = layout.master_addr,
                                 .master_port = hosting.port,
                                 .extra_port = hosting.extra_port,
                                 .agent_store = hosting.agent_store,
                                 .own_addr = assignment.own_addr});
  }
  run_.present_at_start = roster_.present_nodes();
  if (const auto signal = std::exchange(owed_warning_, std::nullopt)) {
    outgoing_.push_back({live_agents(), Warn{*signal}});
    run_.began_warned = true;
    run_.warned = now_;
  }
}

// Nodes that come at about the same time share one restart.
void Coordinator::consider_growing() {
  const int newcomers = roster_.present_nodes() - run_.present_at_start;
  const int room = quorum_.most() - run_.layout.nodes;
  if (newcomers <= 0 || room <= 0) return;
  last_call_ = newcomers >= room ? now_ : last_call_.value_or(now_ + policy_.last_call);
}

bool Coordinator::is_live(AgentId agent, int attempt) const {
  return attempt == attempt_ && run_.live.contains(agent);
}

bool Coordinator::recently_warned() const { return run_.warned && now_ - *run_.warned < warning_lasts; }

std::vector<AgentId> Coordinator::live_agents() const {
  std::vector<AgentId> agents(run_.live.begin(), run_.live.end());
  std::ranges::sort(agents);
  return agents;
}

void Coordinator::handle(AgentId agent, const Failed& message) {
  if (is_live(agent, message.attempt)) fail(message.cause, agent);
}

void Coordinator::fail(const Cause& cause, std::optional<AgentId> agent) {
  if (interruption_) return;
  if (!run_.blame.root()) {
    run_.troubled = now_;
    run_.after_warning = recently_warned();
    if (cause.kind != Kind::resized) record(FailureSeen{attempt_, cause});
  }
  run_.blame.add(cause, agent);
  phase_ = Phase::stopping;
  last_call_.reset();
  if (run_.stop_sent) return;

  Duration hold = cause.collateral ? wait_for_culprit : Duration{};
  // The ranks that are quickest to answer a warning must not cut short the one that writes the checkpoint.
  if (run_.after_warning && answers_warning(cause)) hold = policy_.grace;
  run_.stop_at = earliest({run_.stop_at, now_ + hold});
  if (is_due(run_.stop_at, now_))
    send_stop(SIGTERM, cause.kind == Kind::hung ? Stop::Reason::hang : Stop::Reason::failure);
}

void Coordinator::send_stop(int signal, Stop::Reason reason) {
  run_.stop_sent = true;
  run_.stop_at.reset();
  progress_at_ = now_ + slow_stop;
  outgoing_.push_back({live_agents(), Stop{attempt_, signal, reason}});
}

void Coordinator::handle(AgentId agent, const Interrupted& message) {
  if (over() || interruption_) return;
  interrupted_at_ = now_;
  interruption_ = Cause{.kind = Kind::interrupted,
                        .status = exit_status::from_signal(message.signal),
                        .host = roster_.node_of(agent).host,
                        .signal = message.signal};
  if (phase_ != Phase::running && phase_ != Phase::stopping)
    return end_job(doomed_ ? doomed_ : interruption_);
  if (!run_.blame.root()) run_.troubled = now_;
  phase_ = Phase::stopping;
  last_call_.reset();
  if (!run_.stop_sent) send_stop(message.signal, Stop::Reason::signal);
}

void Coordinator::handle(AgentId agent, const Warned& message) {
  if (over() || (message.by_clock && std::exchange(warned_by_clock_, true))) return;
  // Every agent reports the same warning.
  const bool news = message.by_clock || !warning_told_ || now_ - *warning_told_ > signal_skew;
  if (news) record(CheckpointWarning{message.signal});
  warning_told_ = now_;
  if (phase_ == Phase::running) {
    if (message.by_clock) outgoing_.push_back({live_agents(), Warn{message.signal}});
    if (message.missed && run_.live.contains(agent) && !run_.began_warned) send(agent, Warn{message.signal});
    run_.warned = now_;
    return;
  }
  if (news) owed_warning_ = message.signal;
  const bool caused_stop =
      phase_ == Phase::stopping && !message.by_clock && now_ - run_.troubled < signal_skew;
  if (caused_stop) run_.after_warning = true;
}

void Coordinator::handle(AgentId agent, const Chunk& message) {
  if (!is_live(agent, message.attempt) || run_.stop_sent) return;
  if (!run_.all_gather.add(agent, message)) {
    return fail({.kind = Kind::usage,
                 .status = exit_status::usage,
                 .host = roster_.node_of(agent).host,
                 .message = "the workers' MPI start-up data is over the limit of 256 MiB"},
                std::nullopt);
  }
  if (const auto result = run_.all_gather.take_result(run_.layout)) {
    for (auto& chunk : into_chunks(attempt_, *result)) outgoing_.push_back({live_agents(), std::move(chunk)});
  }
}

void Coordinator::wake_attempt() {
  if (is_due(run_.stop_at, now_)) send_stop(SIGTERM, Stop::Reason::failure);
  if (is_due(progress_at_, now_)) {
    progress_at_.reset();
    const auto slow = live_agents();
    tell({Level::notice, "",
          fmt::format("waiting for workers on {}{} to stop; SIGKILL follows {} after the first signal",
                      roster_.node_of(slow.front()).host, slow.size() > 1 ? " and elsewhere" : "",
                      describe(policy_.grace))});
  }
  if (is_due(last_call_, now_)) {
    last_call_.reset();
    const int newcomers = roster_.present_nodes() - run_.present_at_start;
    // Once some have finished, the job is too near its end to gain by it.
    if (newcomers > 0 && run_.live.size() == run_.layout.assignments.size()) {
      fail({.kind = Kind::resized, .message = counted(newcomers, "more node") + " joined"}, std::nullopt);
    }
  }
  if (phase_ == Phase::running && is_due(run_.watchdog.deadline(), now_)) {
    run_.watchdog.asked(now_);
    run_.probed = run_.live;
    outgoing_.push_back({live_agents(), Probe{attempt_}});
  }
}

void Coordinator::handle(AgentId agent, const Activity& message) {
  if (message.attempt != attempt_ || run_.probed.erase(agent) == 0) return;
  // Reckoned from the question, not the answer, so that the time in transit cannot look like life.
  if (message.idle) run_.watchdog.saw_life(run_.watchdog.last_asked() - *message.idle);
  conclude_probe();
}

void Coordinator::conclude_probe() {
  if (phase_ != Phase::running || !run_.watchdog.asking() || !run_.probed.empty()) return;
  const auto silence = run_.watchdog.conclude();
  if (!silence) return;
  const bool started = run_.watchdog.started();
  fail({.kind = Kind::hung,
        .status = exit_status::hung,
        .message = fmt::format("no worker printed or touched its heartbeat file {} {}",
                               started ? "for" : "in the first", describe(*silence)),
        .hint = fmt::format("If the job was only quiet, raise {}.",
                            started ? "--hang-timeout" : "--startup-timeout")},
       std::nullopt);
}

void Coordinator::handle(AgentId agent, const Stuck& message) {
  if (is_live(agent, message.attempt)) run_.blame.add_stuck(message, agent, roster_.node_of(agent).host);
}

void Coordinator::handle(AgentId agent, const Ended& message) {
  if (is_live(agent, message.attempt)) agent_ended(agent);
}

void Coordinator::agent_ended(AgentId agent) {
  run_.live.erase(agent);
  if (run_.live.empty()) return end_attempt();
  // Workers that finish are a sign of life.
  run_.watchdog.saw_life(now_);
  run_.probed.erase(agent);
  conclude_probe();
}

void Coordinator::end_attempt() {
  run_.stop_at.reset();
  AttemptEnded ended{.attempt = attempt_, .stuck = run_.blame.judge_hang()};
  ended.cause = run_.blame.root();
  // A launcher answers a lost node by signalling the rest, and then the loss is still the truth.
  const bool failed_first =
      ended.cause && ended.cause->kind != Kind::resized &&
      (ended.cause->kind == Kind::node_lost || interrupted_at_ - run_.troubled > signal_skew);
  if (interruption_ && !failed_first) ended.cause = interruption_;
  if (!ended.cause) {
    record(ended);
    return end_job(std::nullopt);
  }
  ended.stopping = now_ - run_.troubled;
  ended.followers = ended.cause->kind == Kind::interrupted ? 0 : run_.blame.followers();

  auto decision = restarts_.decide(policy_, *ended.cause, run_.troubled - run_.started, run_.after_warning);
  std::optional<Cause> final_cause = ended.cause;
  if (decision.restart && roster_.present_nodes() < quorum_.least() && !may_wait_for_nodes()) {
    decision = {.outlook = "no restart, since too few nodes are left (see --spares)"};
    if (ended.cause->kind != Kind::node_lost && last_loss_) final_cause = last_loss_;
  } else if (decision.restart && interruption_) {
    decision = {.outlook = "no restart, since the job is being stopped"};
    if (ended.cause->kind != Kind::node_lost) final_cause = interruption_;
  }
  ended.restart = decision.restart;
  ended.outlook = decision.outlook;
  record(ended);
  if (!decision.restart) return end_job(final_cause);

  remember_restart(ended);
  if (decision.refilled) roster_.forget_blames();
  if (const auto culprit = run_.blame.agent(); culprit && roster_.has(*culprit)) {
    Node& node = roster_.node_of(*culprit);
    const bool known = node.keeps_failing();
    ++node.blames;
    if (!known && node.keeps_failing() && roster_.present_nodes() > quorum_.least()) {
      record(NodeLeftOut{node.host, NodeLeftOut::Reason::keeps_failing, "it has caused two failures"});
    }
  }
  ++attempt_;
  begin_preparing(decision.delay);
}

}  // namespace hpclaunch::control
