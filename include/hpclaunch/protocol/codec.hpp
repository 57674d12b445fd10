// Messages to and from JSON.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "hpclaunch/protocol/messages.hpp"

namespace hpclaunch::protocol {

// The peer broke the specification, and its connection cannot be used further.
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string encode(const ToCoordinator& message);
std::string encode(const ToAgent& message);

// Unknown fields are ignored. These throw ProtocolError.
ToCoordinator decode_to_coordinator(std::string_view text);
ToAgent decode_to_agent(std::string_view text);

}  // namespace hpclaunch::protocol
