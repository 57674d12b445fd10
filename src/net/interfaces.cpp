// This host's network interfaces, and the choice among them.
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"
#include "socket_address.hpp"

namespace hpclaunch::net {
namespace {

// In network order; none for a name.
std::vector<bool> bits_of(const std::string& text) {
  const auto address = to_socket_address({text, 0});
  if (!address) return {};
  std::vector<unsigned char> bytes(address->any.sa_family == AF_INET ? 4 : 16);
  if (bytes.size() == 4) {
    std::memcpy(bytes.data(), &address->v4.sin_addr, bytes.size());
  } else {
    std::memcpy(bytes.data(), &address->v6.sin6_addr, bytes.size());
  }
  std::vector<bool> bits;
  for (const unsigned byte : bytes) {
    for (unsigned mask = 0x80; mask != 0; mask >>= 1U) bits.push_back((byte & mask) != 0);
  }
  return bits;
}

std::vector<InterfaceAddress> in_subnet(std::vector<InterfaceAddress> addresses, const std::string& subnet) {
  const auto slash = subnet.find('/');
  const auto network = bits_of(subnet.substr(0, slash));
  const auto length =
      slash == std::string::npos ? network.size() : parse_number<std::size_t>(subnet.substr(slash + 1));
  if (network.empty() || !length || *length > network.size()) {
    throw UsageError(
        fmt::format("--interface: {} is not a subnet; write one as 10.1.0.0/16 or fd00::/64", quote(subnet)));
  }
  std::erase_if(addresses, [&](const InterfaceAddress& candidate) {
    const auto bits = bits_of(candidate.address);
    return bits.size() != network.size() ||
           !std::equal(bits.begin(), bits.begin() + static_cast<std::ptrdiff_t>(*length), network.begin());
  });
  return addresses;
}

// A whole name is not also a prefix: eth1 does not pick eth10.
std::vector<InterfaceAddress> named(std::vector<InterfaceAddress> addresses, const std::string& name) {
  const bool whole = std::ranges::any_of(addresses, [&](const auto& each) { return each.interface == name; });
  std::erase_if(addresses, [&](const InterfaceAddress& each) {
    return whole ? each.interface != name : !each.interface.starts_with(name);
  });
  return addresses;
}

}  // namespace

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    std::string address = to_endpoint(entry->ifa_addr).host;
    if (!address.empty()) addresses.push_back({entry->ifa_name, std::move(address)});
  }
  return addresses;
}

std::vector<InterfaceAddress> select_addresses(const std::vector<InterfaceAddress>& all,
                                               std::string_view selector) {
  std::vector<InterfaceAddress> chosen;
  for (const auto& field : split(selector, ',')) {
    const std::string item(trim(field));
    if (item.empty()) {
      throw UsageError(fmt::format(
          "--interface: {} has an empty entry; give names, prefixes or subnets, such as ib0,hsn,10.1.0.0/16",
          quote(selector)));
    }
    const bool subnet = item.find('/') != std::string::npos || parse_address(item);
    for (auto& match : subnet ? in_subnet(all, item) : named(all, item)) {
      if (std::ranges::none_of(chosen, [&](const auto& each) { return each.address == match.address; })) {
        chosen.push_back(std::move(match));
      }
    }
  }
  return chosen;
}

std::string interface_with(const std::string& address) {
  for (const auto& each : interface_addresses()) {
    if (each.address == address) return each.interface;
  }
  return {};
}

}  // namespace hpclaunch::net
