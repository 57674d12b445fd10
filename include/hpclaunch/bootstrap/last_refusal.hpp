// The note in the user's home by which the tasks of a launch that cannot meet learn what one has said.
#pragma once

#include <string>

#include "hpclaunch/base/environment.hpp"

namespace hpclaunch::bootstrap {

// Both give up quickly on a home that hangs. A note that is lost costs only a repeated message.
void note_refusal(const Environment& environment, const std::string& text);
bool is_refusal_noted(const Environment& environment, const std::string& text);

}  // namespace hpclaunch::bootstrap
