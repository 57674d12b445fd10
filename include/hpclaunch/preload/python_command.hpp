// Takes a Python command line apart, as the interpreter would.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/base/environment.hpp"

namespace hpclaunch::preload {

struct PythonCommand {
  enum class Mode : std::uint8_t { script, module, code };

  std::vector<std::string> interpreter;  // with its own options
  Mode mode = Mode::script;
  std::string target;
  std::vector<std::string> arguments;

  bool operator==(const PythonCommand&) const = default;
};

// Nothing for another program, or for a Python that reads its program from stdin or is interactive.
std::optional<PythonCommand> parse_python_command(const std::vector<std::string>& words,
                                                  const Environment& environment);

}  // namespace hpclaunch::preload
