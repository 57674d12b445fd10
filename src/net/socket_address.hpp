// Converts between the kernel's socket addresses and text.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>

#include "hpclaunch/net/socket.hpp"

namespace hpclaunch::net {

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

inline socklen_t size_of(const SocketAddress& address) {
  return address.any.sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6;
}

// Nothing unless the host is numeric.
std::optional<SocketAddress> to_socket_address(const Endpoint& endpoint);

// Empty for a family other than IPv4 and IPv6.
Endpoint to_endpoint(const sockaddr* address);

}  // namespace hpclaunch::net
