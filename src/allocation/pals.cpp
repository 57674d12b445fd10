// HPE Cray's PALS, the mpiexec of Derecho, Polaris and Aurora.
#include "sources.hpp"

namespace hpclaunch::allocation {

std::optional<Launch> pals_launch(const Environment& environment) {
  if (!environment.has("PALS_RANKID")) return std::nullopt;
  // PALS_NRANKS and PALS_PPN are inputs to mpiexec that its flags override, so they prove nothing.
  return Launch{
      .launcher = "pals",
      .identity = identity_from(environment, {"PALS_APID"}),
      .identity_complete = environment.has("PALS_APID"),
      .task_rank = read_rank(environment, {"PALS_RANKID"}),
      .task_count = read_count(environment, {"PMI_SIZE"}),
      .local_task_rank = read_rank(environment, {"PALS_LOCAL_RANKID", "PMI_LOCAL_RANK"}),
      .tasks_on_node = read_count(environment, {"PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"}),
      .node_index = read_rank(environment, {"PALS_NODEID"}),
      .pmi = environment.has("PMIX_NAMESPACE") ? Pmi::pmix : Pmi::none,
  };
}

}  // namespace hpclaunch::allocation
