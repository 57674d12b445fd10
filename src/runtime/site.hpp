// Finds the site's profile and applies it to the settings.
#pragma once

#include <optional>
#include <string>

#include "hpclaunch/plan/profile.hpp"
#include "hpclaunch/runtime/settings.hpp"

namespace hpclaunch::runtime {

// Throws UsageError for a profile that was named and is missing or bad.
std::optional<plan::ChosenProfile> apply_site_profile(Settings& settings, const Environment& environment,
                                                      const std::string& host);

}  // namespace hpclaunch::runtime
