// How a flag is put into words, in every form of the manual.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/cli/parser.hpp"

namespace hpclaunch::cli {

inline constexpr std::string_view introduction =
    "Under srun or mpiexec it finds the nodes by itself. torchrun's flags work as they are.";
inline constexpr std::string_view example = "srun hpclaunch --nproc-per-node gpu train.py";

// "-r, --redirects STREAMS"
std::string synopsis(const Flag& flag);

// The help, then the choices and the default. It keeps its backquotes.
std::string description(const Flag& flag);

std::string without_backquotes(std::string text);

// A subcommand that takes a job's line has one group of its own, and the launcher's are not told again.
inline std::span<const FlagGroup> own_groups(const Program& program) {
  const bool borrows = program.takes_command && !program.name.empty();
  return std::span(program.groups).first(borrows ? 1 : program.groups.size());
}

}  // namespace hpclaunch::cli
