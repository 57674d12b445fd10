#include "hpclaunch/cli/complaint.hpp"

#include <algorithm>

#include "launch.hpp"

namespace hpclaunch::cli {

bool another_task_complains(std::span<const std::string> arguments, const Environment& environment) {
  const auto is_per_node = [](const std::string& word) {
    return word.starts_with("--nod") || word.starts_with("--hostf") || word.starts_with("--local-a") ||
           word.starts_with("--local_a") || word.find("is_host") != std::string::npos;
  };
  if (std::ranges::any_of(arguments, is_per_node) || environment.has("PET_NODE_RANK")) return false;
  return find_launch(environment).task_rank > 0;
}

}  // namespace hpclaunch::cli
