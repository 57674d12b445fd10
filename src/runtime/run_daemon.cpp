#include <csignal>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/signals.hpp"
#include "hpclaunch/runtime/run.hpp"
#include "limits.hpp"
#include "server.hpp"
#include "signal_watch.hpp"

namespace hpclaunch::runtime {

int run_daemon(const DaemonSettings& settings, const Environment& environment) {
  const std::vector<int> stop_signals{SIGTERM, SIGINT};
  block_signals(stop_signals);
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  const auto secret = bootstrap::find_secret(settings.key, environment);
  Fd listener = net::listen({.port = settings.port, .loopback_only = settings.loopback_only});
  const net::Endpoint endpoint{settings.loopback_only ? "127.0.0.1" : host_name(),
                               net::local_endpoint(listener.get()).port};

  Loop loop;
  // Only for its thread: a log that nobody reads must not stall the jobs.
  workers::Output output({}, environment, "");
  Server server(loop, std::move(listener), "", secret);
  Timer flush_limit(loop);
  const SignalWatch signals(loop, stop_signals, [&](int signal) {
    log::print(Level::notice, "stopping on {}", signal_name(signal));
    output.flush([&loop] { loop.stop(); });
    flush_limit.after(std::chrono::seconds(2), [&loop] { loop.stop(); });
  });
  log::print(Level::notice, "coordinator listening on {}", net::to_string(endpoint));
  loop.run();
  return exit_status::success;
}

}  // namespace hpclaunch::runtime
