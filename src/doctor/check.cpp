#include "check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hpclaunch/base/text.hpp"

namespace hpclaunch::doctor {

std::string value_in(const Texts& texts, const std::string& key) {
  const auto found = texts.find(key);
  return found == texts.end() ? "" : found->second;
}

void Check::add(Status status, const std::string& host, const std::string& detail, const std::string& fix) {
  auto same = std::ranges::find_if(*findings_, [&](const Finding& finding) {
    return finding.check == name_ && finding.status == status && finding.detail == detail;
  });
  if (same == findings_->end()) same = findings_->insert(same, {name_, status, {}, detail, fix});
  // A node's agents are neighbours in rank order.
  if (!host.empty() && (same->hosts.empty() || same->hosts.back() != host)) same->hosts.push_back(host);
}

void Check::compare(const Job& job, std::string_view what,
                    const std::function<std::string(const Facts&)>& value_of, Status status,
                    const std::string& fix) {
  std::map<std::string, std::vector<std::string>> hosts_with;
  for (const Facts& facts : job) hosts_with[value_of(facts)].push_back(facts.host);
  hosts_with[""].clear();
  // In a tie the earlier rank's value counts as the usual one.
  std::string usual;
  for (const Facts& facts : job) {
    if (hosts_with[value_of(facts)].size() > hosts_with[usual].size()) usual = value_of(facts);
  }
  auto& majority = hosts_with[usual];
  majority.erase(std::ranges::unique(majority).begin(), majority.end());
  for (const Facts& facts : job) {
    const std::string value = value_of(facts);
    if (value.empty() || value == usual) continue;
    add(status, facts.host, fmt::format("{} is {}, but {} on {}", what, value, usual, some_of(majority)),
        fix);
  }
}

void Check::otherwise(Status status, const std::string& detail) {
  if (std::ranges::count(*findings_, name_, &Finding::check) == 0) add(status, "", detail, "");
}

std::string some_of(const std::vector<std::string>& hosts) {
  constexpr long most = 6;
  if (std::ssize(hosts) <= most) return join(hosts, ", ");
  return fmt::format("{} and {} more", join({hosts.begin(), hosts.begin() + most}, ", "),
                     hosts.size() - most);
}

std::string describe_bytes(std::int64_t bytes) {
  if (bytes == unlimited) return "unlimited";
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (bytes /= 1024; bytes >= 10'240 && unit + 1 < units.size(); bytes /= 1024) ++unit;
  return fmt::format("{} {}", bytes, units.at(unit));
}

Findings judge(const Job& job) {
  Job nodes;
  std::ranges::copy_if(job, std::back_inserter(nodes), &Facts::first_on_node);
  Findings findings;
  judge_network(nodes, findings);
  judge_hardware(job, nodes, findings);
  judge_software(nodes, findings);
  return findings;
}

Status worst(const Findings& findings) {
  Status status = Status::pass;
  for (const Finding& finding : findings) status = std::max(status, finding.status);
  return status;
}

std::string_view status_name(Status status) {
  constexpr std::array<std::string_view, 4> names{"skip", "pass", "warn", "fail"};
  return names.at(static_cast<std::size_t>(status));
}

std::string to_table(const Findings& findings) {
  const auto row = [](std::string_view status, std::string_view check, const std::string& text) {
    const std::string margin(22, ' ');
    return fmt::format("{:<6}  {:<12}  {}\n", status, check,
                       join(split(printable(text), '\n'), "\n" + margin));
  };
  std::string table = row("result", "check", "detail");
  for (const Finding& finding : findings) {
    const std::string where = finding.hosts.empty() ? "" : some_of(finding.hosts) + ": ";
    table += row(finding.status == Status::fail ? "FAIL" : status_name(finding.status), finding.check,
                 where + finding.detail);
    if (!finding.fix.empty()) table += row("", "", "fix: " + finding.fix);
  }
  return fmt::format("{}\n{}, {}\n", table,
                     counted(std::ranges::count(findings, Status::fail, &Finding::status), "failure"),
                     counted(std::ranges::count(findings, Status::warn, &Finding::status), "warning"));
}

}  // namespace hpclaunch::doctor
