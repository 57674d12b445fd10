// Flux, which lists no hosts in the environment.
#include "sources.hpp"

namespace hpclaunch::allocation {

std::optional<Job> flux_job(const Environment& environment) {
  // The script of `flux batch` has no job id, only FLUX_URI.
  const auto id = environment.get_nonempty("FLUX_JOB_ID");
  if (!id) return std::nullopt;
  return Job{
      .scheduler = "flux",
      .id = *id,
      .identity = *id,
      .read_nodes = [] { return Listing{.source = "Flux lists no hosts"}; },
      .launch_words = "flux run -N {} --tasks-per-node 1",
  };
}

std::optional<Launch> flux_launch(const Environment& environment) {
  if (!environment.has("FLUX_TASK_RANK")) return std::nullopt;
  return Launch{
      .launcher = "flux",
      .task_rank = read_rank(environment, {"FLUX_TASK_RANK"}),
      .task_count = read_count(environment, {"FLUX_JOB_SIZE", "PMI_SIZE"}),
      .local_task_rank = read_rank(environment, {"FLUX_TASK_LOCAL_ID"}),
      .node_count = read_count(environment, {"FLUX_JOB_NNODES"}),
      .pmi = environment.has("PMI_FD") ? Pmi::pmi1 : Pmi::none,
  };
}

}  // namespace hpclaunch::allocation
