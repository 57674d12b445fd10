#include "hpclaunch/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>

#include "hpclaunch/base/fd.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::log {
namespace {

// Only this file is compiled with fmt's definitions. It lends the rest the one function that they call.
[[gnu::used]] constexpr std::string (*lent_to_other_files)(fmt::string_view, fmt::format_args) = fmt::vformat;

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void redirect(std::function<void(std::string_view)> target) {
    const std::scoped_lock lock(mutex_);
    target_ = std::move(target);
  }

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    const std::string_view text(line.data(), line.size());
    if (target_) {
      target_(text);
    } else {
      write_all(STDERR_FILENO, text);
    }
  }
  void flush_() override {}

 private:
  std::function<void(std::string_view)> target_;
};

struct State {
  State() { logger.set_pattern("%n: %v"); }

  std::shared_ptr<Sink> sink = std::make_shared<Sink>();
  spdlog::logger logger{"hpclaunch", sink};
  std::atomic<Level> level = Level::notice;
};

State& state() {
  // Never destroyed: a thread that is stuck in a system call may outlive main.
  static auto* const instance = new State;
  return *instance;
}

}  // namespace

std::optional<Level> parse_level(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, Level>, 11> names{{
      {"trace", Level::debug},
      {"notset", Level::debug},
      {"debug", Level::debug},
      {"info", Level::info},
      {"notice", Level::notice},
      {"warn", Level::warning},
      {"warning", Level::warning},
      {"error", Level::error},
      {"critical", Level::error},
      {"fatal", Level::error},
      {"off", Level::off},
  }};
  const std::string lower = to_lower(trim(name));
  for (const auto& [known, level] : names) {
    if (lower == known) return level;
  }
  return std::nullopt;
}

void set_level(Level level) {
  state().level = level;
  state().logger.set_pattern(level <= Level::info ? "%n: %H:%M:%S.%e %v" : "%n: %v");
}

bool enabled(Level level) { return level >= state().level; }

void redirect(std::function<void(std::string_view)> sink) { state().sink->redirect(std::move(sink)); }

void write(Level level, std::string_view text) {
  if (!enabled(level)) return;
  std::string line;
  if (level == Level::warning) line = "warning: ";
  if (level == Level::error) line = "error: ";
  line += printable(text);
  state().logger.log(spdlog::level::info, spdlog::string_view_t(line));
}

}  // namespace hpclaunch::log
