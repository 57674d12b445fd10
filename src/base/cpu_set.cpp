#include "hpclaunch/base/cpu_set.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "hpclaunch/base/text.hpp"

namespace hpclaunch {

CpuSet::CpuSet(std::vector<int> cpus) : cpus_(std::move(cpus)) {
  std::sort(cpus_.begin(), cpus_.end());
  cpus_.erase(std::unique(cpus_.begin(), cpus_.end()), cpus_.end());
}

std::optional<CpuSet> CpuSet::parse(std::string_view list) {
  std::vector<std::pair<int, int>> ranges;
  for (const auto& field : split(list, ',')) {
    const auto ends = split(field, '-');
    const auto first = parse_number(trim(ends.front()));
    const auto last = parse_number(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last || *last > largest) return std::nullopt;
    ranges.emplace_back(*first, *last);
  }
  // Sorting first keeps the cost of overlapping ranges down to the size of the result.
  std::sort(ranges.begin(), ranges.end());
  CpuSet set;
  int next = 0;
  for (const auto& [first, last] : ranges) {
    for (next = std::max(next, first); next <= last; ++next) set.cpus_.push_back(next);
  }
  return set;
}

std::optional<CpuSet> CpuSet::parse_mask(std::string_view mask) {
  std::string digits = to_lower(trim(mask));
  if (digits.starts_with("0x")) digits.erase(0, 2);
  if (digits.size() > (largest + 1) / 4) return std::nullopt;
  CpuSet set;
  int cpu = 0;
  for (std::size_t i = digits.size(); i-- > 0;) {
    const auto value = std::string_view("0123456789abcdef").find(digits[i]);
    if (value == std::string_view::npos) return std::nullopt;
    for (unsigned bit = 0; bit < 4; ++bit, ++cpu) {
      if ((value >> bit & 1U) != 0) set.cpus_.push_back(cpu);
    }
  }
  if (set.empty()) return std::nullopt;
  return set;
}

std::string CpuSet::to_string() const {
  std::vector<std::string> ranges;
  for (std::size_t first = 0; first < cpus_.size();) {
    std::size_t last = first;
    while (last + 1 < cpus_.size() && cpus_[last + 1] == cpus_[last] + 1) ++last;
    ranges.push_back(std::to_string(cpus_[first]));
    if (last > first) ranges.back() += "-" + std::to_string(cpus_[last]);
    first = last + 1;
  }
  return join(ranges, ",");
}

bool CpuSet::includes(const CpuSet& other) const {
  return std::all_of(other.cpus_.begin(), other.cpus_.end(),
                     [&](int cpu) { return std::binary_search(cpus_.begin(), cpus_.end(), cpu); });
}

bool CpuSet::intersects(const CpuSet& other) const {
  return std::any_of(other.cpus_.begin(), other.cpus_.end(),
                     [&](int cpu) { return std::binary_search(cpus_.begin(), cpus_.end(), cpu); });
}

CpuSet CpuSet::operator&(const CpuSet& other) const {
  CpuSet result;
  std::set_intersection(cpus_.begin(), cpus_.end(), other.cpus_.begin(), other.cpus_.end(),
                        std::back_inserter(result.cpus_));
  return result;
}

CpuSet CpuSet::operator|(const CpuSet& other) const {
  CpuSet result;
  std::set_union(cpus_.begin(), cpus_.end(), other.cpus_.begin(), other.cpus_.end(),
                 std::back_inserter(result.cpus_));
  return result;
}

CpuSet CpuSet::operator-(const CpuSet& other) const {
  CpuSet result;
  std::set_difference(cpus_.begin(), cpus_.end(), other.cpus_.begin(), other.cpus_.end(),
                      std::back_inserter(result.cpus_));
  return result;
}

}  // namespace hpclaunch
