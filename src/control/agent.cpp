#include "hpclaunch/control/agent.hpp"

#include <fmt/core.h>

#include <csignal>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/running_clock.hpp"

namespace hpclaunch::control {
namespace {
using namespace protocol;

constexpr int pings_per_timeout = 4;
// Until the welcome gives the heartbeat's pace. A suspension shows only as a late wake-up.
constexpr Duration first_pace = std::chrono::milliseconds(250);

}  // namespace

Agent::Agent(Join join, TimePoint now)
    : host_(join.host),
      joined_at_(now),
      next_ping_(now + first_pace),
      give_up_at_(now + join.policy.join_timeout) {
  send(std::move(join));
}

void Agent::send(ToCoordinator message) {
  if (!exit_status_) effects_.emplace_back(effect::Send{std::move(message)});
}

void Agent::receive(const ToAgent& message, TimePoint now) {
  wake(now);
  if (!exit_status_) std::visit([this](const auto& chosen) { handle(chosen); }, message);
}

std::optional<TimePoint> Agent::deadline() const {
  return exit_status_ ? std::nullopt : earliest({next_ping_, give_up_at_});
}

void Agent::wake(TimePoint now) {
  if (is_due(give_up_at_, now)) {
    disconnected("no answer for " + describe(terms_.heartbeat_timeout.value_or(now - joined_at_)));
  }
  if (exit_status_ || !is_due(next_ping_, now)) return;
  next_ping_ = now + first_pace;
  if (!terms_.heartbeat_timeout) return;
  next_ping_ = now + *terms_.heartbeat_timeout / pings_per_timeout;
  unanswered_.emplace_back(++pings_sent_, now);
  send(Ping{pings_sent_});
}

void Agent::resumed(TimePoint now) {
  if (next_ping_) next_ping_ = now;
  wake(now);
}

void Agent::handle(const Welcome& message) {
  terms_ = message;
  effects_.emplace_back(message);
  give_up_at_.reset();
  next_ping_.reset();
  if (!message.heartbeat_timeout) return;
  next_ping_ = joined_at_ + *message.heartbeat_timeout / pings_per_timeout;
  unanswered_.emplace_back(0, joined_at_);
  handle(Pong{0});
}

// The lease counts from when the ping was sent. The coordinator counts from when it arrived, so however
// late or one-sided the traffic, this agent's workers are gone before it is given up for lost.
void Agent::handle(const Pong& message) {
  if (unanswered_.empty() || unanswered_.front().first != message.sequence || !terms_.heartbeat_timeout)
    return;
  give_up_at_ = unanswered_.front().second + *terms_.heartbeat_timeout;
  unanswered_.pop_front();
  if (terms_.replaceable)
    effects_.emplace_back(effect::RenewLease{message.sequence, *terms_.heartbeat_timeout});
}

void Agent::handle(const Check& message) {
  if (work_ != Work::idle || retired_) return;
  work_ = Work::checking;
  attempt_ = message.attempt;
  effects_.emplace_back(message);
}

void Agent::handle(const Host& message) {
  if (!retired_) effects_.emplace_back(message);
}

void Agent::handle(const Start& message) {
  if (work_ != Work::idle || retired_) return;
  attempt_ = message.attempt;
  // The coordinator has our report of the signal before this, and so takes it for no success.
  if (stopped_by_) return send(Ended{attempt_});
  work_ = Work::running;
  effects_.emplace_back(message);
}

void Agent::handle(const Probe& message) {
  if (is_running(message.attempt)) effects_.emplace_back(message);
}

void Agent::handle(const Chunk& message) {
  if (is_running(message.attempt)) effects_.emplace_back(message);
}

void Agent::handle(const Stop& message) {
  if (!is_running(message.attempt)) return;
  work_ = Work::stopping;
  effects_.emplace_back(message);
}

void Agent::handle(const Warn& message) {
  if (work_ == Work::running) effects_.emplace_back(effect::Forward{message.signal, false});
}

void Agent::handle(const Verdict& message) { leave(message.status, message.refusal); }

void Agent::disconnected(const std::string& why) { abandon(fmt::format("lost the head ({})", why)); }

void Agent::abandon(const std::string& why) {
  leave(exit_status::cluster_failed, why + (work_ == Work::idle ? "" : "; killing this node's workers"));
}

void Agent::leave(int status, const std::string& complaint) {
  if (exit_status_) return;
  exit_status_ = status;
  if (!complaint.empty()) effects_.emplace_back(Notice{Level::error, "", host_ + ": " + complaint});
  if (work_ == Work::idle) return become_idle();
  effects_.emplace_back(effect::KillAll{});
}

void Agent::stop_signal(int signal) {
  // Launchers and schedulers repeat TERM, but a second Ctrl-C is a person who has waited long enough.
  if (stopped_by_ && signal == SIGINT && work_ != Work::idle) effects_.emplace_back(effect::KillAll{});
  if (stopped_by_ || exit_status_) return;
  stopped_by_ = signal;
  send(Interrupted{signal});
  handle(Stop{attempt_, signal, Stop::Reason::signal});
}

void Agent::warning_signal(int signal) {
  send(Warned{.signal = signal, .missed = work_ != Work::running});
  if (work_ == Work::running) effects_.emplace_back(effect::Forward{signal, true});
}

void Agent::worker_failed(int attempt, Cause cause) {
  if (attempt == attempt_ && (work_ == Work::running || work_ == Work::stopping))
    send(Failed{attempt, std::move(cause)});
}

void Agent::checked(int attempt, std::optional<std::string> problem) {
  if (attempt != attempt_ || work_ != Work::checking) return;
  send(Checked{attempt, std::move(problem)});
  become_idle();
}

void Agent::attempt_over(int attempt) {
  if (attempt != attempt_ || work_ == Work::idle || work_ == Work::checking) return;
  send(Ended{attempt});
  become_idle();
}

void Agent::retire(const std::string& reason) {
  if (!std::exchange(retired_, true)) send(Retired{reason});
  if (work_ != Work::idle) become_idle();
}

void Agent::become_idle() {
  work_ = Work::idle;
  if (exit_status_) effects_.emplace_back(effect::Exit{*exit_status_});
}

}  // namespace hpclaunch::control
