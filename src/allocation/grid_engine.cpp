// Grid Engine, in all of its editions. Its parallel jobs are started with an MPI's mpiexec.
#include "sources.hpp"

namespace hpclaunch::allocation {

std::optional<Job> grid_engine_job(const Environment& environment) {
  // JOB_ID alone could be anyone's.
  const auto host_file = environment.get_nonempty("PE_HOSTFILE");
  if (!host_file && !(environment.has("JOB_ID") && environment.has("SGE_ROOT"))) return std::nullopt;
  std::string id = environment.get("JOB_ID").value_or("");
  const std::string element = environment.get_nonempty("SGE_TASK_ID").value_or("undefined");
  if (element != "undefined") id += "." + element;
  return Job{
      .scheduler = "gridengine",
      .id = id,
      .identity = id,
      .read_nodes =
          [host_file] {
            if (!host_file) return Listing{.source = "PE_HOSTFILE is not set"};
            return read_node_file(*host_file, "PE_HOSTFILE");
          },
      .launch_words = "mpiexec -n {} --ppn 1",
      .submit_directory = environment.get_nonempty("SGE_O_WORKDIR"),
  };
}

}  // namespace hpclaunch::allocation
