// Chooses how this agent meets the others.
#include "hpclaunch/bootstrap/meeting.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/allocation/node_list.hpp"
#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/text.hpp"
#include "terms.hpp"

namespace hpclaunch::bootstrap {
namespace {

using allocation::Allocation;
using allocation::Heads;

std::vector<net::InterfaceAddress> choose_addresses(const std::optional<std::string>& selector) {
  if (!selector) return {};
  auto all = net::interface_addresses();
  std::erase_if(all, [](const auto& each) { return each.address.starts_with("fe80:"); });
  auto chosen = net::select_addresses(all, *selector);
  if (!chosen.empty()) return chosen;
  std::vector<std::string> present;
  present.reserve(all.size());
  for (const auto& each : all) present.push_back(fmt::format("{} ({})", each.interface, each.address));
  throw UsageError(fmt::format("--interface {} matches nothing on {}, which has {}", quote(*selector),
                               host_name(), join(present, ", ")));
}

bool names_loopback(const std::string& host) {
  return net::is_loopback(host) || to_lower(host) == "localhost";
}

// `hostname -i` gives 127.0.1.1 on many systems, and the launcher knows better.
bool endpoint_is_useless(const Terms& terms, const net::Endpoint& endpoint) {
  const Allocation& allocation = terms.allocation;
  const bool many_hosts = allocation.tasks_on_node || allocation.node_count > 1;
  if (allocation.launcher.empty() || allocation.one_host || !many_hosts || !names_loopback(endpoint.host))
    return false;
  if (allocation.heads == Heads::yes) {
    log::print(
        Level::warning,
        "the other nodes cannot reach {}, so the agents meet without it; under {} no endpoint is needed",
        net::to_string(endpoint), allocation.launcher);
  }
  return true;
}

Meeting meet_at_endpoint(Terms& terms, const net::Endpoint& endpoint) {
  const Options& options = terms.options;
  if (endpoint.port == 0)
    throw UsageError("with port 0 the other nodes cannot find the head; give a port such as 29400");
  try {
    require_secret(terms.credentials, terms);
  } catch (const UsageError& error) {
    const bool this_host = names_loopback(endpoint.host) ||
                           allocation::same_node(endpoint.host, host_name()) ||
                           !net::interface_with(endpoint.host).empty();
    if (!terms.allocation.enough_alone || !this_host) throw;
    log::print(Level::info, "no other agent can join: {}", error.what());
    return host_alone(terms);
  }

  // A launcher's agents share an identity that no other job has, so they can move if their port is taken.
  std::vector<std::uint16_t> ports;
  if (options.derive_port || (!terms.allocation.launcher.empty() && !options.is_host)) {
    ports = derive_ports(terms.credentials.identity, options.port_range);
    std::erase(ports, endpoint.port);
  }
  if (!options.derive_port) ports.insert(ports.begin(), endpoint.port);
  if (ports.empty())
    throw UsageError("--port-range needs a port for the agents beside the workers' --master-port");
  const bool has_suffix = endpoint.host.substr(0, endpoint.host.find('.')).ends_with(options.host_suffix);
  const bool as_given = has_suffix || names_loopback(endpoint.host);
  return meet_at(terms, as_given ? endpoint.host : with_suffix(endpoint.host, options.host_suffix), ports);
}

Meeting choose_and_meet(Terms& terms) {
  const Options& options = terms.options;
  const Allocation& allocation = terms.allocation;
  const auto& endpoint = options.endpoint;
  if (endpoint ? allocation.enough_alone && (options.derive_port || endpoint->port == 0) : allocation.alone) {
    Meeting meeting = host_alone(terms);
    // The workers will use the address that the user gave.
    std::get<Hosting>(meeting.role).loopback_only = !endpoint || names_loopback(endpoint->host);
    return meeting;
  }

  terms.credentials.identity =
      digest(endpoint && options.derive_port ? fmt::format("{}/{}", allocation.identity, endpoint->port)
                                             : allocation.identity);
  if (options.key.authenticate) terms.credentials.secret = given_secret(options.key, terms.environment);
  if (endpoint && !endpoint_is_useless(terms, *endpoint)) return meet_at_endpoint(terms, *endpoint);

  // Node 0 of a host file by --node-rank, not by name, may be a second node 0.
  if (allocation.launcher.empty() && allocation.heads == Heads::maybe && allocation.head_name &&
      options.method != Method::file && !allocation::same_node(*allocation.head_name, host_name())) {
    require_secret(terms.credentials, terms);
    return meet_at(terms, with_suffix(*allocation.head_name, options.host_suffix),
                   derive_ports(terms.credentials.identity, options.port_range));
  }
  return meet_by_rank(terms);
}

void log_outcome(const Meeting& meeting) {
  if (const auto* const hosting = std::get_if<Hosting>(&meeting.role)) {
    log::print(Level::info, "{} is the head, on port {}", host_name(),
               net::local_endpoint(hosting->listener.get()).port);
  } else {
    const net::Endpoint head = net::peer_endpoint(std::get<Connected>(meeting.role).socket.get());
    log::print(Level::debug, "{} reached the head at {}", host_name(), net::to_string(head));
  }
}

}  // namespace

Meeting host_alone(const Terms& terms) {
  return {.role = Hosting{net::listen({.range = terms.options.port_range, .loopback_only = true}), true},
          .identity = digest(terms.allocation.identity),
          .secret = terms.options.key.authenticate ? std::optional(protocol::random_secret()) : std::nullopt};
}

Meeting meet(const Options& options, const Allocation& allocation, const Environment& environment) {
  Terms terms{.options = options,
              .allocation = allocation,
              .environment = environment,
              .deadline = Clock::now() + options.timeout,
              .chosen = choose_addresses(options.interface)};
  Meeting meeting = choose_and_meet(terms);
  if (log::enabled(Level::info) && !allocation.alone) log_outcome(meeting);
  return meeting;
}

std::optional<net::InterfaceAddress> chosen_network(const Options& options, const Allocation& allocation) {
  const auto chosen = choose_addresses(options.interface);
  if (chosen.empty()) return std::nullopt;
  const bool has_other_hosts =
      !allocation.launcher.empty() && !allocation.one_host && allocation.likely_node_count > 1;
  if (has_other_hosts && net::is_loopback(chosen.front().address)) {
    throw UsageError(fmt::format("--interface {} is loopback, which the job's other nodes cannot reach",
                                 chosen.front().interface));
  }
  return chosen.front();
}

}  // namespace hpclaunch::bootstrap
