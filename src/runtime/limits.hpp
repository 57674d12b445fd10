// The limit on open descriptors, of which the head needs one for each agent and each client of its store.
#pragma once

#include <optional>
#include <string>

namespace hpclaunch::runtime {

// To the hard limit. The keeper is forked before this, so workers keep the limit that the user had.
void raise_descriptor_limit();
long descriptor_limit();

// What to tell the user if that many connections and local workers do not fit.
std::optional<std::string> descriptor_shortage(long connections, long workers);

}  // namespace hpclaunch::runtime
