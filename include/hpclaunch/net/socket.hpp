// Addresses, interfaces and listening sockets. Nothing here asks a resolver.
// An address is numeric text without brackets; an IPv4-mapped IPv6 address is given as IPv4.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/base/fd.hpp"

namespace hpclaunch::net {

struct Endpoint {
  std::string host;  // a name or an address
  std::uint16_t port = 0;

  bool operator==(const Endpoint&) const = default;
};

// "host:port" or "[v6]:port".
std::string to_string(const Endpoint& endpoint);

struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

struct InterfaceAddress {
  std::string interface;
  std::string address;
};

// Every address of every interface that is up, loopback included.
std::vector<InterfaceAddress> interface_addresses();
bool is_loopback(const std::string& address);
std::string host_name();

Endpoint local_endpoint(int socket);
// Empty if the peer has already gone.
Endpoint peer_endpoint(int socket);

struct PortRequest {
  std::uint16_t port = 0;  // 0: any free port, from `range` if there is one
  std::optional<PortRange> range;
  bool loopback_only = false;  // else every address, IPv6 too where the host has it
};

// Non-blocking, with the largest backlog. Throws ClusterError, naming the port.
Fd listen(const PortRequest& request);

// Bound but not listening, so that a worker can listen there and the kernel gives the port to nobody else.
Fd reserve(const PortRequest& request);

}  // namespace hpclaunch::net
