// The launchers that come with MPI libraries. They give ranks, and no list of hosts.
#include <algorithm>

#include "ancestors.hpp"
#include "sources.hpp"

namespace hpclaunch::allocation {
namespace {

// Hydra has no job id, but every proxy's command line has the host and port of the one mpiexec.
std::string hydra_control_port() {
  for (const Ancestor& process : ancestors()) {
    if (!process.words[0].ends_with("pmi_proxy")) continue;
    const auto flag = std::ranges::find(process.words, "--control-port");
    if (flag != process.words.end() && flag + 1 != process.words.end()) return *(flag + 1);
    break;
  }
  return {};
}

// Slurm, Flux and PALS set PMI_RANK too, but not MPI_LOCALRANKID beside a PMI-1 connection.
bool is_hydra(const Environment& environment) {
  if (!environment.has("PMI_RANK") && !(environment.has("PMI_ID") && environment.has("PMI_PORT")))
    return false;
  if (environment.has("MPI_LOCALRANKID") && (environment.has("PMI_FD") || environment.has("PMI_PORT")))
    return true;
  if (environment.has("PALS_RANKID")) return false;
  return environment.has("MPI_LOCALRANKID") ||
         !read_text(environment, {"PMI_JOBID", "SLURM_MPI_TYPE", "FLUX_TASK_RANK"}).value;
}

}  // namespace

// Also Intel MPI's, MVAPICH's and any other launcher that gives only PMI's own variables.
std::optional<Launch> hydra_launch(const Environment& environment) {
  if (!is_hydra(environment)) return std::nullopt;
  const std::string control_port = hydra_control_port();
  return Launch{
      .launcher = "hydra",
      .identity = control_port,
      .identity_complete = !control_port.empty(),
      .identity_ambiguous = control_port.empty(),
      .task_rank = read_rank(environment, {"PMI_RANK", "PMI_ID"}),
      .task_count = read_count(environment, {"PMI_SIZE"}),
      .local_task_rank = read_rank(environment, {"MPI_LOCALRANKID"}),
      .tasks_on_node = read_count(environment, {"MPI_LOCALNRANKS"}),
      .pmi = environment.has("PMI_FD") ? Pmi::pmi1 : Pmi::none,
  };
}

std::optional<Launch> open_mpi_launch(const Environment& environment) {
  if (!environment.has("OMPI_COMM_WORLD_RANK")) return std::nullopt;
  const bool has_pmix = environment.has("PMIX_NAMESPACE");
  return Launch{
      .launcher = "openmpi",
      .identity = identity_from(environment, {"PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"}),
      .identity_complete = has_pmix,
      .task_rank = read_rank(environment, {"OMPI_COMM_WORLD_RANK"}),
      .task_count = read_count(environment, {"OMPI_COMM_WORLD_SIZE"}),
      .local_task_rank = read_rank(environment, {"OMPI_COMM_WORLD_LOCAL_RANK"}),
      .tasks_on_node = read_count(environment, {"OMPI_COMM_WORLD_LOCAL_SIZE"}),
      .pmi = has_pmix ? Pmi::pmix : Pmi::none,
  };
}

// mpirun_rsh, which TACC's ibrun uses for MVAPICH.
std::optional<Launch> mvapich_launch(const Environment& environment) {
  if (!environment.has("MV2_COMM_WORLD_RANK")) return std::nullopt;
  return Launch{
      .launcher = "mpirun_rsh",
      .identity = identity_from(environment, {"MPIRUN_ID"}),
      .task_rank = read_rank(environment, {"MV2_COMM_WORLD_RANK"}),
      .task_count = read_count(environment, {"MV2_COMM_WORLD_SIZE"}),
      .local_task_rank = read_rank(environment, {"MV2_COMM_WORLD_LOCAL_RANK"}),
      .tasks_on_node = read_count(environment, {"MV2_COMM_WORLD_LOCAL_SIZE"}),
  };
}

}  // namespace hpclaunch::allocation
