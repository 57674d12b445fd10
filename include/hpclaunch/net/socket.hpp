// Addresses, interfaces and listening sockets. Nothing here asks a resolver.
// An address is numeric text without brackets; an IPv4-mapped IPv6 address is given as IPv4.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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

  [[nodiscard]] int size() const { return last - first + 1; }
  bool operator==(const PortRange&) const = default;
};

// "FIRST-LAST" or "FIRST:LAST", from 1 to 65535.
std::optional<PortRange> parse_port_range(std::string_view text);

// The usual spelling of a numeric address, or nothing for a name.
std::optional<std::string> parse_address(const std::string& text);

struct InterfaceAddress {
  std::string interface;
  std::string address;
};

// Every address of every interface that is up, loopback included.
std::vector<InterfaceAddress> interface_addresses();
// Those that `selector` picks, in its order. It is a comma-separated list of interface names, prefixes of
// names and subnets, such as "ib0,hsn,10.1.0.0/16". Throws UsageError for a malformed one.
std::vector<InterfaceAddress> select_addresses(const std::vector<InterfaceAddress>& all,
                                               std::string_view selector);
// The interface of this host that has the address; empty for none.
std::string interface_with(const std::string& address);
bool is_loopback(const std::string& address);
bool is_link_local(const std::string& address);

Endpoint local_endpoint(int socket);
// Empty if the peer has already gone.
Endpoint peer_endpoint(int socket);

struct PortRequest {
  std::uint16_t port = 0;  // 0: any free port, from `range` if there is one
  std::optional<PortRange> range;
  bool loopback_only = false;          // else every address, IPv6 too where the host has it
  std::optional<std::string> address;  // this one alone
};

// Non-blocking, with the largest backlog. Throws ClusterError, naming the port.
Fd listen(const PortRequest& request);
// The same, but an empty descriptor and errno on failure.
Fd try_listen(const PortRequest& request);

// Bound but not listening, so that a worker can listen there and the kernel gives the port to nobody else.
Fd reserve(const PortRequest& request);

// Non-blocking: the socket turns writable when `connect_error` has the outcome. The host must be an
// address. An empty descriptor and errno if it fails at once.
Fd start_connect(const Endpoint& endpoint);
int connect_error(int socket);

// The address of this host from which the kernel would reach `address`; empty for none. Sends nothing.
std::string source_address_for(const std::string& address);

}  // namespace hpclaunch::net
