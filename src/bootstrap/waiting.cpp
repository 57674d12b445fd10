#include "waiting.hpp"

#include <fmt/core.h>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::bootstrap {

using namespace std::chrono_literals;

Dialer make_dialer(const Terms& terms) {
  std::vector<std::string> sources;
  // An endpoint is dialled as it was given.
  if (!terms.options.endpoint) {
    for (const auto& each : terms.chosen) sources.push_back(each.address);
  }
  return {terms.allocation.task_count.value_or(terms.allocation.likely_node_count), std::move(sources)};
}

// When the head is missing, a thousand agents have the same to say. The second speaks for them, and the
// others speak once, much later, in case the trouble is theirs alone.
Waiting::Waiting(const Terms& terms)
    : terms_(&terms),
      spokesman_(terms.allocation.launcher.empty() ||
                 terms.allocation.task_rank.value_or(terms.allocation.likely_node_index) <= 1),
      next_report_(start_ + (spokesman_ ? 10s : 120s)) {}

void Waiting::report(const std::vector<std::string>& account) {
  const TimePoint now = Clock::now();
  if (now >= terms_->deadline) {
    give_up(account,
            "Check that the head has started; --interface or --host-suffix chooses another network, and "
            "--port-range suits a firewall");
  }
  log::print(Level::notice, "{} has waited {} for the head: {}", host_name(), describe(now - start_),
             join(account, "; "));
  next_report_ = spokesman_ ? now + 2 * (now - start_) : TimePoint::max();
}

void Waiting::give_up(const std::vector<std::string>& account, std::string_view fix) const {
  throw ClusterError(fmt::format("{} could not reach the head in {}. It tried:\n  {}\n{}", host_name(),
                                 describe(Clock::now() - start_), join(account, "\n  "), fix));
}

}  // namespace hpclaunch::bootstrap
