// IBM's LSF, and its launcher jsrun.
#include "hpclaunch/base/text.hpp"
#include "sources.hpp"

namespace hpclaunch::allocation {
namespace {

// Where jsrun is the launcher, the script runs on a launch node, which is listed first with one slot.
bool starts_with_launch_node(const Environment& environment, const std::string& pairs) {
  const auto words = split(trim(pairs), ' ');
  const bool has_jsrun = environment.has("JSM_NAMESPACE_RANK") || environment.has("CSM_ALLOCATION_ID");
  return has_jsrun && words.size() >= 4 && words[1] == "1" && words[3] != "1";
}

Listing read_nodes(const Environment& environment) {
  if (const auto pairs = environment.get_nonempty("LSB_MCPU_HOSTS")) {
    NodeList nodes = parse_host_slot_pairs(*pairs, "LSB_MCPU_HOSTS");
    if (nodes.size() > 1 && starts_with_launch_node(environment, *pairs)) nodes.erase(nodes.begin());
    return {std::move(nodes), "LSB_MCPU_HOSTS"};
  }
  if (const auto path = environment.get_nonempty("LSB_DJOB_HOSTFILE"))
    return read_node_file(*path, "LSB_DJOB_HOSTFILE");
  return {.source = "LSB_MCPU_HOSTS is not set"};
}

}  // namespace

std::optional<Job> lsf_job(const Environment& environment) {
  if (!read_text(environment, {"LSB_JOBID", "LSB_MCPU_HOSTS"}).value) return std::nullopt;
  std::string id = environment.get("LSB_JOBID").value_or("");
  const std::string element = environment.get_nonempty("LSB_JOBINDEX").value_or("0");
  if (element != "0") id += "[" + element + "]";
  return Job{
      .scheduler = "lsf",
      .id = id,
      .identity = id,
      .read_nodes = [&environment] { return read_nodes(environment); },
      .launch_words = environment.has("CSM_ALLOCATION_ID")
                          ? "jsrun -n {} -r 1 -c ALL_CPUS -g ALL_GPUS -b none"
                          : "mpirun -n {} --map-by ppr:1:node --bind-to none",
      .submit_directory = environment.get_nonempty("LS_SUBCWD"),
  };
}

std::optional<Launch> jsrun_launch(const Environment& environment) {
  if (!environment.has("JSM_NAMESPACE_RANK")) return std::nullopt;
  return Launch{
      .launcher = "jsrun",
      .identity = identity_from(environment, {"PMIX_NAMESPACE"}),
      .task_rank = read_rank(environment, {"JSM_NAMESPACE_RANK"}),
      .task_count = read_count(environment, {"JSM_NAMESPACE_SIZE"}),
      .local_task_rank = read_rank(environment, {"JSM_NAMESPACE_LOCAL_RANK"}),
      .tasks_on_node = read_count(environment, {"JSM_NAMESPACE_LOCAL_SIZE"}),
      .pmi = environment.has("PMIX_NAMESPACE") ? Pmi::pmix : Pmi::none,
  };
}

}  // namespace hpclaunch::allocation
