// Profiles and binding flags: any text is either read or refused.
#include <cstdint>
#include <string_view>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/plan/profile.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace hpclaunch;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const auto attempt = [](const auto& read) {
    try {
      read();
    } catch (const UsageError&) {
      return;
    }
  };
  attempt([&] {
    std::vector<Notice> notices;
    plan::choose_profile(plan::parse_profile(text, "file", "name"), std::nullopt, {{"A", "${A}"}}, true,
                         notices);
  });
  attempt([&] { plan::parse_cpu_bind(text); });
  attempt([&] { plan::parse_words(text); });
  return 0;
}
