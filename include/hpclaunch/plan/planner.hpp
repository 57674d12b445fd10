// Decides each worker's command, environment and binding. Pure functions of their arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/allocation/allocation.hpp"
#include "hpclaunch/base/environment.hpp"
#include "hpclaunch/base/notice.hpp"
#include "hpclaunch/base/placement.hpp"
#include "hpclaunch/topology/machine.hpp"

namespace hpclaunch::plan {

struct WorkerCount {
  enum class Kind : std::uint8_t { per_task, number, cpu, gpu, xpu, automatic };
  Kind kind = Kind::per_task;
  int number = 1;
};

struct Command {
  std::vector<std::string> words;  // the interpreter included
  bool substitute = false;         // torchrun's ${local_rank} and $$, in all words but the first
  // Where --local-rank=N is inserted.
  std::optional<std::size_t> local_rank_argument_at;
};

struct Options {
  WorkerCount count;
  Command command;
  std::string role = "default";
  bool virtual_local_rank = false;
  std::string signals_to_handle = "SIGTERM,SIGINT,SIGHUP,SIGQUIT";
};

struct Inputs {
  Options options;
  Environment environment;
  allocation::Allocation allocation;
  topology::Machine machine;
  std::string host;
};

// What is known only once an attempt is about to start.
struct Attempt {
  int number = 0;
  int max_restarts = 0;
  std::string run_id;
  Placement placement;
  std::string master_addr;
  std::uint16_t master_port = 0;
  std::uint16_t extra_port = 0;  // reserved on the master's host, for {port} and JAX
  bool agent_store = true;
  std::string interface;  // that reaches the other hosts; empty in a job on one host
};

struct MemoryPolicy {
  enum class Mode : std::uint8_t { none, preferred, strict };
  Mode mode = Mode::none;
  std::vector<int> numa_nodes;
};

struct Worker {
  int rank = 0;
  int local_rank = 0;
  std::vector<std::string> command;
  Environment environment;  // complete
  std::vector<int> cpus;    // empty: the agent's own
  MemoryPolicy memory;
  std::string gpu;  // for reports; empty for none
};

struct Plan {
  std::vector<Worker> workers;
  std::vector<Notice> notices;
};

// Throws UsageError, as for `--nproc-per-node gpu` with no GPU.
Offer make_offer(const Inputs& inputs);

Plan plan_attempt(const Inputs& inputs, const Attempt& attempt);

}  // namespace hpclaunch::plan
