// simulator [--seeds COUNT] [--first SEED] [--plant BUG] [--twice] | --replay SEED [--plant BUG]
#include <fmt/core.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "simulation.hpp"

namespace hpclaunch::sim {
namespace {

struct Options {
  std::uint64_t first = 1;
  std::uint64_t count = 2000;
  Bug bug = Bug::none;
  bool replay = false;
  bool twice = false;  // checks that each seed gives the same trace again
};

Options read_options(const std::vector<std::string>& words) {
  const std::map<std::string, Bug> bugs{{"impatient-coordinator", Bug::impatient_coordinator},
                                        {"keeper-without-lease", Bug::keeper_without_lease}};
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& flag = words[i];
    if (flag == "--twice") {
      options.twice = true;
    } else if (flag == "--plant") {
      options.bug = bugs.at(words.at(++i));
    } else if (flag == "--seeds") {
      options.count = std::stoull(words.at(++i));
    } else if (flag == "--first" || flag == "--replay") {
      options.first = std::stoull(words.at(++i));
      options.replay = flag == "--replay";
    } else {
      throw std::invalid_argument("unknown flag " + flag);
    }
  }
  if (options.replay) options.count = 1;
  return options;
}

std::string trace_of(std::uint64_t seed, Bug bug) {
  std::string text;
  simulate(seed, bug, [&text](const std::string& line) { text += line; });
  return text;
}

int run(const Options& options) {
  std::function<void(const std::string&)> trace;
  if (options.replay) trace = [](const std::string& line) { fmt::print("{}\n", line); };
  std::map<int, long> by_status;
  long restarted = 0;
  bool broken = false;
  for (std::uint64_t seed = options.first; seed < options.first + options.count; ++seed) {
    try {
      const Outcome outcome = simulate(seed, options.bug, trace);
      ++by_status[outcome.status.value_or(-1)];
      if (outcome.attempts > 1) ++restarted;
      if (!options.twice) continue;
      const std::string first = trace_of(seed, options.bug);
      if (trace_of(seed, options.bug) != first) throw Violation("it does not replay");
    } catch (const std::exception& violation) {
      fmt::print("seed {}: {}\nTo see it happen: simulator --replay {}\n", seed, violation.what(), seed);
      // A planted bug may break other rules before the one that it is there to try.
      if (options.bug == Bug::none) return 1;
      broken = true;
    }
  }
  if (broken) return 1;
  fmt::print("{} seeds held; {} had a restart\n", options.count, restarted);
  for (const auto& [status, count] : by_status) {
    fmt::print("  {:>10}: {}\n", status < 0 ? "no verdict" : "status " + std::to_string(status), count);
  }
  return 0;
}

}  // namespace
}  // namespace hpclaunch::sim

int main(int argc, char** argv) try {
  return hpclaunch::sim::run(hpclaunch::sim::read_options({argv + 1, argv + argc}));
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulator: bad arguments (%s)\n", error.what());
  return 2;
}
