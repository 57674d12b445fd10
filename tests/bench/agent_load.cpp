// Plays AGENTS agents of one job against the coordinator at PORT on this host, with the real handshake and
// messages: all join and get their ranks, one reports a failure, and all stop and get their ranks again.
// It then prints the seconds taken and the messages' sizes, and ends the job once stdin closes.
//   HPCLAUNCH_SECRET=... agent_load PORT AGENTS
#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <span>
#include <vector>

#include "hpclaunch/base/environment.hpp"
#include "hpclaunch/base/text.hpp"
#include "hpclaunch/protocol/codec.hpp"
#include "hpclaunch/protocol/framing.hpp"
#include "loopback.hpp"

namespace hpclaunch::bench {
namespace {
using namespace protocol;

constexpr int workers_per_node = 4;

class Agent {
 public:
  Agent(std::uint16_t port, const Key& key) : socket_(connect_to(port)), handshake_("load", key) {}

  void answer() {
    if (handshake_.read_greeting(receive_bytes(socket_, greeting_size)) != ClientHandshake::Greeting::ours) {
      throw ClusterError("that port is not the coordinator's");
    }
    send_bytes(socket_, handshake_.answer());
  }

  void be_admitted() {
    const auto keys = handshake_.read_admission(receive_bytes(socket_, admission_size));
    if (!keys) throw ClusterError("the coordinator has another key");
    writer_ = FrameWriter(keys->send);
    reader_ = FrameReader(keys->receive);
  }

  // Returns the size on the wire.
  std::size_t send(const ToCoordinator& message) {
    std::string frame;
    writer_.append(frame, encode(message));
    send_bytes(socket_, frame);
    return frame.size();
  }

  // Serves as the master and as the reporter meanwhile.
  template <class Wanted>
  Wanted await() {
    for (;;) {
      const ToAgent message = receive();
      if (const auto* wanted = std::get_if<Wanted>(&message)) return *wanted;
      if (const auto* verdict = std::get_if<Verdict>(&message))
        throw ClusterError("an early verdict: " + verdict->refusal);
      if (const auto* host = std::get_if<Host>(&message); host && host->last) {
        send(Hosting{.attempt = host->attempt, .port = 29500, .extra_port = 29501});
      }
      if (const auto* event = std::get_if<Event>(&message);
          event && std::holds_alternative<JobEnded>(event->what)) {
        send(Reported{});
      }
    }
  }

 private:
  ToAgent receive() {
    for (;;) {
      if (const auto payload = reader_.next()) return decode_to_agent(*payload);
      std::array<char, 16384> buffer;
      const ssize_t got = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (got <= 0) throw ClusterError("the coordinator fell silent");
      reader_.feed({buffer.data(), static_cast<std::size_t>(got)});
    }
  }

  Fd socket_;
  ClientHandshake handshake_;
  FrameWriter writer_{Key{}};
  FrameReader reader_{Key{}};
};

Join join_of(int index, int count) {
  // Names and addresses are only text to the coordinator.
  return {.job = "load",
          .host = fmt::format("node{:06}", index),
          .position = {true, index, count, index, count, 1},
          .addresses = {fmt::format("2001:db8::{:x}", index), fmt::format("2001:db8:1::{:x}", index)},
          .offer = {.workers = workers_per_node,
                    .scope = Offer::Scope::node,
                    .cpu_key = "0-63",
                    .gpu_key = "0,1,2,3"},
          .policy = {.max_restarts = 1}};
}

std::size_t size_on_wire(const ToAgent& message) {
  std::string frame;
  FrameWriter(Key{}).append(frame, encode(message));
  return frame.size();
}

Start await_ranks(std::vector<Agent>& agents, int attempt) {
  Start start;
  for (int index = 0; Agent & agent : agents) {
    start = agent.await<Start>();
    if (start.attempt != attempt || start.placement.first_rank != index++ * workers_per_node) {
      throw ClusterError("wrong ranks: " + encode(start));
    }
  }
  return start;
}

void run(std::uint16_t port, int count) {
  const Key key = derive_key(Environment::of_this_process().get("HPCLAUNCH_SECRET").value_or(""));
  const TimePoint began = Clock::now();
  std::vector<Agent> agents;
  agents.reserve(static_cast<std::size_t>(count));
  std::size_t join_size = 0;
  Welcome welcome;
  while (std::ssize(agents) < count) {
    const std::size_t first = agents.size();
    while (agents.size() < first + batch_size && std::ssize(agents) < count) agents.emplace_back(port, key);
    const auto batch = std::span(agents).subspan(first);
    for (Agent& agent : batch) agent.answer();
    for (int index = static_cast<int>(first); Agent & agent : batch) {
      agent.be_admitted();
      join_size = agent.send(join_of(index++, count));
      // The first to join is the reporter, and the master must be known to answer before the others.
      if (index == 1) welcome = agent.await<Welcome>();
    }
    for (Agent& agent : batch.subspan(first == 0 ? 1 : 0)) agent.await<Welcome>();
  }
  await_ranks(agents, 0);

  agents.back().send(Failed{0, {.status = 1, .host = "last", .rank = count * workers_per_node - 1}});
  Stop stop;
  std::size_t ended_size = 0;
  for (Agent& agent : agents) {
    stop = agent.await<Stop>();
    ended_size = agent.send(Ended{0});
  }
  const Start start = await_ranks(agents, 1);
  fmt::print("{} {} {} {} {} {}\n", to_seconds(Clock::now() - began), join_size, size_on_wire(welcome),
             size_on_wire(start), size_on_wire(stop), ended_size);
  std::fflush(stdout);

  std::getchar();
  for (Agent& agent : agents) agent.send(Ended{1});
  for (Agent& agent : agents) {
    if (agent.await<Verdict>().status != 0) throw ClusterError("the job failed");
  }
}

}  // namespace
}  // namespace hpclaunch::bench

int main(int argc, char** argv) {
  using namespace hpclaunch;
  const auto port = argc == 3 ? parse_number<std::uint16_t>(argv[1]) : std::nullopt;
  const auto count = argc == 3 ? parse_number(argv[2]) : std::nullopt;
  try {
    if (!port || count < 1) throw UsageError("usage: agent_load PORT AGENTS");
    bench::run(*port, *count);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "agent_load: %s\n", error.what());
    return 1;
  }
}
