#include "hpclaunch/net/lookup.hpp"

#include <netdb.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/text.hpp"
#include "socket_address.hpp"

namespace hpclaunch::net {
namespace {

Lookup::Result ask_resolver(const std::string& host) {
  // No AI_ADDRCONFIG: an address of a family that this host lacks fails at once when it is dialled.
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return {.error = error == EAI_SYSTEM ? errno_text(errno) : ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  Lookup::Result result;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::string address = to_endpoint(entry->ai_addr).host;
    if (!address.empty() && std::ranges::count(result.addresses, address) == 0) {
      result.addresses.push_back(std::move(address));
    }
  }
  return result;
}

}  // namespace

struct Lookup::State {
  void finish(Result answer) {
    const std::scoped_lock lock(mutex);
    result = std::move(answer);
    ::eventfd_write(done.get(), 1);
  }

  Fd done{::eventfd(0, EFD_CLOEXEC)};
  std::mutex mutex;
  std::optional<Result> result;
};

Lookup::Lookup(const std::string& host) : state_(std::make_shared<State>()) {
  if (!state_->done) throw_errno("make an event descriptor");
  if (const auto address = parse_address(host)) {
    state_->finish({.addresses = {*address}});
    return;
  }
  if (to_lower(host) == "localhost") {
    state_->finish({.addresses = {"127.0.0.1", "::1"}});
    return;
  }
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread([state = state_, host] { state->finish(ask_resolver(host)); }).detach();
  } catch (const std::system_error& error) {
    state_->finish({.error = std::string("cannot start a thread: ") + error.what()});
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

int Lookup::fd() const { return state_->done.get(); }

std::optional<Lookup::Result> Lookup::result() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->result;
}

}  // namespace hpclaunch::net
