// Site profiles: what a cluster needs set, and how to know that cluster. See proto/profile.schema.json.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/base/environment.hpp"
#include "hpclaunch/base/notice.hpp"
#include "hpclaunch/plan/options.hpp"

namespace hpclaunch::plan {

struct Setting {
  std::string value;
  bool required = false;   // else tuning, which applies only when the profile is named
  bool directory = false;  // the value is a folder that must exist
  bool needs_mpi = false;  // it holds only where each worker is an MPI rank
  std::string source;
};

// Shell patterns, all of which must match.
struct Evidence {
  std::optional<std::string> host;
  std::map<std::string, std::string> variables;
};

struct Profile {
  std::string name;
  std::string origin;  // its file, or "built in"
  std::string description;
  std::string verified;
  std::vector<Evidence> match;  // any one is enough
  std::map<std::string, Setting> variables;
  std::map<std::string, Setting> options;  // by key: "interface", "cpu_bind", ...
};

// A profile cut down to the settings that apply to this run, with ${NAME} in their values replaced.
struct ChosenProfile {
  Profile profile;
  std::optional<std::string> evidence;  // none if the user named it
  bool has_more = false;                // naming it would apply more
};

// Throws a UsageError that starts with "ORIGIN:LINE: ".
Profile parse_profile(std::string_view text, const std::string& origin, const std::string& name);

struct BuiltInProfile {
  std::string_view name;
  std::string_view text;
};
std::vector<BuiltInProfile> built_in_profiles();

// What shows that this is the profile's site, such as "NCAR_HOST=derecho".
std::optional<std::string> recognise(const Profile& profile, const Environment& environment,
                                     const std::string& host);

// Without `evidence` the user named the profile. Settings that `environment` already has are left out.
ChosenProfile choose_profile(Profile profile, const std::optional<std::string>& evidence,
                             const Environment& environment, bool with_mpi, std::vector<Notice>& notices);

// One line that says what was chosen, and why.
Notice announce(const ChosenProfile& chosen);

// Fills in the unset binding options, and drops from `profile` those that were set.
void apply_binding_defaults(Profile& profile, BindingOptions& binding);

}  // namespace hpclaunch::plan
