#include "claim.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <random>
#include <thread>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::bootstrap {
namespace {

using namespace std::chrono_literals;

Call ask_holder(const net::Endpoint& endpoint, const Terms& terms, Duration patience) {
  Call call(endpoint, terms.credentials);
  while (call.in_progress()) {
    // After this job's greeting there is no doubt about who has the port.
    const bool greeted = call.state() == Call::State::awaiting_admission;
    const TimePoint until = greeted ? terms.deadline : std::min(terms.deadline, Clock::now() + patience);
    pollfd watched = call.interest();
    const int ready = ::poll(&watched, 1, poll_timeout(until, Clock::now()));
    if (ready == 0) break;
    if (ready > 0) call.advance();
  }
  return call;
}

std::optional<Meeting> claim_port(const Claim& claim, std::uint16_t port, const Terms& terms,
                                  std::string& problem) {
  net::PortRequest request = claim.where;
  request.port = port;
  // A holder that refuses the call, or hangs up, is most likely just starting or just leaving.
  const TimePoint give_up = std::min(terms.deadline, Clock::now() + 1s);
  while (true) {
    if (Fd listener = net::try_listen(request)) {
      return make_meeting(Hosting{std::move(listener), request.loopback_only}, terms.credentials);
    }
    const int error = errno;
    problem = errno_text(error);
    if (error != EADDRINUSE || !claim.rival_address) return std::nullopt;
    Call call = ask_holder({*claim.rival_address, port}, terms, port == claim.ports.back() ? 20s : 5s);
    if (call.state() == Call::State::admitted) return call.take_meeting();
    if (call.state() != Call::State::failed) problem += ": " + call.problem();
    if (call.state() != Call::State::failed || Clock::now() >= give_up) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::microseconds(1000 + std::random_device{}() % 4000));
  }
}

}  // namespace

Meeting claim(const Claim& claim, const Terms& terms) {
  const auto& endpoint = terms.options.endpoint;
  std::vector<std::string> problems;
  for (const std::uint16_t port : claim.ports) {
    std::string problem;
    if (auto meeting = claim_port(claim, port, terms, problem)) {
      if (!problems.empty() && std::holds_alternative<Hosting>(meeting->role)) {
        const bool was_named = endpoint && endpoint->port == claim.ports[0];
        log::print(was_named ? Level::warning : Level::info,
                   "{} cannot listen on {}, so the agents meet on port {}", host_name(), problems[0], port);
      }
      return std::move(*meeting);
    }
    problems.push_back(fmt::format("port {} ({})", port, problem));
  }
  throw ClusterError(fmt::format("{} cannot listen on {}; {}", host_name(), join(problems, ", "),
                                 endpoint && !terms.options.derive_port
                                     ? "give another port in --rdzv-endpoint"
                                     : "give a --port-range that has free ports"));
}

}  // namespace hpclaunch::bootstrap
