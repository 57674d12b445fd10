// Blocking loopback clients for the programs that play many agents.
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/fd.hpp"

namespace hpclaunch::bench {

// As many clients are in their handshake at once.
inline constexpr std::size_t batch_size = 100;

inline Fd connect_to(std::uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const int on = 1;
  const timeval patience{.tv_sec = 60};
  Fd client(::socket(AF_INET, SOCK_STREAM, 0));
  if (::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno("connect to the server");
  }
  ::setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return client;
}

inline void send_bytes(const Fd& client, std::string_view bytes) {
  if (!write_all(client.get(), bytes)) throw_errno("write to the server");
}

inline std::string receive_bytes(const Fd& client, std::size_t size) {
  std::string bytes(size, '\0');
  if (::recv(client.get(), bytes.data(), size, MSG_WAITALL) != std::ssize(bytes))
    throw_errno("read from the server");
  return bytes;
}

}  // namespace hpclaunch::bench
