// The flags of `hpclaunch status`.
#include "groups.hpp"
#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::cli {
namespace {

void finish(Draft& draft) {
  if (draft.words.size() > 1)
    throw UsageError("hpclaunch status takes one job, not also " + quote(draft.words[1]));
  if (!draft.words.empty()) draft.status.job = draft.words.front();
  draft.status.key = draft.settings.bootstrap.key;
}

}  // namespace

FlagGroup status_flags() {
  return {.title = "Looking",
          .flags =
              {
                  {.name = "json",
                   .help = "Print one line of JSON.",
                   .set = [](Draft& draft, const Value&) { draft.status.json = true; }},
                  {.name = "watch",
                   .help = "Ask again every two seconds, until the job ends.",
                   .set = [](Draft& draft, const Value&) { draft.status.watch = true; }},
                  {.name = "rdzv-id",
                   .value = "ID",
                   .help = "Which job, where an endpoint or a scheduler's job has several.",
                   .set = [](Draft& draft, const Value& value) { draft.status.run_id = value.nonempty(); }},
              },
          .finish = finish};
}

}  // namespace hpclaunch::cli
