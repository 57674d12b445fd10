// Lists of nodes as schedulers and people write them. Each parser throws a UsageError that starts with
// `source`, the variable or file that the text came from.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::allocation {

inline constexpr std::size_t max_nodes = 1'000'000;
inline constexpr std::size_t max_node_file_size = 64U << 20U;

using NodeList = std::vector<std::string>;

// Slurm's notation, in Slurm's order and with repeats kept: "a,n[08-10]" is a, n08, n09, n10.
NodeList expand_host_list(std::string_view text, std::string_view source);

// Slurm's tasks for each node: "2(x3),1" is 2, 2, 2, 1.
std::vector<int> expand_task_counts(std::string_view text, std::string_view source);

struct NodeFile {
  NodeList nodes;          // distinct, in the order in which they first appear
  std::vector<int> lines;  // how many times each appears
};
NodeFile parse_node_file(std::string_view text, std::string_view source);

// The distinct nodes of LSF's pairs of a host and its slots: "batch2 1 h07 42".
NodeList parse_host_slot_pairs(std::string_view text, std::string_view source);

// A host name or a numeric address.
bool is_node_name(std::string_view text);

// Letter case does not count, and a short name matches a full one, but n1 is not n10 and n1.a is not n1.b.
bool same_node(std::string_view first, std::string_view second);
std::optional<int> find_node(const NodeList& nodes, std::string_view name);

}  // namespace hpclaunch::allocation
