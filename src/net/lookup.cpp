#include "hpclaunch/net/lookup.hpp"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"
#include "socket_address.hpp"

namespace hpclaunch::net {

std::optional<Resolution> resolve_at_once(const std::string& host) {
  if (const auto address = parse_address(host)) return Resolution{.addresses = {*address}};
  if (to_lower(host) == "localhost") return Resolution{.addresses = {"127.0.0.1", "::1"}};
  return std::nullopt;
}

Resolution resolve(const std::string& host) {
  if (auto known = resolve_at_once(host)) return std::move(*known);
  // No AI_ADDRCONFIG: an address of a family that this host lacks fails at once when it is dialled.
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return {.error = error == EAI_SYSTEM ? errno_text(errno) : ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  Resolution result;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::string address = to_endpoint(entry->ai_addr).host;
    if (!address.empty() && std::ranges::count(result.addresses, address) == 0) {
      result.addresses.push_back(std::move(address));
    }
  }
  return result;
}

}  // namespace hpclaunch::net
