// Listening on, reserving and connecting to TCP ports.
#include "hpclaunch/net/socket.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <filesystem>
#include <limits>
#include <random>
#include <set>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/text.hpp"
#include "socket_address.hpp"

namespace hpclaunch::net {
namespace {

enum class Use : std::uint8_t { listen, reserve };
// Whether a port counts as free when it has only sockets that do not listen: closed connections that
// linger, but also reservations.
enum class Sharing : std::uint8_t { refuse, allow };

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

Fd make_socket(const SocketAddress& address) {
  return Fd(::socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Fd open_at(const Endpoint& endpoint, Use use, Sharing sharing) {
  const auto address = to_socket_address(endpoint);
  if (!address) {
    errno = EADDRNOTAVAIL;
    return {};
  }
  Fd socket = make_socket(*address);
  if (!socket) return {};
  if (address->any.sa_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (sharing == Sharing::allow) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket.get(), &address->any, size_of(*address)) != 0) return {};
  // From here on it lets a worker bind a reserved port, and the next job one that this job has left.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (use == Use::reserve) return socket;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  if (::listen(socket.get(), std::numeric_limits<int>::max()) != 0) return {};
  return socket;
}

Fd open_port(const PortRequest& request, std::uint16_t port, Use use, Sharing sharing) {
  if (request.address) return open_at({*request.address, port}, use, sharing);
  Fd socket = open_at({request.loopback_only ? "127.0.0.1" : "::", port}, use, sharing);
  if (socket || errno == EADDRINUSE || errno == EACCES) return socket;
  return open_at({request.loopback_only ? "::1" : "0.0.0.0", port}, use, sharing);
}

std::set<std::uint16_t> ports_of_this_process() {
  std::set<std::uint16_t> ports;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    if (const auto fd = parse_number(entry.path().filename().native()))
      ports.insert(local_endpoint(*fd).port);
  }
  return ports;
}

Fd open_in_range(const PortRequest& request, PortRange range, Use use) {
  // A random start keeps jobs that share the range apart, and an attempt off the last one's port.
  const int start = static_cast<int>(std::random_device{}() % static_cast<unsigned>(range.size()));
  std::set<std::uint16_t> held;
  for (const Sharing sharing : {Sharing::refuse, Sharing::allow}) {
    if (sharing == Sharing::allow) held = ports_of_this_process();
    for (int i = 0; i < range.size(); ++i) {
      const auto port = static_cast<std::uint16_t>(range.first + (start + i) % range.size());
      errno = EADDRINUSE;
      if (held.contains(port)) continue;
      Fd socket = open_port(request, port, use, sharing);
      if (socket || (errno != EADDRINUSE && errno != EACCES)) return socket;
    }
  }
  return {};
}

Fd try_open(const PortRequest& request, Use use) {
  if (request.port != 0) return open_port(request, request.port, use, Sharing::allow);
  if (request.range) return open_in_range(request, *request.range, use);
  return open_port(request, 0, use, Sharing::refuse);
}

Fd open_or_throw(const PortRequest& request, Use use) {
  Fd socket = try_open(request, use);
  if (socket) return socket;
  const int error = errno;
  std::string which = "a port";
  std::string fix;
  if (request.port != 0) {
    which = fmt::format("port {}", request.port);
    fix = "; choose another port, or leave the choice to hpclaunch";
  } else if (request.range) {
    which = fmt::format("any port from {} to {}", request.range->first, request.range->last);
    fix = "; give a wider --port-range";
  }
  throw ClusterError(fmt::format("cannot {} {} on {}: {}{}", use == Use::listen ? "listen on" : "reserve",
                                 which, host_name(), errno_text(error), fix));
}

Endpoint endpoint_by(int (*ask)(int, sockaddr*, socklen_t*), int socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  return ask(socket, &address.any, &size) == 0 ? to_endpoint(&address.any) : Endpoint{};
}

}  // namespace

Endpoint local_endpoint(int socket) { return endpoint_by(::getsockname, socket); }
Endpoint peer_endpoint(int socket) { return endpoint_by(::getpeername, socket); }

Fd listen(const PortRequest& request) { return open_or_throw(request, Use::listen); }
Fd try_listen(const PortRequest& request) { return try_open(request, Use::listen); }
Fd reserve(const PortRequest& request) { return open_or_throw(request, Use::reserve); }

Fd start_connect(const Endpoint& endpoint) {
  const auto address = to_socket_address(endpoint);
  if (!address) {
    errno = EINVAL;
    return {};
  }
  Fd socket = make_socket(*address);
  if (!socket) return {};
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // The kernel may give this socket the very port that it dials, which must not keep the head from it.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::connect(socket.get(), &address->any, size_of(*address)) != 0 && errno != EINPROGRESS) return {};
  return socket;
}

int connect_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) != 0) return errno;
  // TCP lets a socket that dials a free port of its own host connect to itself.
  if (error == 0 && local_endpoint(socket) == peer_endpoint(socket)) return ECONNREFUSED;
  return error;
}

std::string source_address_for(const std::string& address) {
  const auto target = to_socket_address({address, 1});
  if (!target) return {};
  const Fd socket(::socket(target->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), &target->any, size_of(*target)) != 0) return {};
  return local_endpoint(socket.get()).host;
}

}  // namespace hpclaunch::net
