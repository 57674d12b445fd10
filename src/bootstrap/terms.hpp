// What all of an agent's ways to the head have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "call.hpp"
#include "card_file.hpp"
#include "hpclaunch/bootstrap/meeting.hpp"

namespace hpclaunch::bootstrap {

struct Terms {
  const Options& options;
  const allocation::Allocation& allocation;
  const Environment& environment;
  TimePoint deadline;
  std::vector<net::InterfaceAddress> chosen;  // by --interface
  Credentials credentials;                    // with no secret yet if a card may bring one
};

// Gives the credentials the key file's secret, unless they have one or need none.
void require_secret(Credentials& credentials, const Terms& terms);
CardPlace card_place(const Terms& terms);

// 32 hexadecimal digits, whatever the text.
std::string digest(std::string_view text);

// The ports that this job's head tries, in order.
std::vector<std::uint16_t> derive_ports(std::string_view identity,
                                        const std::optional<net::PortRange>& range);

// "n0.example" is "n0i.example" with "i", and "n0.hsn" with ".hsn". An address stays as it is.
std::string with_suffix(const std::string& host, const std::string& suffix);

Meeting host_alone(const Terms& terms);
// The head is at a host that the user named, on one of `ports`.
Meeting meet_at(const Terms& terms, const std::string& host, const std::vector<std::uint16_t>& ports);
// The head is the agent that the allocation makes it.
Meeting meet_by_rank(Terms& terms);

}  // namespace hpclaunch::bootstrap
