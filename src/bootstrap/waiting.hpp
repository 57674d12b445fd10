// What an agent says while it looks for the head, and when it gives up.
#pragma once

#include <string>
#include <vector>

#include "dialer.hpp"
#include "terms.hpp"

namespace hpclaunch::bootstrap {

Dialer make_dialer(const Terms& terms);

class Waiting {
 public:
  explicit Waiting(const Terms& terms);

  // When to call `report` next.
  [[nodiscard]] TimePoint due() const { return std::min(next_report_, terms_->deadline); }
  // `account` lists what was tried. Throws ClusterError at the deadline.
  void report(const std::vector<std::string>& account);
  [[noreturn]] void give_up(const std::vector<std::string>& account, std::string_view fix) const;

 private:
  const Terms* terms_;
  bool spokesman_;
  TimePoint start_ = Clock::now();
  TimePoint next_report_;
};

}  // namespace hpclaunch::bootstrap
