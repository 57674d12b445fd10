// Host files, in the dialects of PBS, LSF, Grid Engine, Hydra and Open MPI, and as editors save them.
#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"
#include "node_names.hpp"

namespace hpclaunch::allocation {
namespace {

// Takes the next word off `text`; empty at the end.
std::string_view next_word(std::string_view& text) {
  constexpr std::string_view blanks = " \t\r\n\v\f";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(blanks));
  text.remove_prefix(word.size());
  return word;
}

bool is_count(std::string_view word) { return parse_number<unsigned>(word).has_value(); }

// "host:4" and "[2001:db8::1]:4" lose the count; "2001:db8::4" is an address.
std::string_view without_count(std::string_view word) {
  const auto colon = word.rfind(':');
  if (colon != std::string_view::npos && is_count(word.substr(colon + 1)) && !is_node_name(word)) {
    word = word.substr(0, colon);
  }
  const bool bracketed =
      word.starts_with('[') && word.ends_with(']') && word.find(':') != std::string_view::npos;
  return bracketed ? word.substr(1, word.size() - 2) : word;
}

// After the host come settings such as slots=4, or Grid Engine's slots, queue and binding. Anything else
// may be a second host, which must not be lost in silence.
std::optional<std::string> problem_after_host(std::string_view rest) {
  int free_columns = 0;
  bool first = true;
  for (auto word = next_word(rest); !word.empty(); word = next_word(rest), first = false) {
    const auto equals = word.find('=');
    if (first && is_count(word)) {
      free_columns =
          rest.find('@') != std::string_view::npos || rest.find(".q") != std::string_view::npos ? 2 : 0;
    } else if (equals != std::string_view::npos && equals > 0) {
      if (to_lower(word.substr(0, equals)).ends_with("slots") && !is_count(word.substr(equals + 1))) {
        return fmt::format("{} does not give a number of slots", quote(word));
      }
    } else if (free_columns-- <= 0) {
      return fmt::format("{} follows the host; write one host on each line", quote(word));
    }
  }
  return std::nullopt;
}

// "slots = 4" is "slots=4".
std::string close_up_settings(std::string_view rest) {
  std::vector<std::string> sides = split(rest, '=');
  for (auto& side : sides) side = std::string(trim(side));
  return join(sides, "=");
}

class Reader {
 public:
  explicit Reader(std::string_view source) : source_(source) {}

  void read_line(std::string_view line) {
    ++number_;
    // Files that were joined with cat have one on any line.
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    line = line.substr(0, line.find('#'));
    const std::string_view word = next_word(line);
    if (word.empty()) return;
    add(without_count(word));
    if (trim(line).empty()) return;
    if (const auto problem = problem_after_host(close_up_settings(line))) fail(*problem);
  }

  NodeFile take() {
    if (nodes_.size() == 0)
      throw UsageError(fmt::format("{}: it names no host; write one on each line", source_));
    return nodes_.take();
  }

 private:
  void add(std::string_view hosts) {
    if (is_node_name(hosts)) {
      nodes_.add(hosts);
    } else if (hosts.find_first_of("[,") == std::string_view::npos) {
      fail(name_problem(hosts));
    } else {
      const NodeList names = expand_host_list(hosts, place());
      // Repeats count here, or a small file could take hours.
      expanded_ += names.size();
      if (expanded_ > max_nodes) throw UsageError(too_many_nodes(place()));
      for (const auto& name : names) add_listed(name, names.size());
    }
    if (nodes_.size() > max_nodes) throw UsageError(too_many_nodes(place()));
  }

  void add_listed(const std::string& name, std::size_t list_size) {
    if (list_size > 1 && is_count(name)) {
      fail(fmt::format("{} is a number, not a host; write slots as HOST:4 or HOST slots=4", quote(name)));
    }
    nodes_.add(name);
  }

  [[nodiscard]] std::string place() const { return fmt::format("{}, line {}", source_, number_); }
  [[noreturn]] void fail(const std::string& reason) const { throw UsageError(place() + ": " + reason); }

  std::string_view source_;
  std::size_t number_ = 0;
  std::size_t expanded_ = 0;
  DistinctNodes nodes_;
};

}  // namespace

NodeFile parse_node_file(std::string_view text, std::string_view source) {
  if (text.size() > max_node_file_size) {
    throw UsageError(fmt::format("{}: it is larger than {} MiB, which is the most that hpclaunch reads",
                                 source, max_node_file_size >> 20U));
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw UsageError(fmt::format("{}, line 1: the file is in UTF-16; save it as UTF-8", source));
  }
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  Reader file(source);
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find(line_end));
    file.read_line(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return file.take();
}

NodeList parse_host_slot_pairs(std::string_view text, std::string_view source) {
  DistinctNodes nodes;
  std::string_view rest = text;
  for (auto host = next_word(rest); !host.empty() || nodes.size() == 0; host = next_word(rest)) {
    if (!is_node_name(host) || !is_count(next_word(rest))) {
      throw UsageError(fmt::format("{}: {} is not a list of hosts and their slots, such as 'n1 4 n2 4'",
                                   source, quote(text)));
    }
    nodes.add(host);
    if (nodes.size() > max_nodes) throw UsageError(too_many_nodes(source));
  }
  return nodes.take().nodes;
}

}  // namespace hpclaunch::allocation
