#include "card_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/host.hpp"
#include "hpclaunch/base/text.hpp"
#include "private_files.hpp"

namespace hpclaunch::bootstrap {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

std::string file_name(const CardPlace& place) { return "hpclaunch-" + place.name + ".card"; }

// Those of heads that were killed.
void remove_old_cards(const std::string& folder) {
  const auto cutoff = fs::file_time_type::clock::now() - std::chrono::days(30);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with("hpclaunch-") || !name.ends_with(".card")) continue;
    const auto written = entry->last_write_time(error);
    if (!error && written < cutoff) fs::remove(entry->path(), error);
  }
}

// Returns the folder that took it, and says why each one before that did not.
std::optional<std::string> write_card(const CardPlace& place, const std::string& text,
                                      std::vector<std::string>& problems) {
  for (const std::string& folder : place.folders) {
    if (make_folder(folder) && replace_file(folder + "/" + file_name(place), text + "\n", S_IRUSR | S_IWUSR))
      return folder;
    const std::string reason = errno_text(errno);
    problems.push_back(fmt::format("{}: {}", quote(folder), reason));
  }
  if (place.folders.empty()) problems.emplace_back("HOME is not set");
  return std::nullopt;
}

}  // namespace

std::vector<Card> read_cards(const CardPlace& place) {
  std::vector<Card> cards;
  for (const std::string& folder : place.folders) {
    if (auto card = decode_card(read_private_file(folder, file_name(place)).content.value_or(""))) {
      cards.push_back(std::move(*card));
    }
  }
  return cards;
}

Fd lock_headship(const CardPlace& place) {
  std::string problem = "HOME is not set";
  for (const std::string& folder : place.folders) {
    const std::string path = fmt::format("{}/hpclaunch-{}.lock", folder, place.name);
    Fd file(make_folder(folder)
                ? ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)
                : -1);
    if (file && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (file && errno == EWOULDBLOCK) return {};
    const std::string reason = errno_text(errno);
    problem = fmt::format("{}: {}", quote(path), reason);
  }
  throw UsageError(
      fmt::format("{} cannot take the lock that chooses the head ({}); give a --bootstrap-dir where files "
                  "can be locked, or use --rdzv-endpoint",
                  host_name(), problem));
}

PostedCard::PostedCard(CardPlace place, const Card& card, Duration delay)
    : thread_([signals = signals_, where = std::move(place), text = encode(card), delay] {
        const auto withdrawn = signals->withdrawn.get_future();
        if (withdrawn.wait_for(delay) == std::future_status::ready) return;
        std::vector<std::string> problems;
        const auto folder = write_card(where, text, problems);
        signals->problem.set_value(folder ? "" : join(problems, "; "));
        if (!folder) return;
        remove_old_cards(*folder);
        withdrawn.wait();
        ::unlink((*folder + "/" + file_name(where)).c_str());
      }) {}

PostedCard::~PostedCard() {
  signals_->withdrawn.set_value();
  static_cast<void>(thread_.wait_until(Clock::now() + 2s));
}

std::string PostedCard::problem_by(TimePoint deadline) const {
  return problem_.wait_until(deadline) == std::future_status::ready ? problem_.get()
                                                                    : "the file system does not answer";
}

}  // namespace hpclaunch::bootstrap
