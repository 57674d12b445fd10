// Whether nodes reach each other, and whether NCCL and Gloo are told of the right network.
#include <fmt/core.h>

#include <algorithm>

#include "check.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::doctor {
namespace {
using Addresses = std::vector<net::InterfaceAddress>;

// NCCL's rules: a leading ^ inverts the whole list, and a = after that makes all of its entries exact names
// in place of prefixes. What follows a colon is a port, and an empty list matches everything.
Addresses matching(const Addresses& all, std::string_view list, const std::string& family) {
  const bool inverted = list.starts_with('^');
  list.remove_prefix(inverted ? 1 : 0);
  const bool exact = list.starts_with('=');
  list.remove_prefix(exact ? 1 : 0);
  std::vector<std::string> entries;
  for (const auto& entry : split(list, ',')) entries.push_back(entry.substr(0, entry.find(':')));
  std::erase(entries, "");

  Addresses found;
  for (const auto& candidate : all) {
    const bool ipv6 = candidate.address.find(':') != std::string::npos;
    if (family == (ipv6 ? "AF_INET" : "AF_INET6") || candidate.address == "::1") continue;
    const auto names_it = [&](const std::string& entry) {
      return exact ? candidate.interface == entry : candidate.interface.starts_with(entry);
    };
    if ((entries.empty() || std::ranges::any_of(entries, names_it)) != inverted) found.push_back(candidate);
  }
  return found;
}

std::string names_of(const Addresses& addresses) {
  std::vector<std::string> names;
  for (const auto& entry : addresses) {
    if (std::ranges::count(names, entry.interface) == 0) names.push_back(entry.interface);
  }
  return names.empty() ? "none" : join(names, ", ");
}

std::string fix_for(const Reach& reach) {
  if (reach.purpose == "NCCL") return "Set NCCL_SOCKET_IFNAME to an interface that connects the nodes.";
  if (reach.purpose == "Gloo") return "Set GLOO_SOCKET_IFNAME to an interface that connects the nodes.";
  return "Choose another network with --interface, or ports that the firewall allows with --port-range. If "
         "only this node is cut off, exclude it and tell the site.";
}

void judge_reach(const Job& nodes, Check check) {
  for (const Facts& node : nodes) {
    if (!node.listen_error.empty()) {
      check.warn(node, "its neighbours could not try it: " + node.listen_error, "Widen --port-range.");
    }
    for (const Reach& reach : node.reaches) {
      if (reach.error.empty()) continue;
      const std::string target = reach.purpose == "store"       ? "the store on " + reach.peer
                                 : reach.purpose == "neighbour" ? reach.peer
                                                                : reach.peer + " for " + reach.purpose;
      check.fail(
          node, fmt::format("cannot reach {} at {}: {}", target, net::to_string(reach.endpoint), reach.error),
          fix_for(reach));
    }
  }
  if (nodes.size() > 1) return check.otherwise(Status::pass, "each node reaches the head and its neighbours");
  const bool tried = !nodes.front().reaches.empty();
  check.otherwise(tried ? Status::pass : Status::skip,
                  tried ? "one node, which reaches its store" : "one node");
}

void judge_interfaces(const Job& nodes, Check check) {
  for (const Facts& node : nodes) {
    const auto refuse = [&](const char* variable, const std::string& why, const char* rule) {
      Addresses usable = node.interfaces;
      if (nodes.size() > 1)
        std::erase_if(usable, [](const auto& each) { return net::is_loopback(each.address); });
      check.fail(node, fmt::format("{}={} {}", variable, quote(value_in(node.variables, variable)), why),
                 fmt::format("Choose from {}. {}", names_of(usable), rule));
    };
    const char* const nccl_rule =
        "NCCL takes prefixes; = first means exact names, and ^ first means all but these.";
    const Addresses chosen = nccl_interfaces(node.interfaces, node.variables);
    if (value_in(node.variables, "NCCL_SOCKET_IFNAME").empty()) {
      // NCCL's own choice is judged by trying it.
    } else if (chosen.empty()) {
      refuse("NCCL_SOCKET_IFNAME", "matches no interface that is up and has an address", nccl_rule);
    } else if (nodes.size() > 1 && net::is_loopback(chosen.front().address)) {
      refuse("NCCL_SOCKET_IFNAME", "puts loopback first, which no other node can reach", nccl_rule);
    }

    const char* const gloo_rule = "Gloo takes only whole names, and needs every one that it is given.";
    for (const auto& name : split(value_in(node.variables, "GLOO_SOCKET_IFNAME"), ',')) {
      if (name.empty()) continue;
      const auto found = std::ranges::find(node.interfaces, name, &net::InterfaceAddress::interface);
      if (found == node.interfaces.end()) {
        refuse("GLOO_SOCKET_IFNAME", "names an interface that is missing or has no address", gloo_rule);
      } else if (nodes.size() > 1 && net::is_loopback(found->address)) {
        refuse("GLOO_SOCKET_IFNAME", "names loopback, which no other node can reach", gloo_rule);
      }
    }
  }
  const Facts& first = nodes.front();
  const std::string gloo = value_in(first.variables, "GLOO_SOCKET_IFNAME");
  check.otherwise(Status::pass, fmt::format("NCCL would use {}, and Gloo {}",
                                            names_of(nccl_interfaces(first.interfaces, first.variables)),
                                            gloo.empty() ? "the address of the host's name" : gloo));
}

void judge_slingshot_node(const Facts& node, Check& check) {
  const auto variable = [&](const char* name) { return value_in(node.variables, name); };
  const Addresses chosen = nccl_interfaces(node.interfaces, node.variables);
  if (!chosen.empty() && !chosen.front().interface.starts_with("hsn")) {
    check.warn(node,
               fmt::format("NCCL's sockets would use {}, and not the fast network", chosen.front().interface),
               "Set NCCL_SOCKET_IFNAME=hsn.");
  }
  if (node.nccl_plugin.empty()) {
    // NCCL_NET names a network that NCCL then insists on.
    const bool insists = !variable("NCCL_NET").empty() && to_lower(variable("NCCL_NET")) != "socket";
    return check.add(insists ? Status::fail : Status::warn, node.host,
                     insists
                         ? "NCCL_NET is set, but no network plugin for NCCL is on the library path"
                         : "no network plugin for NCCL is on the library path, so it would fall back to TCP",
                     "Load the site's aws-ofi-nccl or rccl-net-plugin module.");
  }
  const std::string monitor = variable("FI_MR_CACHE_MONITOR");
  if (monitor != "userfaultfd" && monitor != "kdreg2" && monitor != "disabled") {
    check.fail(node, "FI_MR_CACHE_MONITOR is neither userfaultfd nor kdreg2, so NCCL may deadlock",
               "Set the one that the site's guide names, or name the site with --profile.");
  }
  for (const auto& [name, value] :
       {std::pair{"FI_CXI_DISABLE_HOST_REGISTER", "1"}, {"FI_CXI_DEFAULT_CQ_SIZE", "131072"}}) {
    if (!variable(name).empty()) continue;
    check.warn(node, fmt::format("{} is unset", name),
               fmt::format("Set {}={}, or name the site with --profile.", name, value));
  }
}

void judge_slingshot(const Job& nodes, Check check) {
  if (std::ranges::none_of(nodes, &Facts::slingshot))
    return check.otherwise(Status::skip, "not this network");
  if (nodes.size() == 1) return check.otherwise(Status::skip, "one node does not use it");
  for (const Facts& node : nodes) {
    if (node.slingshot) {
      judge_slingshot_node(node, check);
    } else {
      check.fail(node, "no Slingshot device, though other nodes have one",
                 "Exclude this node and tell the site.");
    }
  }
  check.otherwise(Status::pass, "libfabric's settings are there, and so is " + nodes.front().nccl_plugin);
}

}  // namespace

Addresses nccl_interfaces(const Addresses& all, const Texts& variables) {
  const std::string family = value_in(variables, "NCCL_SOCKET_FAMILY");
  if (const auto list = value_in(variables, "NCCL_SOCKET_IFNAME"); !list.empty())
    return matching(all, list, family);
  for (const char* list : {"ib", "^docker,lo,virbr", "docker", "lo"}) {
    if (Addresses found = matching(all, list, family); !found.empty()) return found;
  }
  return {};
}

void judge_network(const Job& nodes, Findings& findings) {
  judge_reach(nodes, {findings, "reach"});
  judge_interfaces(nodes, {findings, "interfaces"});
  judge_slingshot(nodes, {findings, "slingshot"});
}

}  // namespace hpclaunch::doctor
