// A set of CPUs, by the kernel's numbers.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch {

class CpuSet {
 public:
  static constexpr int largest = 8191;  // the most that Linux can be built for

  CpuSet() = default;
  explicit CpuSet(std::vector<int> cpus);
  CpuSet(std::initializer_list<int> cpus) : CpuSet(std::vector<int>(cpus)) {}

  // The kernel's list form, "0-7,64-71", in any order. Nothing if it is malformed or empty.
  static std::optional<CpuSet> parse(std::string_view list);
  // A hexadecimal mask, with or without "0x".
  static std::optional<CpuSet> parse_mask(std::string_view mask);
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] const std::vector<int>& numbers() const { return cpus_; }  // ascending
  [[nodiscard]] bool empty() const { return cpus_.empty(); }
  [[nodiscard]] int size() const { return static_cast<int>(cpus_.size()); }
  [[nodiscard]] bool includes(const CpuSet& other) const;
  [[nodiscard]] bool intersects(const CpuSet& other) const;

  CpuSet operator&(const CpuSet& other) const;
  CpuSet operator|(const CpuSet& other) const;
  CpuSet operator-(const CpuSet& other) const;
  CpuSet& operator|=(const CpuSet& other) { return *this = *this | other; }
  bool operator==(const CpuSet&) const = default;

 private:
  std::vector<int> cpus_;
};

}  // namespace hpclaunch
