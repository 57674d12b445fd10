#include "hpclaunch/base/environment.hpp"

#include <unistd.h>

namespace hpclaunch {

Environment Environment::of_this_process() {
  Environment snapshot;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const auto equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    snapshot.variables_.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return snapshot;
}

std::optional<std::string> Environment::get(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::string> Environment::get_nonempty(std::string_view name) const {
  auto value = get(name);
  if (value && value->empty()) return std::nullopt;
  return value;
}

}  // namespace hpclaunch
