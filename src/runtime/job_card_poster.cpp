#include "job_card_poster.hpp"

#include "hpclaunch/base/log.hpp"
#include "hpclaunch/bootstrap/job_cards.hpp"

namespace hpclaunch::runtime {

JobCardPoster::JobCardPoster(Context& context, const bootstrap::Meeting& meeting)
    : context_(&context),
      card_(bootstrap::describe_head(meeting)),
      delay_(context.loop),
      background_(context.loop) {}

// A card that landed after the keeper had tidied up would stay.
JobCardPoster::~JobCardPoster() {
  if (written_.valid()) written_.wait_for(std::chrono::seconds(1));
}

void JobCardPoster::post() {
  if (std::exchange(posted_, true)) return;
  // A job that is over sooner than anyone could ask never touches the home file system.
  delay_.after(std::chrono::seconds(1), [this] {
    const auto path = bootstrap::job_card_path(context_->inputs.environment);
    if (!path) return;
    card_.job_id = context_->inputs.allocation.job_id;
    card_.run_id = context_->run_id;
    context_->keeper.remove_at_exit(*path);
    const auto done = std::make_shared<std::promise<void>>();
    written_ = done->get_future();
    background_.run(
        [path = *path, card = card_, done] {
          const bool written = bootstrap::write_job_card(path, card);
          done->set_value();
          return written;
        },
        [path = *path](bool written) {
          if (!written)
            log::print(Level::info, "cannot write {}, so `hpclaunch status` needs the endpoint", path);
        });
  });
}

}  // namespace hpclaunch::runtime
