// Reads the values of the binding flags, which profiles share.
#include "hpclaunch/plan/options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::plan {
namespace {

[[noreturn]] void refuse(std::string_view text, std::string_view expected) {
  throw UsageError(fmt::format("takes {}, not {}", expected, quote(text)));
}

// The spellings of PALS ("list:0-7:8-15") and Slurm ("mask_cpu:0xff,0xff00", "map_cpu:0,8").
std::optional<std::vector<CpuSet>> parse_cpu_lists(std::string_view text) {
  const auto strip = [&](std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
  };
  const bool masks = strip("mask_cpu:");
  const bool commas = masks || strip("map_cpu:");
  if (!commas) strip("list:");
  std::vector<CpuSet> lists;
  for (const auto& field : split(text, commas ? ',' : ':')) {
    const auto cpus = masks ? CpuSet::parse_mask(field) : CpuSet::parse(field);
    if (!cpus || lists.size() == 4096) return std::nullopt;
    lists.push_back(*cpus);
  }
  return lists;
}

}  // namespace

CpuBind parse_cpu_bind(std::string_view text) {
  using enum CpuBind::Mode;
  if (text == "auto") return {automatic};
  if (text == "none") return {none};
  if (text == "local") return {local};
  if (text == "numa") return {numa};
  if (text == "socket") return {socket};
  if (auto parsed = parse_cpu_lists(text)) return {lists, std::move(*parsed)};
  refuse(text, "auto, none, local, numa, socket, or a CPU list for each worker, such as 0-7:8-15");
}

CpuBind parse_numa_binding(std::string_view text) {
  using enum CpuBind::Mode;
  if (text == "node") return {numa};
  if (text == "socket") return {socket};
  if (text == "exclusive") return {exclusive};
  if (text == "core-complex") return {core_complex};
  refuse(text, "node, socket, exclusive or core-complex");
}

MemoryPolicy::Mode parse_mem_bind(std::string_view text) {
  using enum MemoryPolicy::Mode;
  if (text == "none") return none;
  if (text == "preferred") return preferred;
  if (text == "strict") return strict;
  refuse(text, "none, preferred or strict");
}

GpuBind parse_gpu_bind(std::string_view text) {
  if (text == "all") return GpuBind::all;
  if (text == "single") return GpuBind::single;
  refuse(text, "all or single");
}

ThreadCount parse_thread_count(std::string_view text) {
  if (text == "cores") return {};
  const auto number = parse_number(text);
  if (!number || *number < 1) refuse(text, "a number above 0, or cores");
  return {number};
}

CpuSet parse_cpu_list(std::string_view text) {
  auto cpus = CpuSet::parse(text);
  if (!cpus) refuse(text, fmt::format("a list of CPUs up to {}, such as 0-7,64-71", CpuSet::largest));
  return std::move(*cpus);
}

bool is_variable_name(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, [&](char c) {
    return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

std::pair<std::string, std::string> parse_assignment(std::string_view text) {
  const auto equals = text.find('=');
  if (equals == std::string_view::npos || !is_variable_name(text.substr(0, equals))) {
    refuse(text, "NAME=VALUE, with a name of letters, digits and underscores");
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

std::vector<RankRange> parse_ranks(std::string_view text) {
  std::vector<RankRange> ranges;
  if (text == "all") return ranges;
  for (const auto& field : split(text, ',')) {
    const auto ends = split(field, '-');
    const auto first = parse_number(trim(ends.front()));
    const auto last = parse_number(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last) refuse(text, "ranks such as 0,8-11, or all");
    ranges.push_back({*first, *last});
  }
  return ranges;
}

std::vector<std::string> parse_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (open_quote == 0 && (c == ' ' || c == '\t' || c == '\n' || (c == '\\' && next == '\n'))) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapable = open_quote == 0 || (open_quote == '"' && (next == '"' || next == '\\'));
    if (c == '\\' && next != '\0' && escapable) {
      words.back() += text[++i];
    } else if (open_quote != 0 && c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    } else {
      words.back() += c;
    }
  }
  if (open_quote != 0) refuse(text, "a closing quote for each opening one");
  if (words.empty()) refuse(text, "a command");
  return words;
}

}  // namespace hpclaunch::plan
