// The coordinator's way from joining to the start of an attempt: gathering, health checks, the store.
#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/running_clock.hpp"
#include "hpclaunch/base/text.hpp"
#include "hpclaunch/control/coordinator.hpp"

namespace hpclaunch::control {
namespace {
using namespace std::chrono_literals;
using namespace protocol;

constexpr Duration first_progress = 3s;
constexpr Duration slowest_progress = 60s;
// How long a job that cannot work waits for the rest of its agents, so that they hear of it too.
constexpr Duration doomed_patience = 3s;

Cause cluster_failure(const std::string& message, const std::string& host = "") {
  return {
      .kind = Cause::Kind::cluster, .status = exit_status::cluster_failed, .host = host, .message = message};
}

}  // namespace

void Coordinator::begin_gathering() {
  phase_ = Phase::gathering;
  phase_deadline_ = now_ + policy_.join_timeout;
  progress_interval_ = first_progress;
  progress_at_ = now_ + progress_interval_;
  gathered_revision_ = roster_.revision();
}

void Coordinator::gather() {
  const bool complete = quorum_.complete(roster_, turned_away_);
  if (complete && !doomed_) quorum_.settle(roster_);
  if (const auto reason = quorum_.impossible(); reason && !doomed_) {
    doomed_ = Cause{.kind = Cause::Kind::usage, .status = exit_status::usage, .message = *reason};
  }
  if (!doomed_ && last_loss_ && quorum_.launched() && !quorum_.can_lose_nodes()) doomed_ = last_loss_;
  if (doomed_) {
    phase_deadline_ = earliest({phase_deadline_, now_ + doomed_patience});
    progress_at_.reset();
    last_call_.reset();
    if (complete || is_due(phase_deadline_, now_)) end_job(doomed_);
    return;
  }
  if (roster_.members().empty()) return end_job(last_loss_);

  // Nodes that were too few a moment ago are worth another look only when some have come.
  const bool changed = roster_.revision() != gathered_revision_;
  const bool enough = changed && roster_.present_nodes() >= quorum_.least();
  last_call_ = enough ? last_call_.value_or(now_ + policy_.last_call) : std::optional<TimePoint>();
  const bool timed_out = is_due(phase_deadline_, now_);
  if ((complete && changed) || is_due(last_call_, now_) || (timed_out && enough)) {
    if (!complete) tell({Level::warning, "", "starting without all nodes: " + quorum_.progress(roster_)});
    if (const auto notice = quorum_.surplus()) tell(*notice);
    return begin_preparing({});
  }
  if (timed_out) {
    Cause cause = cluster_failure(fmt::format("the rendezvous timed out after {}: {}",
                                              describe(policy_.join_timeout), quorum_.progress(roster_)));
    cause.hint = "See the missing nodes' own messages. --rdzv-timeout allows them longer.";
    return end_job(cause);
  }
  if (is_due(progress_at_, now_)) {
    tell({Level::notice, "", quorum_.progress(roster_)});
    progress_interval_ = std::min(2 * progress_interval_, slowest_progress);
    progress_at_ = now_ + progress_interval_;
  }
}

void Coordinator::begin_preparing(Duration delay) {
  phase_ = Phase::preparing;
  phase_deadline_ = delay > Duration{} ? std::optional(now_ + delay) : std::nullopt;
  last_call_.reset();
  progress_at_.reset();
  run_ = {};
  prepare();
}

void Coordinator::prepare() {
  if (roster_.present_nodes() < quorum_.least()) return lack_nodes();
  if (phase_deadline_ || !checking_.empty()) return;
  if (policy_.health_check) send_checks();
  if (!checking_.empty()) return;
  if (!roster_.seat(quorum_.least(), quorum_.most())) return lack_nodes();
  ask_master();
}

void Coordinator::lack_nodes() {
  if (may_wait_for_nodes() && !roster_.members().empty()) return begin_gathering();
  Cause cause = last_loss_.value_or(cluster_failure("too few nodes joined"));
  cause.hint = fmt::format("The job needs {}, and has no spare left to use (--spares).",
                           counted(quorum_.least(), "node"));
  end_job(cause);
}

void Coordinator::send_checks() {
  std::vector<AgentId> checkers;
  for (const auto& [id, node] : roster_.nodes()) {
    if (node.present() && node.checked_for != attempt_) checkers.push_back(node.members.front());
  }
  checking_.insert(checkers.begin(), checkers.end());
  if (!checkers.empty()) outgoing_.push_back({std::move(checkers), Check{attempt_}});
}

void Coordinator::handle(AgentId agent, const Checked& message) {
  if (message.attempt != attempt_ || checking_.erase(agent) == 0 || over()) return;
  Node& node = roster_.node_of(agent);
  node.checked_for = attempt_;
  node.healthy = !message.problem;
  if (message.problem) {
    last_loss_ =
        cluster_failure(fmt::format("the health check on {} {}", node.host, *message.problem), node.host);
    record(NodeLeftOut{node.host, NodeLeftOut::Reason::unhealthy, *message.problem});
  }
  if (phase_ == Phase::preparing) prepare();
}

void Coordinator::ask_master() {
  phase_ = Phase::hosting;
  hosted_revision_ = roster_.revision();
  run_.layout = lay_out(roster_);
  const AgentId master = run_.layout.assignments.front().agent;
  Host request{.attempt = attempt_, .last = false, .loopback_only = run_.layout.loopback_only};
  const auto admit = [&](const std::string& address) {
    if (address.empty()) return;
    request.addresses.push_back(address);
    if (request.addresses.size() < max_addresses_per_message) return;
    send(master, request);
    request.addresses.clear();
  };
  for (const Assignment& assignment : run_.layout.assignments) {
    const auto& addresses = roster_.member(assignment.agent).addresses;
    std::ranges::for_each(addresses, admit);
    // Behind address translation, a node's connections come from an address that it does not know.
    if (std::ranges::count(addresses, assignment.own_addr) == 0) admit(assignment.own_addr);
  }
  request.last = true;
  send(master, std::move(request));
}

void Coordinator::handle(AgentId agent, const Hosting& message) {
  if (phase_ != Phase::hosting || message.attempt != attempt_) return;
  if (agent != run_.layout.assignments.front().agent) return;
  if (message.problem) return end_job(cluster_failure(*message.problem, roster_.node_of(agent).host));
  if (roster_.revision() != hosted_revision_) return begin_preparing({});
  start_attempt(message);
}

}  // namespace hpclaunch::control
