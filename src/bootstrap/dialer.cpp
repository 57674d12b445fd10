#include "dialer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::bootstrap {
namespace {

using namespace std::chrono_literals;

// Each address gets this long before the next joins in, so that all agents tend to use the same network,
// and an address that drops packets costs no more.
constexpr Duration address_stagger = 200ms;
constexpr Duration port_stagger = 250ms;
constexpr Duration other_network_delay = 2s;
// The head can take this long to greet before its port is suspected of being someone else's.
constexpr Duration greeting_time = 50ms;

}  // namespace

Dialer::Dialer(int agents, std::vector<std::string> preferred_sources)
    : agents_(agents), preferred_sources_(std::move(preferred_sources)) {}

// An eighth of the wait so far, so a late head makes the start at most that much later. A job of 10,000
// calls its head at most 50,000 times a second at first, and 5,000 times in the long run.
Duration Dialer::pause() {
  const Duration usual =
      std::clamp<Duration>((Clock::now() - start_) / 8, 1ms + agents_ * 20us, 1s + agents_ * 100us);
  return usual * std::uniform_int_distribution(50, 150)(random_) / 100;
}

void Dialer::follow(const std::string& key, Lead lead) {
  Trail& trail = trails_[key] = Trail{.lead = std::move(lead)};
  if (!trail.lead.addresses.empty()) {
    aim(trail, std::exchange(trail.lead.addresses, {}));
  } else if (const auto known = net::resolve_at_once(trail.lead.name)) {
    aim(trail, known->addresses);
  } else {
    trail.lookup_due = Clock::now();
  }
}

void Dialer::aim(Trail& trail, const std::vector<std::string>& addresses) const {
  if (addresses == trail.lead.addresses) return;
  trail.lead.addresses = addresses;
  trail.targets.clear();
  TimePoint start = Clock::now();
  for (const std::string& address : addresses) {
    const bool preferred = preferred_sources_.empty() || net::is_loopback(address) ||
                           std::ranges::count(preferred_sources_, net::source_address_for(address)) > 0;
    TimePoint due = preferred ? start : start + other_network_delay;
    for (const std::uint16_t port : trail.lead.ports) {
      trail.targets.push_back(
          {.endpoint = {address, port}, .first_port = port == trail.lead.ports[0], .due = due});
      due += port_stagger + agents_ * 100us;
    }
    if (preferred) start += address_stagger;
  }
}

// A name is looked up again now and then: under Kubernetes it appears, or moves, when its pod starts.
void Dialer::look_up(Trail& trail, TimePoint now) {
  if (const auto found = trail.lookup ? trail.lookup->result() : std::nullopt) {
    trail.lookup.reset();
    trail.lookup_problem = found->error;
    trail.lookup_due = now + (found->addresses.empty() ? 200ms + 4 * pause() : 10s + 20 * pause());
    if (!found->addresses.empty()) aim(trail, found->addresses);
  }
  if (!trail.lookup && now >= trail.lookup_due) {
    trail.lookup.emplace([name = trail.lead.name] { return net::resolve(name); });
    trail.lookup_due = TimePoint::max();
  }
}

void Dialer::place_calls(Trail& trail, TimePoint now) {
  for (std::size_t index = 0; index < trail.targets.size(); ++index) {
    Target& target = trail.targets[index];
    if (now < target.due) continue;
    // A connection that the head's kernel dropped from a full queue looks open from here for ever.
    if (target.call) {
      target.problem = target.call->problem();
      target.patience = std::min<Duration>(2 * target.patience, 60s);
    }
    target.call.emplace(target.endpoint, trail.lead.credentials);
    target.due = now + target.patience;
    note_progress(trail, index);
  }
}

void Dialer::note_progress(Trail& trail, std::size_t index) {
  Target& target = trail.targets[index];
  if (!target.call) return;
  const TimePoint now = Clock::now();
  const Call::State state = target.call->state();
  if (state == Call::State::awaiting_greeting || state == Call::State::stranger) {
    target.occupied_since = target.occupied_since.value_or(now);
    // If the port is taken, the head has gone on to the next.
    if (index + 1 < trail.targets.size()) {
      Target& next = trail.targets[index + 1];
      if (!next.first_port && !next.call)
        next.due = std::min(next.due, state == Call::State::stranger ? now : now + greeting_time);
    }
  } else if (state != Call::State::connecting) {
    target.occupied_since.reset();
  }
  if (target.call->in_progress()) return;

  if (target.problem != target.call->problem()) {
    target.problem = target.call->problem();
    log::print(Level::debug, "{}: {}", net::to_string(target.endpoint), target.problem);
  }
  target.call.reset();
  const bool likely =
      state != Call::State::stranger && (target.first_port || trail.targets[index - 1].occupied_since);
  target.due = now + (likely ? pause() : port_stagger + 4 * pause());
}

std::optional<Meeting> Dialer::step(TimePoint until, const std::vector<int>& also) {
  std::vector<pollfd> watched;
  std::vector<std::pair<Trail*, std::size_t>> calls;
  std::vector<int> others = also;
  for (auto& [key, trail] : trails_) {
    const auto known = trail.lead.addresses;
    look_up(trail, Clock::now());
    // The caller may want to act on new addresses.
    if (known != trail.lead.addresses) return std::nullopt;
    place_calls(trail, Clock::now());
    if (trail.lookup) others.push_back(trail.lookup->fd());
    until = std::min(until, trail.lookup_due);
    for (std::size_t index = 0; index < trail.targets.size(); ++index) {
      const Target& target = trail.targets[index];
      until = std::min(until, target.due);
      if (!target.call) continue;
      watched.push_back(target.call->interest());
      calls.emplace_back(&trail, index);
    }
  }
  for (const int fd : others) watched.push_back({fd, POLLIN, 0});
  if (::poll(watched.data(), watched.size(), poll_timeout(until, Clock::now())) <= 0) return std::nullopt;

  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto [trail, index] = calls[i];
    auto& call = trail->targets[index].call;
    if (watched[i].revents == 0 || !call) continue;
    call->advance();
    if (call->state() == Call::State::admitted) return call->take_meeting();
    note_progress(*trail, index);
  }
  return std::nullopt;
}

std::vector<std::string> Dialer::addresses_of(const std::string& key) const {
  const auto found = trails_.find(key);
  return found == trails_.end() ? std::vector<std::string>{} : found->second.lead.addresses;
}

Duration Dialer::longest_occupation() const {
  const TimePoint now = Clock::now();
  Duration longest{};
  for (const auto& [key, trail] : trails_) {
    for (const Target& target : trail.targets)
      longest = std::max(longest, now - target.occupied_since.value_or(now));
  }
  return longest;
}

std::vector<std::string> Dialer::account() const {
  std::vector<std::string> lines;
  for (const auto& [key, trail] : trails_) {
    const std::string& name = trail.lead.name;
    if (trail.targets.empty()) {
      lines.push_back(
          fmt::format("the name {}: {}", quote(name),
                      trail.lookup_problem.empty() ? "the resolver does not answer" : trail.lookup_problem));
    }
    std::string last;
    for (const Target& target : trail.targets) {
      // A call that has only just been placed says less than the one before it.
      const bool current =
          target.call && (target.problem.empty() || target.call->state() != Call::State::connecting);
      const std::string problem = current ? target.call->problem() : target.problem;
      if (problem.empty() || (!target.first_port && problem == last)) continue;
      const bool named = !name.empty() && name != target.endpoint.host;
      lines.push_back(
          fmt::format("{}{}: {}", net::to_string(target.endpoint), named ? " (" + name + ")" : "", problem));
      last = problem;
    }
  }
  // Two trails may lead to one place.
  lines.erase(std::ranges::unique(lines).begin(), lines.end());
  return lines;
}

}  // namespace hpclaunch::bootstrap
