// `hpclaunch doctor`: a real launch that examines its nodes in place of running the command.
#pragma once

#include "hpclaunch/base/environment.hpp"
#include "hpclaunch/runtime/settings.hpp"

namespace hpclaunch::doctor {

struct Options {
  bool json = false;
  bool collective = false;
  Duration python_timeout = std::chrono::seconds(120);
};

// `settings` are those of the job to check. Returns the exit status. The process must have one thread.
int run(runtime::Settings settings, const Options& options, const Environment& environment);

}  // namespace hpclaunch::doctor
