#include "hpclaunch/net/background.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/fd.hpp"

namespace hpclaunch::net {

struct BackgroundCall::State {
  Fd event{::eventfd(0, EFD_CLOEXEC)};
  std::atomic<bool> finished = false;
};

BackgroundCall::BackgroundCall(std::function<void()> work) : state_(std::make_shared<State>()) {
  if (!state_->event) throw_errno("make an event descriptor");
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = 0;
  try {
    std::thread([state = state_, call = std::move(work)] {
      call();
      state->finished = true;
      ::eventfd_write(state->event.get(), 1);
    }).detach();
  } catch (const std::system_error& failure) {
    error = failure.code().value();
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  if (error != 0) throw_errno("start a thread");
}

int BackgroundCall::fd() const { return state_->event.get(); }
bool BackgroundCall::finished() const { return state_->finished; }
bool BackgroundCall::wait_until(TimePoint deadline) const {
  return finished() || wait_readable(fd(), deadline);
}

bool wait_readable(int fd, TimePoint deadline) {
  pollfd watched{fd, POLLIN, 0};
  while (::poll(&watched, 1, poll_timeout(deadline, Clock::now())) <= 0) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace hpclaunch::net
