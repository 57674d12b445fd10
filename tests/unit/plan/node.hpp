// Made-up machines, and the shortest way to plan for one.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "hpclaunch/plan/planner.hpp"

namespace hpclaunch::plan::test {

using Texts = std::vector<std::string>;

inline CpuSet cpus(std::string_view list) { return parse_cpu_list(list); }

struct Shape {
  int packages = 1;
  int nodes_per_package = 1;
  int caches_per_node = 1;
  int cores_per_cache = 8;
  int threads = 1;
  std::vector<int> gpu_caches;  // the cache that each GPU is beside
  topology::Vendor vendor = topology::Vendor::nvidia;
};

// Numbered as on x86: a core's second thread comes after every core's first.
inline topology::Machine make_machine(const Shape& shape) {
  const int per_node = shape.caches_per_node * shape.cores_per_cache;
  const int per_package = shape.nodes_per_package * per_node;
  const int cores = shape.packages * per_package;
  const auto groups_of = [&](int size) {
    std::vector<CpuSet> groups(static_cast<std::size_t>(cores / size));
    for (int cpu = 0; cpu < cores * shape.threads; ++cpu)
      groups[static_cast<std::size_t>(cpu % cores / size)] |= {cpu};
    return groups;
  };
  const CpuSet all = groups_of(cores).front();
  topology::Machine machine{
      all, all, all, groups_of(1), groups_of(shape.cores_per_cache), {}, groups_of(per_package)};
  for (const auto& node : groups_of(per_node))
    machine.numa_nodes.push_back({static_cast<int>(machine.numa_nodes.size()), node});
  for (const int cache : shape.gpu_caches) {
    const std::string number = std::to_string(machine.gpus.size());
    machine.vendor = shape.vendor;
    machine.devices.push_back({machine.gpus.size(), "GPU-" + number + "abc", {"MIG-" + number + "def"}});
    machine.gpus.push_back(
        {"bus" + number, 1, machine.caches[static_cast<std::size_t>(cache)], cache / shape.caches_per_node});
  }
  return machine;
}

inline Shape frontier() { return {1, 4, 2, 8, 1, {6, 7, 2, 3, 0, 1, 4, 5}, topology::Vendor::amd}; }
inline Shape polaris() { return {1, 4, 1, 8, 2, {3, 2, 1, 0}}; }
inline Shape leonardo() { return {1, 2, 1, 16, 1, {0, 0, 0, 0}}; }
inline Shape two_sockets() { return {2, 1, 2, 4, 1, {0, 0, 2, 2}}; }

inline Inputs node(const Shape& shape, int workers, Environment environment = {}) {
  return {.options = {.count = {WorkerCount::Kind::number, workers}, .command = {{"train"}}},
          .environment = std::move(environment),
          .machine = make_machine(shape),
          .host = "n1"};
}

inline Plan launch(const Inputs& inputs) {
  return plan_attempt(inputs, {.placement = guess_placement(inputs)});
}

inline Texts cpus_of(const Plan& plan) {
  Texts lists;
  for (const auto& worker : plan.workers) lists.push_back(worker.location.cpus.to_string());
  return lists;
}

inline Texts values_of(const Plan& plan, const std::string& name) {
  Texts values;
  for (const auto& worker : plan.workers) values.push_back(worker.environment.get(name).value_or("unset"));
  return values;
}

// Each line that the user would see.
inline Texts said(const Plan& plan) {
  Texts lines;
  for (const auto& notice : plan.notices) {
    if (notice.level >= Level::notice)
      lines.push_back((notice.level == Level::warning ? "warning: " : "") + notice.text);
  }
  return lines;
}

}  // namespace hpclaunch::plan::test
