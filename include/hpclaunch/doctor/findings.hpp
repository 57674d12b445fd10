// Judges the facts of all agents, and puts the result into words. No I/O.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hpclaunch/doctor/facts.hpp"

namespace hpclaunch::doctor {

enum class Status : std::uint8_t { skip, pass, warn, fail };

struct Finding {
  std::string check;
  Status status = Status::pass;
  std::vector<std::string> hosts;  // empty: the whole job
  std::string detail;
  std::string fix;
  std::map<std::string, double> figures;
};

using Job = std::vector<Facts>;  // in rank order, and never empty
using Findings = std::vector<Finding>;

// Every check but the collective. Each gives at least one finding.
Findings judge(const Job& job);

// Why a collective could only hang or fail after these findings; empty if it is worth trying.
std::string obstacle_to_collective(const Findings& findings);
Findings judge_collective(const Job& job);

Status worst(const Findings& findings);
std::string_view status_name(Status status);

std::string to_table(const Findings& findings);
// One line, as proto/doctor.schema.json describes it.
std::string to_json_line(const Findings& findings);

}  // namespace hpclaunch::doctor
