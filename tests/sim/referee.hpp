// The rules that must hold in every run. A broken one throws Violation.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

#include "hpclaunch/control/coordinator.hpp"
#include "scenario.hpp"

namespace hpclaunch::sim {

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Referee {
 public:
  explicit Referee(const Scenario& scenario) : scenario_(&scenario) {}

  // A message as the coordinator sends it.
  void sent(std::size_t agent, const protocol::ToAgent& message, TimePoint now);
  // Which attempt's workers can execute on this agent's behalf, if any.
  void executing(std::size_t agent, std::optional<int> attempt);
  void finished_work(int attempt, int workers) { attempts_[attempt].workers_done += workers; }
  // `heard_verdict` is false for an agent that was cut off or turned away.
  void exited(int status, bool heard_verdict);
  void conclude() const;

  [[nodiscard]] std::optional<int> status() const { return status_; }
  [[nodiscard]] int attempts() const { return static_cast<int>(attempts_.size()); }

 private:
  struct Attempt {
    TimePoint started;
    int world_size = 0;
    int workers_done = 0;
    std::set<int> ranks;
    std::map<std::string, int> node_ranks;
    bool free = false;  // it ended to let the job grow
  };

  void start(std::size_t agent, const protocol::Start& start, TimePoint now);
  void charge_restart(int attempt, TimePoint now);

  const Scenario* scenario_;
  std::map<int, Attempt> attempts_;
  std::map<std::size_t, int> executing_;
  int restarts_charged_ = 0;
  std::optional<int> status_;
};

}  // namespace hpclaunch::sim
