// A hung driver blocks its caller beyond the reach of signals, so the question is put by another process.
#include "driver.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/fd.hpp"
#include "hpclaunch/base/install.hpp"
#include "hpclaunch/base/text.hpp"

namespace hpclaunch::topology {
namespace {

// Returns 0 or an error number. The child gets no pipe of the launcher's to hold open if it hangs.
int spawn(std::vector<std::string> words, int output, pid_t& child) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (auto& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, output, standard);
  }
  const int error = posix_spawn(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// False if the deadline came before the end.
bool read_to_end(int input, TimePoint deadline, std::string& text) {
  std::array<char, 4096> buffer{};
  while (Clock::now() < deadline) {
    pollfd readable{input, POLLIN, 0};
    if (::poll(&readable, 1, poll_timeout(deadline, Clock::now())) <= 0) continue;
    const ssize_t got = ::read(input, buffer.data(), buffer.size());
    if (got <= 0) return true;
    text.append(buffer.data(), static_cast<std::size_t>(got));
  }
  return false;
}

}  // namespace

DriverAnswer ask_driver(Vendor vendor, const Probe& probe) {
  const auto helper = find_helper("hpclaunch-gpu-query");
  if (!helper) return {.failure = "this copy of hpclaunch lacks its helper hpclaunch-gpu-query"};
  const char* question = probe.uuids ? "nvml" : "nvidia";
  if (vendor != Vendor::nvidia) question = vendor == Vendor::amd ? "amd" : "intel";

  Pipe pipe = make_pipe();
  pid_t child = 0;
  if (const int error = spawn({*helper, question, probe.root}, pipe.write.get(), child)) {
    return {.failure = "cannot run " + *helper + ": " + errno_text(error)};
  }
  pipe.write.reset();
  std::string text;
  const bool ended = read_to_end(pipe.read.get(), Clock::now() + probe.driver_timeout, text);
  ::kill(child, SIGKILL);
  // One that is stuck in the kernel cannot be awaited.
  const bool died = ended || read_to_end(pipe.read.get(), Clock::now() + std::chrono::seconds(1), text);
  ::waitpid(child, nullptr, died ? 0 : WNOHANG);
  if (!ended) return {.failure = "the GPU driver did not answer in " + describe(probe.driver_timeout)};

  DriverAnswer answer;
  for (const auto& line : split(text, '\n')) {
    if (line == "end") return answer;
    const auto words = split(line, ' ');
    if (words.size() >= 3 && words.front() == "device")
      answer.devices.emplace_back(words.begin() + 1, words.end());
  }
  return {.failure = "the GPU query failed: " + quote(trim(text))};
}

}  // namespace hpclaunch::topology
