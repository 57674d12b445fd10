// One agent's decisions. It takes an event and the time, and leaves effects to be carried out.
//
//   state      on                                  next
//   idle       check; start                        checking; running
//   checking   the check's processes are gone      idle
//   running    stop, or a signal                   stopping
//   running    all processes are gone              idle
//   stopping   all processes are gone              idle
//   any        the verdict, or loss of the head    leaving: whatever still runs is killed
//   leaving    all processes are gone              the agent exits
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "hpclaunch/protocol/messages.hpp"

namespace hpclaunch::control {

namespace effect {
struct Send {
  protocol::ToCoordinator message;
};
// For the keeper: the lease runs for `period` from when the ping with this number was sent (0: the join).
struct RenewLease {
  int sequence = 0;
  Duration period{};
};
struct KillAll {};
struct Forward {
  int signal = 0;
  bool maybe_sent = false;
};
struct Exit {
  int status = 0;
};
}  // namespace effect

// A message among these is one that is current, and is to be obeyed.
using Effect =
    std::variant<effect::Send, effect::RenewLease, effect::KillAll, effect::Forward, effect::Exit,
                 protocol::Welcome, protocol::Check, protocol::Host, protocol::Start, protocol::Probe,
                 protocol::Stop, protocol::Chunk, protocol::Event, protocol::Survey, Notice>;

class Agent {
 public:
  Agent(protocol::Join join, TimePoint now);

  void receive(const protocol::ToAgent& message, TimePoint now);
  void disconnected(const std::string& why);
  // Kills whatever runs here and exits, without the verdict.
  void abandon(const std::string& why);
  void wake(TimePoint now);
  // After this process was suspended.
  void resumed(TimePoint now);
  void stop_signal(int signal);
  void warning_signal(int signal);

  void worker_failed(int attempt, protocol::Cause cause);
  // No process of the health check, or of the attempt, is left.
  void checked(int attempt, std::optional<std::string> problem);
  void attempt_over(int attempt);
  // No process is left, and no other can be started.
  void retire(const std::string& reason);

  [[nodiscard]] std::optional<TimePoint> deadline() const;
  [[nodiscard]] bool leaving() const { return exit_status_.has_value(); }
  std::vector<Effect> take_effects() { return std::exchange(effects_, {}); }

 private:
  enum class Work : std::uint8_t { idle, checking, running, stopping };

  void send(protocol::ToCoordinator message);
  void leave(int status, const std::string& complaint);
  void become_idle();
  [[nodiscard]] bool is_running(int attempt) const { return work_ == Work::running && attempt == attempt_; }

  void handle(const protocol::Welcome& message);
  void handle(const protocol::Pong& message);
  void handle(const protocol::Check& message);
  void handle(const protocol::Host& message);
  void handle(const protocol::Start& message);
  void handle(const protocol::Probe& message);
  void handle(const protocol::Stop& message);
  void handle(const protocol::Warn& message);
  void handle(const protocol::Verdict& message);
  void handle(const protocol::Chunk& message);
  void handle(const protocol::Event& message) { effects_.emplace_back(message); }
  void handle(const protocol::Survey& message) { effects_.emplace_back(message); }
  void handle(const protocol::Overview& /*for viewers*/) {}
  void handle(const protocol::AgentStatus& /*for viewers*/) {}
  void handle(const Notice& message) { effects_.emplace_back(message); }

  std::vector<Effect> effects_;
  std::string host_;
  Work work_ = Work::idle;
  int attempt_ = -1;
  bool retired_ = false;
  std::optional<int> stopped_by_;
  std::optional<int> exit_status_;  // set while leaving

  protocol::Welcome terms_;
  TimePoint joined_at_;
  std::optional<TimePoint> next_ping_;
  std::optional<TimePoint> give_up_at_;
  int pings_sent_ = 0;
  std::deque<std::pair<int, TimePoint>> unanswered_;
};

}  // namespace hpclaunch::control
