#include "simulation.hpp"

#include <fmt/core.h>

#include <deque>

#include "hpclaunch/protocol/codec.hpp"

namespace hpclaunch::sim {
namespace {
using namespace std::chrono_literals;
using control::Coordinator;

constexpr Duration longest_run = 2h;
constexpr long most_steps = 2'000'000;

class Simulation {
 public:
  explicit Simulation(World& world)
      : world_(world),
        daemon_(world.timeline),
        coordinator_(world.bug == Bug::impatient_coordinator ? -1s : control::default_fencing_margin) {
    for (std::size_t agent = 0; agent < world.scenario.agents.size(); ++agent) {
      up_.emplace_back(world.timeline);
      down_.emplace_back(world.timeline);
      nodes_.emplace_back(
          world, agent,
          NodeModel::Wire{
              .send = [this, agent](const protocol::ToCoordinator& message) { send_up(agent, message); },
              .close = [this, agent] { close(agent); }});
    }
    waker_.emplace(world.timeline, host(),
                   [this] { drive([](Coordinator& machine, TimePoint now) { machine.wake(now); }); });
  }

  void run() {
    for (std::size_t agent = 0; agent < nodes_.size(); ++agent) {
      world_.timeline.after(world_.scenario.arrivals[agent], [this, agent] { arrive(agent); });
    }
    for (const Fault& fault : world_.scenario.faults)
      world_.timeline.after(fault.at, [this, fault] { inflict(fault); });
    for (long steps = 0; world_.timeline.step(); ++steps) {
      if (steps > most_steps || world_.timeline.now() > TimePoint(longest_run))
        throw Violation("the run does not end");
    }
    for (const NodeModel& node : nodes_) {
      if (node.alive()) throw Violation("an agent waits for ever");
    }
    if (world_.scenario.daemon && !connected_.empty() && !coordinator_.finished())
      throw Violation("the daemon keeps the job for ever");
    world_.referee.conclude();
  }

 private:
  [[nodiscard]] bool is_head(std::size_t agent) const { return agent == 0 && !world_.scenario.daemon; }
  Gate& host() { return world_.scenario.daemon ? daemon_ : nodes_[0].process; }
  [[nodiscard]] bool head_is_dead() const { return !world_.scenario.daemon && !nodes_[0].alive(); }
  Duration delay(std::size_t agent) {
    return is_head(agent) ? 0s : world_.dice.millis(0, world_.scenario.slowest_message_ms);
  }

  // An agent connects only while the head listens, and the head's own join comes first.
  void arrive(std::size_t agent) {
    const Action connect = [this, agent] {
      if (agent != 0 && (head_is_dead() || coordinator_.over())) return;
      connected_.push_back(agent);
      nodes_[agent].arrive();
    };
    host().pass(connect);
  }

  void send_up(std::size_t agent, const protocol::ToCoordinator& message) {
    const auto deliver = [this, agent, message](Coordinator& machine, TimePoint now) {
      if (world_.trace) world_.trace(fmt::format("from {}: {}", agent, protocol::encode(message)));
      const auto* join = std::get_if<protocol::Join>(&message);
      if (join == nullptr) return machine.receive(agent, message, now);
      machine.join(agent, *join,
                   {.peer_addr = join->host, .local_addr = "head", .in_process = is_head(agent)}, now);
    };
    up_[agent].send(delay(agent), [this, deliver] { drive(deliver); });
  }

  void close(std::size_t agent) {
    if (!is_head(agent)) {
      return up_[agent].send(delay(agent), [this, agent] {
        drive([agent](Coordinator& machine, TimePoint now) { machine.disconnected(agent, now); });
      });
    }
    for (const std::size_t other : connected_)
      down_[other].send(delay(other), [this, other] { nodes_[other].disconnected(); });
  }

  void drive(const std::function<void(Coordinator&, TimePoint)>& step) {
    host().pass([this, step] {
      if (head_is_dead()) return;
      const TimePoint now = waker_->now();
      if (waker_->clock.take_resumed()) coordinator_.resumed(now);
      step(coordinator_, now);
      for (const auto& outgoing : coordinator_.take_outgoing()) {
        for (const std::size_t agent : outgoing.to) send_down(agent, outgoing.message);
      }
      waker_->ring_at(waker_->clock.wake_halfway_to(coordinator_.deadline()));
    });
  }

  void send_down(std::size_t agent, const protocol::ToAgent& message) {
    if (world_.trace) world_.trace(fmt::format("  to {}: {}", agent, protocol::encode(message)));
    world_.referee.sent(agent, message, world_.timeline.now());
    down_[agent].send(delay(agent), [this, agent, message] { nodes_[agent].receive(message); });
  }

  void inflict(const Fault& fault) {
    using Kind = Fault::Kind;
    if (world_.trace) {
      world_.trace(fmt::format("fault {} on agent {} for {}", static_cast<int>(fault.kind), fault.agent,
                               describe(fault.lasts)));
    }
    if (fault.kind == Kind::suspension) {
      for (NodeModel& node : nodes_) node.suffer(fault);
      return;
    }
    if (!is_head(fault.agent) && (fault.kind == Kind::partition || fault.kind == Kind::mute))
      up_[fault.agent].cut.shut_for(fault.lasts);
    if (!is_head(fault.agent) && (fault.kind == Kind::partition || fault.kind == Kind::deaf))
      down_[fault.agent].cut.shut_for(fault.lasts);
    // The others are in a collective with the victim, and may fail before anyone has heard of it.
    const auto attempt = nodes_[fault.agent].attempt();
    if (attempt && (fault.kind == Kind::worker_crash || fault.kind == Kind::agent_crash)) {
      for (NodeModel& node : nodes_) {
        if (world_.dice.percent(50)) node.peer_failed(*attempt);
      }
    }
    nodes_[fault.agent].suffer(fault);
  }

  World& world_;
  Gate daemon_;
  Coordinator coordinator_;
  std::optional<Waker> waker_;
  std::deque<NodeModel> nodes_;
  std::deque<Stream> up_;
  std::deque<Stream> down_;
  std::vector<std::size_t> connected_;
};

}  // namespace

Outcome simulate(std::uint64_t seed, Bug bug, const std::function<void(const std::string&)>& trace) {
  Dice dice(seed);
  const Scenario scenario = draw_scenario(dice);
  World world{.dice = dice, .scenario = scenario, .bug = bug};
  if (trace) {
    world.trace = [&](const std::string& line) {
      trace(fmt::format("{:9.3f} {}", to_seconds(world.timeline.now().time_since_epoch()), line));
    };
    world.trace(scenario.daemon ? "under a daemon" : "agent 0 is the head");
  }
  Simulation(world).run();
  return {world.referee.status(), world.referee.attempts()};
}

}  // namespace hpclaunch::sim
