// Prints the job's history and keeps --report and --events up to date. Only one agent of a job gets events.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "background.hpp"
#include "context.hpp"
#include "hpclaunch/control/account.hpp"

namespace hpclaunch::runtime {

class Reporter {
 public:
  explicit Reporter(Context& context);

  void add(const protocol::Event& event);
  // In the agent's own error file, if it has one.
  void record_error(const protocol::Cause& cause, bool is_root_cause);
  // Once all so far is in the files, cannot be written, or has been stuck for too long.
  void when_written(std::function<void()> done);

 private:
  void write_report();
  void write(const std::string& path, std::function<bool()> action);
  void written(const std::string& path, int error);
  void release_waiting();

  Context* context_;
  control::Account account_;
  Background background_;
  std::deque<std::string> unwritten_;  // the path of each write that is under way
  std::vector<std::function<void()>> waiting_;
  Timer patience_;
  bool gave_up_ = false;
  double start_time_ = 0;
  bool report_outdated_ = false;
  std::set<std::string> failed_paths_;
};

}  // namespace hpclaunch::runtime
