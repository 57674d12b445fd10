// A job's one decision maker. It takes an event and the time, and leaves messages to be sent.
//
//   phase       on                                      next
//   gathering   all joined, or enough and a last call   preparing
//   preparing   back-off over, health checks answered   hosting; gathering if too few nodes are left
//   hosting     the master's store is open              running; preparing if nodes came or went
//   running     a failure, lost node, hang or signal    stopping
//   running     all agents ended                        reporting
//   stopping    all agents ended or were lost           preparing for a restart, else reporting
//   reporting   the reporter has printed the end        finished: the verdict goes to all
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "hpclaunch/control/all_gather.hpp"
#include "hpclaunch/control/blame.hpp"
#include "hpclaunch/control/inquiry.hpp"
#include "hpclaunch/control/layout.hpp"
#include "hpclaunch/control/liveness.hpp"
#include "hpclaunch/control/quorum.hpp"
#include "hpclaunch/control/restarts.hpp"
#include "hpclaunch/control/roster.hpp"
#include "hpclaunch/control/watchdog.hpp"

namespace hpclaunch::control {

// An agent kills its workers when its lease ends; the coordinator waits this much longer for that to be done.
inline constexpr Duration default_fencing_margin = std::chrono::seconds(1);

// A Verdict also closes the connection.
struct Outgoing {
  std::vector<AgentId> to;
  protocol::ToAgent message;
};

class Coordinator {
 public:
  explicit Coordinator(Duration fencing_margin = default_fencing_margin) : fencing_margin_(fencing_margin) {}

  void join(AgentId agent, const protocol::Join& join, const Link& link, TimePoint now);
  void receive(AgentId agent, const protocol::ToCoordinator& message, TimePoint now);
  void disconnected(AgentId agent, TimePoint now);
  void inquire(AgentId viewer, TimePoint now);
  void wake(TimePoint now);
  void resumed(TimePoint now);
  // A newer job has taken the id of this dormant one, and must not find it running again.
  void supersede(TimePoint now);

  [[nodiscard]] std::optional<TimePoint> deadline() const;
  std::vector<Outgoing> take_outgoing() { return std::exchange(outgoing_, {}); }
  // The job's status is decided, and nobody new can join.
  [[nodiscard]] bool over() const { return phase_ >= Phase::reporting; }
  [[nodiscard]] bool finished() const { return phase_ == Phase::finished; }

  // Every agent has fallen silent at once. To a daemon, that is how a suspended job looks.
  [[nodiscard]] bool dormant() const { return dormant_; }

 private:
  enum class Phase : std::uint8_t { gathering, preparing, hosting, running, stopping, reporting, finished };

  // All that lasts from the start of an attempt until the next is prepared.
  struct Run {
    Layout layout;
    TimePoint started;
    std::unordered_set<AgentId> live;
    std::unordered_set<AgentId> probed;
    Watchdog watchdog;
    AllGather all_gather;
    Blame blame;
    int present_at_start = 0;
    TimePoint troubled;
    std::optional<TimePoint> warned;
    bool began_warned = false;
    bool after_warning = false;
    std::optional<TimePoint> stop_at;  // a stop that is being held back
    bool stop_sent = false;
  };

  // coordinator.cpp: membership, time and the end
  void open(const protocol::Join& first, TimePoint now);
  void refuse(AgentId agent, const std::string& host, const std::string& reason);
  void lose(AgentId agent, const std::string& why, bool stays_connected);
  [[nodiscard]] bool looks_suspended() const;
  void expire_silent_agents();
  void choose_reporter();
  void end_job(std::optional<protocol::Cause> cause);
  void give_verdict();
  void send(AgentId agent, protocol::ToAgent message) { outgoing_.push_back({{agent}, std::move(message)}); }
  void record(decltype(protocol::Event::what) what);
  void tell(const Notice& notice);
  void handle(AgentId agent, const protocol::Join& message);
  void handle(AgentId agent, const protocol::Ping& message);
  void handle(AgentId agent, const protocol::Retired& message);
  void handle(AgentId agent, const protocol::Reported& message);
  void handle(AgentId agent, const Notice& message);

  // coordinator_prepare.cpp: from joining to the start of an attempt
  void begin_gathering();
  void gather();
  void begin_preparing(Duration delay);
  void prepare();
  void send_checks();
  void ask_master();
  void lack_nodes();
  [[nodiscard]] bool may_wait_for_nodes() const { return policy_.elastic && !quorum_.launched(); }
  void handle(AgentId agent, const protocol::Checked& message);
  void handle(AgentId agent, const protocol::Hosting& message);

  // coordinator_attempt.cpp: a running attempt and its end
  void start_attempt(const protocol::Hosting& hosting);
  void consider_growing();
  void fail(const protocol::Cause& cause, std::optional<AgentId> agent);
  void send_stop(int signal, protocol::Stop::Reason reason);
  void wake_attempt();
  void conclude_probe();
  void agent_ended(AgentId agent);
  void end_attempt();
  [[nodiscard]] bool is_live(AgentId agent, int attempt) const;
  [[nodiscard]] bool recently_warned() const;
  [[nodiscard]] std::vector<AgentId> live_agents() const;
  void handle(AgentId agent, const protocol::Failed& message);
  void handle(AgentId agent, const protocol::Ended& message);
  void handle(AgentId agent, const protocol::Activity& message);
  void handle(AgentId agent, const protocol::Stuck& message);
  void handle(AgentId agent, const protocol::Interrupted& message);
  void handle(AgentId agent, const protocol::Warned& message);
  void handle(AgentId agent, const protocol::Chunk& message);

  // coordinator_status.cpp: what `hpclaunch status` is told
  void serve_inquiry();
  void remember_restart(protocol::AttemptEnded ended);
  [[nodiscard]] protocol::Overview overview() const;
  [[nodiscard]] std::vector<protocol::AgentStatus> agent_statuses(const Inquiry::Answers& answers) const;
  void handle(AgentId agent, const protocol::Inquire& message);
  void handle(AgentId agent, const protocol::Surveyed& message);

  Duration fencing_margin_;
  TimePoint now_;
  std::vector<Outgoing> outgoing_;

  // From the first agent.
  std::optional<TimePoint> opened_;
  std::string run_id_;
  Policy policy_;
  Duration heartbeat_timeout_{};
  bool replaceable_ = false;

  Phase phase_ = Phase::gathering;
  Quorum quorum_;
  Roster roster_;
  Liveness liveness_;
  bool dormant_ = false;
  Restarts restarts_;
  int attempt_ = 0;
  bool ever_started_ = false;
  Run run_;

  // The end of a gathering, a back-off, or the wait for the reporter.
  std::optional<TimePoint> phase_deadline_;
  std::optional<TimePoint> last_call_;
  std::optional<TimePoint> progress_at_;
  Duration progress_interval_{};
  std::unordered_set<AgentId> checking_;
  int gathered_revision_ = 0;
  int hosted_revision_ = 0;

  std::optional<protocol::Cause> doomed_;  // a mistake that will end the gathering
  int turned_away_ = 0;
  std::optional<protocol::Cause> last_loss_;  // of a node, or of its health
  std::optional<protocol::Cause> interruption_;
  TimePoint interrupted_at_;
  std::optional<TimePoint> warning_told_;
  std::optional<int> owed_warning_;  // the signal, if it came when no attempt was running
  bool warned_by_clock_ = false;
  int status_ = 0;

  std::optional<AgentId> reporter_;
  std::deque<protocol::Event> history_;  // for the next reporter, should this one be lost
  std::set<std::string> topics_told_;
  Inquiry inquiry_;
  std::vector<protocol::AttemptEnded> recent_restarts_;
};

}  // namespace hpclaunch::control
