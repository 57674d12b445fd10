// Slurm jobs, and the steps that srun starts in them.
#include <fmt/core.h>

#include <algorithm>

#include "ancestors.hpp"
#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"
#include "sources.hpp"

namespace hpclaunch::allocation {
namespace {

// Ids from here up belong to the batch script, to salloc's shell and to ssh logins.
constexpr std::uint32_t first_special_step = 0xfffffff0;

// Two kinds of process have a step's variables and no siblings that run hpclaunch too: what is typed in
// `srun --pty bash`, and a batch script that was submitted from inside a step. The variables alone do not
// tell, since a step that is started from that shell inherits SLURM_PTY_PORT.
bool only_looks_like_a_task(const Environment& environment) {
  const auto chain = ancestors();
  const auto task_pid = parse_number(environment.get("SLURM_TASK_PID").value_or(""));
  const auto task = std::ranges::find_if(chain, [&](const Ancestor& each) { return each.pid == task_pid; });
  const bool in_terminal_step = environment.has("SLURM_PTY_PORT");
  if (task == chain.end()) return in_terminal_step;
  if (task + 1 != chain.end() && (task + 1)->words[0].find(".batch]") != std::string::npos) return true;
  return in_terminal_step && task->has_terminal && task != chain.begin();
}

bool in_step(const Environment& environment) {
  if (!environment.has("SLURM_PROCID")) return false;
  const auto id = read_text(environment, {"SLURM_STEP_ID", "SLURM_STEPID"}).value;
  if (!id && !environment.has("SLURM_STEP_NODELIST")) return false;
  if (id && parse_number<std::uint32_t>(*id).value_or(first_special_step) >= first_special_step) return false;
  return environment.get("SLURM_PROCID") != "0" || !only_looks_like_a_task(environment);
}

// A batch script's plain variables cover only the first component of a heterogeneous job.
Listing read_job_nodes(const Environment& environment) {
  std::vector<std::string> groups;
  while (auto list =
             environment.get_nonempty(fmt::format("SLURM_JOB_NODELIST_HET_GROUP_{}", groups.size()))) {
    groups.push_back(std::move(*list));
  }
  if (groups.size() < 2) return read_host_list(environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  const std::string source = "SLURM_JOB_NODELIST_HET_GROUP_*";
  return {expand_host_list(join(groups, ","), source), source};
}

void read_nodes(const Environment& environment, Launch& launch) {
  launch.node_count = read_count(environment, {"SLURM_STEP_NUM_NODES"});
  launch.listing = read_host_list(environment, {"SLURM_STEP_NODELIST"});
  if (launch.listing.nodes.empty()) {
    if (!launch.node_count.value) launch.node_count = read_count(environment, {"SLURM_NNODES"});
    return;
  }
  const int listed = static_cast<int>(launch.listing.nodes.size());
  if (launch.node_count.value.value_or(listed) != listed) {
    throw UsageError(fmt::format(
        "SLURM_STEP_NODELIST names {}, but SLURM_STEP_NUM_NODES is {}; leave both as srun sets them",
        counted(listed, "node"), launch.node_count.value.value_or(0)));
  }
  if (!launch.node_count.value) launch.node_count = {listed, launch.listing.source};
}

void read_tasks_on_node(const Environment& environment, Launch& launch) {
  const auto text = read_text(environment, {"SLURM_STEP_TASKS_PER_NODE"});
  if (!text.value) return;
  const auto counts = expand_task_counts(*text.value, text.source);
  const auto index = static_cast<std::size_t>(launch.node_index.value.value_or(0));
  if (launch.node_index.value && index < counts.size() && counts[index] > 0) {
    launch.tasks_on_node = {counts[index], text.source};
  }
}

}  // namespace

std::optional<Job> slurm_job(const Environment& environment) {
  const auto id = read_text(environment, {"SLURM_JOB_ID", "SLURM_JOBID"}).value;
  if (!id) return std::nullopt;
  const auto array = environment.get_nonempty("SLURM_ARRAY_JOB_ID");
  const auto element = environment.get_nonempty("SLURM_ARRAY_TASK_ID");
  return Job{
      .scheduler = "slurm",
      .id = array && element ? *array + "_" + *element : *id,
      .identity = *id + "/" + identity_from(environment, {"SLURM_CLUSTER_NAME", "SLURM_RESTART_COUNT"}),
      .read_nodes = [&environment] { return read_job_nodes(environment); },
      .launch_words = "srun",
      .submit_directory = environment.get_nonempty("SLURM_SUBMIT_DIR"),
      .end_time = {parse_number<std::int64_t>(environment.get("SLURM_JOB_END_TIME").value_or("")),
                   "SLURM_JOB_END_TIME"},
  };
}

std::optional<Launch> srun_launch(const Environment& environment) {
  if (!in_step(environment)) return std::nullopt;
  Launch launch{
      .launcher = "srun",
      .identity = read_text(environment, {"SLURM_STEP_ID", "SLURM_STEPID"}).value.value_or(""),
      .task_rank = read_rank(environment, {"SLURM_PROCID"}),
      .task_count = read_count(environment, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}),
      .local_task_rank = read_rank(environment, {"SLURM_LOCALID"}),
      .node_index = read_rank(environment, {"SLURM_NODEID"}),
  };
  read_nodes(environment, launch);
  read_tasks_on_node(environment, launch);
  if (environment.has("PMI_FD")) launch.pmi = Pmi::pmi1;
  if (environment.has("PMIX_NAMESPACE")) launch.pmi = Pmi::pmix;
  return launch;
}

}  // namespace hpclaunch::allocation
