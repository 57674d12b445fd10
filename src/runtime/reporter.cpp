#include "reporter.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/base/text.hpp"
#include "hpclaunch/runtime/inputs.hpp"
#include "own_error_file.hpp"

namespace hpclaunch::runtime {
namespace {

constexpr Duration file_patience = std::chrono::seconds(10);

std::optional<int> descriptor_named(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  constexpr std::string_view folder = "/dev/fd/";
  return path.starts_with(folder) ? parse_number(path.substr(folder.size())) : std::nullopt;
}

// A rename would replace the link itself.
std::string link_target(const std::filesystem::path& path) {
  std::error_code no_link;
  const auto target = std::filesystem::read_symlink(path, no_link);
  return no_link ? path : std::filesystem::weakly_canonical(path.parent_path() / target, no_link);
}

bool append(const std::string& path, std::string_view text) {
  // Opened anew, a file would have a second position, and its writers would overwrite each other.
  if (const auto open = descriptor_named(path)) return write_all(*open, text);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  return file && write_all(file.get(), text);
}

// Such as /dev/stdout or a named pipe, which a rename would replace.
bool is_stream(const std::string& path) {
  struct stat file{};
  return descriptor_named(path) || (::stat(path.c_str(), &file) == 0 && !S_ISREG(file.st_mode));
}

int why_unwritable(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) == 0 && S_ISDIR(file.st_mode)) return EISDIR;
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  return ::access(path.c_str(), W_OK) == 0 || ::access(folder.c_str(), W_OK) == 0 ? 0 : errno;
}

}  // namespace

Reporter::Reporter(Context& context)
    : context_(&context),
      account_(context.settings.supervision.report_file.has_value()),
      background_(context.loop),
      patience_(context.loop) {}

void Reporter::add(const protocol::Event& event) {
  if (const auto notice = account_.add(event)) log::write(notice->level, notice->text);
  if (event.replayed) return;
  if (const auto* end = std::get_if<protocol::JobEnded>(&event.what); end != nullptr && end->cause) {
    record_error(*end->cause, true);
  }

  const SupervisionOptions& options = context_->settings.supervision;
  const double time = seconds_since_epoch();
  if (const auto& path = options.events_file) {
    write(*path, [path = *path, line = protocol::event_line(event, context_->run_id, time)] {
      return append(path, line);
    });
  }
  start_time_ = time - to_seconds(event.elapsed);
  report_outdated_ = options.report_file.has_value();
  write_report();
}

// Kept current, so that there is a report even if this agent is killed. Each write is of the whole
// history, so the events that come during one share the next.
void Reporter::write_report() {
  const auto& path = context_->settings.supervision.report_file;
  if (!path || !report_outdated_ || std::ranges::count(unwritten_, *path) > 0) return;
  report_outdated_ = false;
  protocol::Report report = account_.report();
  report.run_id = context_->run_id;
  report.start_time = start_time_;
  write(*path, [path = *path, report = std::move(report)] {
    if (is_stream(path)) return !report.status || append(path, protocol::report_text(report));
    return replace_file(link_target(path), protocol::report_text(report));
  });
}

void Reporter::record_error(const protocol::Cause& cause, bool is_root_cause) {
  if (const auto path = context_->inputs.environment.get_nonempty("TORCHELASTIC_ERROR_FILE")) {
    write(*path, [=] { return write_own_error_file(*path, cause, is_root_cause); });
  }
}

void Reporter::write(const std::string& path, std::function<bool()> action) {
  unwritten_.push_back(path);
  background_.run([action = std::move(action)] { return action() ? 0 : errno; },
                  [this, path](int error) { written(path, error); });
}

void Reporter::written(const std::string& path, int error) {
  unwritten_.pop_front();
  if (error != 0 && failed_paths_.insert(path).second) {
    log::print(Level::warning, "cannot write {} on {}: {}", quote(path), context_->inputs.host,
               errno_text(error));
  }
  write_report();
  if (unwritten_.empty()) release_waiting();
}

void Reporter::when_written(std::function<void()> done) {
  if (unwritten_.empty() || gave_up_) return done();
  waiting_.push_back(std::move(done));
  if (waiting_.size() > 1) return;
  patience_.after(file_patience, [this] {
    log::print(Level::warning, "gave up writing {} on {} after {}", quote(unwritten_.front()),
               context_->inputs.host, describe(file_patience));
    gave_up_ = true;
    release_waiting();
  });
}

void Reporter::release_waiting() {
  patience_.cancel();
  for (const auto& done : std::exchange(waiting_, {})) done();
}

std::optional<std::string> unwritable_report(const SupervisionOptions& options) {
  for (const auto& [flag, path] :
       {std::pair{"--report", options.report_file}, {"--events", options.events_file}}) {
    if (const int error = path ? why_unwritable(*path) : 0) {
      return fmt::format("{} {} cannot be written: {}", flag, quote(*path), errno_text(error));
    }
  }
  return std::nullopt;
}

}  // namespace hpclaunch::runtime
