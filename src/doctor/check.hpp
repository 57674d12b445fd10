// Collects one check's findings, so that a fault on a thousand nodes is one row.
#pragma once

#include <functional>

#include "hpclaunch/doctor/findings.hpp"

namespace hpclaunch::doctor {

class Check {
 public:
  Check(Findings& findings, std::string name) : findings_(&findings), name_(std::move(name)) {}

  void add(Status status, const std::string& host, const std::string& detail, const std::string& fix);
  void warn(const Facts& at, const std::string& detail, const std::string& fix) {
    add(Status::warn, at.host, detail, fix);
  }
  void fail(const Facts& at, const std::string& detail, const std::string& fix) {
    add(Status::fail, at.host, detail, fix);
  }

  // Names the agents whose value is not the commonest. Those with an empty value have no say.
  void compare(const Job& job, std::string_view what,
               const std::function<std::string(const Facts&)>& value_of, Status status,
               const std::string& fix);

  // The check's one row, if it has found nothing.
  void otherwise(Status status, const std::string& detail);

 private:
  Findings* findings_;
  std::string name_;
};

// "node7, node8 and 30 more"
std::string some_of(const std::vector<std::string>& hosts);
std::string describe_bytes(std::int64_t bytes);

// `nodes` has only the first agent of each node.
void judge_network(const Job& nodes, Findings& findings);
void judge_hardware(const Job& agents, const Job& nodes, Findings& findings);
void judge_software(const Job& nodes, Findings& findings);

}  // namespace hpclaunch::doctor
