// Exit statuses, and the exception that carries one to main.
#pragma once

#include <stdexcept>
#include <string>

namespace hpclaunch {

namespace exit_status {
inline constexpr int success = 0;
inline constexpr int usage = 2;
inline constexpr int cluster_failed = 75;
inline constexpr int hung = 124;
inline constexpr int cannot_run = 126;
inline constexpr int not_found = 127;
constexpr int from_signal(int signal) { return 128 + signal; }
}  // namespace exit_status

// The message is for the user: it names the cause and the fix.
class Error : public std::runtime_error {
 public:
  Error(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

// Bad flags, bad input, or an allocation that cannot work.
struct UsageError : Error {
  explicit UsageError(const std::string& message) : Error(exit_status::usage, message) {}
};

// The machine or the network failed, and a requeue may help.
struct ClusterError : Error {
  explicit ClusterError(const std::string& message) : Error(exit_status::cluster_failed, message) {}
};

std::string errno_text(int error);

// Throws a ClusterError such as "cannot make a pipe: Too many open files".
[[noreturn]] void throw_errno(const std::string& action);

}  // namespace hpclaunch
