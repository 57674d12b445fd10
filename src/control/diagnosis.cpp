#include "hpclaunch/control/diagnosis.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "hpclaunch/base/text.hpp"

namespace hpclaunch::control {
namespace {

constexpr std::size_t plain_lines = 15;
constexpr std::size_t traceback_lines = 60;
constexpr std::size_t longest_line = 1000;
constexpr std::size_t longest_excerpt = 8192;

// What gloo, NCCL, the store and MPI say when the other end has died. A bare "connection reset" is not
// enough, since a rank's own download can fail that way.
constexpr std::array<std::string_view, 10> peer_went_away{
    "connection closed by peer",
    "gloo/transport",
    "remote process exited",
    "ncclremoteerror",
    "connection closed by remote peer",
    "collective operation timeout",
    "distnetworkerror",
    "another task died",
    "coordination service",
    "mpi_err_proc_failed",
};

struct Symptom {
  std::string_view sign;
  std::string_view hint;
};

constexpr std::string_view gpu_memory =
    "The GPU ran out of memory. Lower the batch size, or check that each rank uses its own GPU (LOCAL_RANK).";
constexpr std::string_view host_memory =
    "The node ran out of memory. Ask for more, or use fewer data loaders.";
constexpr std::string_view wrong_gpu_count =
    "A rank asked for a GPU that it cannot see, or that another rank has. Match --nproc-per-node to the GPUs "
    "granted, or use --nproc-per-node gpu.";
constexpr std::string_view port_in_use =
    "A port is in use. Let the script take MASTER_PORT from its environment; if it must listen there itself, "
    "use --store-mode reserve.";
constexpr std::string_view nccl_interface =
    "NCCL may be on the wrong network. Set NCCL_SOCKET_IFNAME to the cluster's fast interface; "
    "NCCL_DEBUG=INFO "
    "shows its choice.";

constexpr std::array symptoms{
    Symptom{"cuda out of memory", gpu_memory},
    Symptom{"cuda error: out of memory", gpu_memory},
    Symptom{"hip out of memory", gpu_memory},
    Symptom{"xpu out of memory", gpu_memory},
    Symptom{"resource_exhausted: out of memory", gpu_memory},
    Symptom{"can't allocate memory", host_memory},
    Symptom{"std::bad_alloc", host_memory},
    Symptom{"\nmemoryerror", host_memory},
    Symptom{"invalid device ordinal", wrong_gpu_count},
    Symptom{"duplicate gpu detected", wrong_gpu_count},
    Symptom{"no cuda gpus are available", wrong_gpu_count},
    Symptom{"address already in use", port_in_use},
    Symptom{"eaddrinuse", port_in_use},
    Symptom{"no socket interface found", nccl_interface},
    Symptom{"socketstartconnect", nccl_interface},
    Symptom{"socketpollconnect", nccl_interface},
    Symptom{"insufficient shared memory",
            "/dev/shm is full. Use fewer data loaders, or give the container more of it."},
    Symptom{"uncorrectable ecc error",
            "The GPU has a hardware fault. Report the node, and exclude it or use --spares."},
    Symptom{"no space left on device", "A disk or /dev/shm is full."},
    Symptom{"disk quota exceeded", "A disk quota is used up."},
};

std::string without_colours(std::string_view line) {
  std::string plain;
  for (auto escape = line.find("\x1b["); escape != std::string_view::npos; escape = line.find("\x1b[")) {
    plain += line.substr(0, escape);
    const auto end = line.find_first_not_of("0123456789;?", escape + 2);
    line.remove_prefix(end == std::string_view::npos ? line.size() : end + 1);
  }
  return plain += line;
}

// A script may print a traceback and go on. Frames, Python's or C++'s, do not show that it did.
bool is_long_past(std::string_view traceback) {
  const auto is_other_output = [](std::string_view line) {
    if (line.starts_with("[rank")) line.remove_prefix(std::min(line.size(), line.find("]:") + 3));
    return !line.starts_with(' ') && !line.starts_with("frame #");
  };
  return std::cmp_greater(std::ranges::count_if(split(traceback, '\n'), is_other_output), plain_lines);
}

// The start of the line that holds this place. npos + 1 is the start of the text.
std::size_t line_start(std::string_view text, std::size_t place) { return text.rfind('\n', place) + 1; }

bool follows_another(std::string_view earlier) {
  const std::string_view line = earlier.substr(line_start(earlier, earlier.size() - 2));
  return line.find("the following exception:") != std::string_view::npos ||
         line.find("another exception occurred:") != std::string_view::npos;
}

std::string choose_excerpt(const Evidence& evidence) {
  if (!evidence.traceback.empty()) return last_lines(evidence.traceback, traceback_lines);
  const std::string tail = last_lines(evidence.stderr_tail, traceback_lines);
  constexpr std::string_view heading = "Traceback (most recent call last)";
  auto start = tail.rfind(heading);
  if (start == std::string::npos || is_long_past(tail.substr(start)))
    return last_lines(evidence.stderr_tail, plain_lines);
  // PyTorch puts "[rank3]: " before each line.
  start = line_start(tail, start);
  while (start > 1 && follows_another(std::string_view(tail).substr(0, start))) {
    const auto earlier = tail.rfind(heading, start - 1);
    start = earlier == std::string::npos ? 0 : line_start(tail, earlier);
  }
  return tail.substr(start);
}

std::string hint_from_signal(int signal, const Evidence& evidence) {
  if (signal == SIGKILL && evidence.oom_killed) {
    return "The kernel killed a process here for lack of memory. Ask for more, or use fewer data loaders.";
  }
  if (signal == SIGKILL)
    return "hpclaunch did not send that signal; the scheduler's or the node's log may say who did.";
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    return "The scheduler sent its warning to every process, and this one had no handler for it.";
  }
  return "";
}

}  // namespace

std::string last_lines(std::string_view raw, std::size_t count) {
  const std::vector<std::string> lines = split(raw, '\n');
  std::string text;
  for (auto line = lines.rbegin(); line != lines.rend() && count > 0; ++line) {
    const std::string_view whole = std::string_view(*line).substr(0, line->find_last_not_of("\r ") + 1);
    const std::string shown =
        printable(without_colours(whole.substr(whole.rfind('\r') + 1)).substr(0, longest_line));
    if (shown.empty()) continue;
    if (text.size() + shown.size() >= longest_excerpt) break;
    text.insert(0, text.empty() ? shown : shown + '\n');
    --count;
  }
  return text;
}

void diagnose(protocol::Cause& cause, const Evidence& evidence) {
  cause.excerpt = choose_excerpt(evidence);
  // Python's own words and status, when it has no script to run.
  if (const auto last = last_lines(cause.excerpt, 1);
      cause.status == 2 && last.find(": can't open file '") != std::string::npos) {
    cause.kind = protocol::Cause::Kind::cannot_run;
    cause.message = last;
    cause.excerpt.clear();
    cause.hint = "Check the name, and that this node sees the folder.";
    return;
  }
  const std::string words = "\n" + to_lower(cause.excerpt);
  const auto says = [&words](std::string_view sign) { return words.find(sign) != std::string::npos; };

  cause.hint = hint_from_signal(cause.signal.value_or(0), evidence);
  // What a worker printed does not explain why something else killed it.
  if (cause.signal && cause.signal != SIGABRT && cause.signal != SIGBUS) return;
  const auto* const symptom = std::ranges::find_if(symptoms, says, &Symptom::sign);
  if (symptom != symptoms.end()) {
    cause.hint = symptom->hint;
  } else if (std::ranges::any_of(peer_went_away, says)) {
    cause.collateral = true;
    cause.hint =
        "This rank lost a peer. No other rank failed by itself, so one may have exited early or hung.";
  } else if (evidence.oom_killed && says("killed")) {
    cause.hint = hint_from_signal(SIGKILL, evidence);
  }
}

}  // namespace hpclaunch::control
