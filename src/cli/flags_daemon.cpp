// The flags of `hpclaunch coordinator`.
#include "groups.hpp"

namespace hpclaunch::cli {

FlagGroup daemon_flags() {
  return {.title = "Listening",
          .flags =
              {
                  {.name = "port",
                   .value = "PORT",
                   .help = "The port that jobs name in `--rdzv-endpoint`. 0 takes any free one.",
                   .fallback = "29400",
                   .set = [](Draft& draft, const Value& value) { draft.daemon.port = value.port(); }},
                  {.name = "loopback-only",
                   .help = "Accept connections from this host alone.",
                   .set = [](Draft& draft, const Value&) { draft.daemon.loopback_only = true; }},
              },
          .finish = [](Draft& draft) { draft.daemon.key = draft.settings.bootstrap.key; }};
}

}  // namespace hpclaunch::cli
