// A snapshot of environment variables, so that decisions depend on a value and not on the process.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace hpclaunch {

class Environment {
 public:
  using Map = std::map<std::string, std::string, std::less<>>;

  Environment() = default;
  Environment(std::initializer_list<Map::value_type> variables) : variables_(variables) {}
  static Environment of_this_process();

  // An empty value is still a value.
  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> get_nonempty(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return variables_.contains(name); }
  [[nodiscard]] const Map& variables() const { return variables_; }

  void set(const std::string& name, std::string value) { variables_[name] = std::move(value); }
  void unset(const std::string& name) { variables_.erase(name); }

  bool operator==(const Environment&) const = default;

 private:
  Map variables_;
};

}  // namespace hpclaunch
