// A random job and the faults that it will meet, all drawn from one seed.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "hpclaunch/protocol/messages.hpp"

namespace hpclaunch::sim {

// The standard's distributions differ between libraries, and a seed must replay anywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  int between(int least, int most) {
    return least + static_cast<int>(engine_() % static_cast<unsigned>(most - least + 1));
  }
  bool percent(int chance) { return between(1, 100) <= chance; }
  Duration millis(int least, int most) { return std::chrono::milliseconds(between(least, most)); }

 private:
  std::mt19937_64 engine_;
};

struct Fault {
  enum class Kind : std::uint8_t {
    worker_crash,
    hang,
    agent_crash,
    keeper_crash,
    agent_freeze,
    node_freeze,
    partition,
    deaf,  // hears nothing, but is heard
    mute,
    sickness,
    stop_signal,
    warning_signal,
    suspension,  // of the whole job
  };

  Kind kind = Kind::worker_crash;
  std::size_t agent = 0;
  Duration at{};
  Duration lasts{};
};

struct Scenario {
  std::vector<protocol::Join> agents;  // without a daemon, the first is the head
  std::vector<Duration> arrivals;
  bool daemon = false;
  Duration work{};
  int slowest_message_ms = 0;
  std::vector<Fault> faults;
  // Nothing happens that gives the job a reason to fail.
  bool harmless = false;

  [[nodiscard]] const Policy& policy() const { return agents.front().policy; }
};

Scenario draw_scenario(Dice& dice);

}  // namespace hpclaunch::sim
