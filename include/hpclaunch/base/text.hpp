// Small string functions.
#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// Keeps empty fields: "a,,b" has three, and "" has one.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& words, std::string_view separator);

// The whole text must be one decimal number that fits.
template <class Number = int>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const begin = text.data();
  const auto [end, error] = std::from_chars(begin, begin + text.size(), value);
  if (error != std::errc{} || end != begin + text.size()) return std::nullopt;
  return value;
}

// Valid UTF-8 that cannot control a terminal: other bytes become \xNN. Newlines and tabs stay.
std::string printable(std::string_view bytes);

// For messages: printable, on one line, in single quotes, and cut short if it is long.
std::string quote(std::string_view bytes);

// "1 node", "2 nodes".
std::string counted(long long count, std::string_view noun);

}  // namespace hpclaunch
