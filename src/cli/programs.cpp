// hpclaunch and its subcommands, each with its groups of flags.
#include <algorithm>

#include "groups.hpp"
#include "hpclaunch/cli/parser.hpp"

namespace hpclaunch::cli {
namespace {

std::vector<Program> make_programs() {
  std::vector<Program> all{
      {.summary = "Start and supervise the workers of a distributed job",
       .usage = {"[FLAGS] SCRIPT [ARGUMENTS]", "[FLAGS] -- COMMAND [ARGUMENTS]"},
       .groups =
           {
               command_flags(),
               rendezvous_flags(),
               network_flags(),
               key_flags(),
               store_flags(),
               failure_flags(),
               preload_flags(),
               framework_flags(),
               output_flags(),
               binding_flags(),
               environment_flags(),
               dry_run_flags(),
               torchrun_only_flags(),
               general_flags(),
           },
       .takes_command = true},
      {.name = "status",
       .summary = "Show what a running job is doing",
       .usage = {"[FLAGS] [JOB_ID | RUN_ID | HOST:PORT]"},
       .groups = {status_flags(), key_flags(), general_flags()},
       .takes_operands = true},
      {.name = "coordinator",
       .summary = "Run the rendezvous alone, so that a job can outlive any of its nodes",
       .usage = {"[FLAGS]"},
       .groups = {daemon_flags(), key_flags(), general_flags()}},
  };
  all.push_back(doctor_program(all.front()));
  return all;
}

}  // namespace

const std::vector<Program>& programs() {
  static const std::vector<Program> all = make_programs();
  return all;
}

std::string full_name(const Program& program) {
  return program.name.empty() ? "hpclaunch" : "hpclaunch " + std::string(program.name);
}

const Program& choose_program(std::span<const std::string> arguments) {
  const auto& all = programs();
  if (arguments.empty()) return all.front();
  const auto named = std::ranges::find(all, arguments.front(), &Program::name);
  return named == all.end() ? all.front() : *named;
}

}  // namespace hpclaunch::cli
