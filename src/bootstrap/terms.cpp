#include "terms.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "private_files.hpp"

namespace hpclaunch::bootstrap {
namespace {

// Below Linux's ephemeral ports, Kubernetes's node ports and PyTorch's 29400 and 29500.
constexpr net::PortRange default_ports{20000, 28999};
constexpr int candidate_ports = 8;

}  // namespace

void require_secret(Credentials& credentials, const Terms& terms) {
  if (credentials.secret || !terms.options.key.authenticate) return;
  credentials.secret = stored_secret(shared_folders(terms.environment, terms.allocation));
}

CardPlace card_place(const Terms& terms) {
  const auto& directory = terms.options.directory;
  return {directory ? std::vector{*directory} : shared_folders(terms.environment, terms.allocation),
          terms.credentials.identity};
}

std::string digest(std::string_view text) {
  const protocol::Key hash = protocol::derive_key(fmt::format("digest of {}", text));
  std::string digits;
  for (std::size_t i = 0; i < 16; ++i) digits += fmt::format("{:02x}", hash.at(i));
  return digits;
}

std::vector<std::uint16_t> derive_ports(std::string_view identity,
                                        const std::optional<net::PortRange>& range) {
  const net::PortRange within = range.value_or(default_ports);
  const protocol::Key hash = protocol::derive_key(fmt::format("ports of {}", identity));
  std::vector<std::uint16_t> ports;
  for (std::size_t i = 0; std::ssize(ports) < std::min(candidate_ports, within.size()); i += 3) {
    int offset = (hash.at(i) * 65536 + hash.at(i + 1) * 256 + hash.at(i + 2)) % within.size();
    while (std::ranges::count(ports, within.first + offset) > 0) offset = (offset + 1) % within.size();
    ports.push_back(static_cast<std::uint16_t>(within.first + offset));
  }
  return ports;
}

std::string with_suffix(const std::string& host, const std::string& suffix) {
  if (suffix.empty() || net::parse_address(host)) return host;
  const std::string label = host.substr(0, host.find('.'));
  const bool has_domain = suffix.find('.') != std::string::npos;
  return label + suffix + (has_domain ? "" : host.substr(label.size()));
}

}  // namespace hpclaunch::bootstrap
