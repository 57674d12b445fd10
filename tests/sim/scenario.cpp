#include "scenario.hpp"

#include <algorithm>

namespace hpclaunch::sim {
namespace {
using namespace std::chrono_literals;

Policy draw_policy(Dice& dice, int nodes, bool launched) {
  Policy policy{.max_restarts = dice.between(0, 4),
                .join_timeout = 60s,
                .last_call = dice.millis(0, 5000),
                .heartbeat_timeout = dice.millis(2000, 8000),
                .health_check = dice.percent(25),
                .grace = dice.millis(0, 8000)};
  const int needed = dice.percent(30) ? nodes : dice.between(1, nodes);
  const int shape = dice.between(0, 2);
  if (shape == 0) policy.spares = nodes - needed;
  if (shape != 0 || !launched) policy.min_nodes = policy.max_nodes = needed;
  if (shape == 2) {
    policy.elastic = true;
    policy.max_nodes = dice.between(needed, nodes);
  }
  if (dice.percent(50)) policy.hang_timeout = dice.millis(3000, 9000);
  if (dice.percent(20)) policy.restart_window = dice.millis(1000, 9000);
  return policy;
}

// As under srun, which numbers nodes; under Hydra, which numbers only tasks; or as started by hand.
std::vector<protocol::Join> draw_agents(Dice& dice) {
  const int nodes = dice.between(1, 6);
  const bool launched = dice.percent(65);
  const bool numbered = dice.percent(50);
  const int most_tasks = launched && dice.percent(40) ? 3 : 1;
  const Policy policy = draw_policy(dice, nodes, launched);
  std::vector<protocol::Join> agents;
  for (int node = 0; node < nodes; ++node) {
    const int tasks = dice.between(1, most_tasks);
    const Offer offer{.workers = dice.between(1, 4), .scope = Offer::Scope::node};
    for (int task = 0; task < tasks; ++task) {
      protocol::Position position{.launched = launched};
      if (numbered) position.node_index = node;
      if (launched) position.task_rank = static_cast<int>(agents.size());
      if (launched) position.tasks_on_node = tasks;
      if (launched && numbered) position.node_count = nodes;
      agents.push_back(
          {.host = "n" + std::to_string(node), .position = position, .offer = offer, .policy = policy});
    }
  }
  for (auto& agent : agents) {
    if (launched) agent.position.task_count = static_cast<int>(agents.size());
  }
  return agents;
}

Fault draw_fault(Dice& dice, const Scenario& scenario) {
  constexpr int kinds = static_cast<int>(Fault::Kind::suspension) + 1;
  Fault fault{
      .kind =
          dice.percent(20) ? Fault::Kind::worker_crash : static_cast<Fault::Kind>(dice.between(0, kinds - 1)),
      .agent = static_cast<std::size_t>(dice.between(0, static_cast<int>(scenario.agents.size()) - 1)),
      // Many come close together, early on, where the races are.
      .at = dice.percent(40) ? dice.millis(0, 1500) : dice.millis(0, 20'000),
      .lasts = dice.millis(1, dice.percent(50) ? 4000 : 100'000)};
  if (scenario.harmless)
    fault.kind = dice.percent(70) ? Fault::Kind::suspension : Fault::Kind::warning_signal;
  // A daemon's own deadlines for joining run on, so a harmless suspension comes after the start.
  if (scenario.harmless && scenario.daemon) fault.at += 3s;
  if (fault.kind == Fault::Kind::hang && !scenario.policy().hang_timeout)
    fault.kind = Fault::Kind::worker_crash;
  return fault;
}

}  // namespace

Scenario draw_scenario(Dice& dice) {
  Scenario scenario{.agents = draw_agents(dice),
                    .daemon = dice.percent(35),
                    .work = dice.millis(1, 25'000),
                    .harmless = dice.percent(10)};
  scenario.slowest_message_ms =
      scenario.harmless || dice.percent(70) ? dice.between(1, 40) : dice.between(40, 3000);
  for (std::size_t agent = 0; agent < scenario.agents.size(); ++agent) {
    const bool late = !scenario.harmless && dice.percent(10);
    scenario.arrivals.push_back(agent == 0 ? 0s : dice.millis(1, late ? 20'000 : 300));
  }
  for (int left = dice.between(0, 6); left > 0; --left) scenario.faults.push_back(draw_fault(dice, scenario));
  return scenario;
}

}  // namespace hpclaunch::sim
