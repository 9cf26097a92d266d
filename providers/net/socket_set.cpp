#include "providers/net/socket_set.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

namespace dapple::net {

SocketSet::SocketSet() : epoll_{Fd::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")} {}

void SocketSet::add(int socket, Member& member) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &member}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) throw_exhausted("epoll_ctl");
}

void SocketSet::change(int socket, Member& member, uint32_t events) noexcept {
  epoll_event event{.events = events, .data = {.ptr = &member}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event);
}

void SocketSet::remove(int socket) noexcept { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr); }

bool SocketSet::dispatch() noexcept {
  std::array<epoll_event, 32> events;
  // The C library's call is a cancellation point, which costs two atomic instructions.
  const long count =
      std::max(0L, syscall(SYS_epoll_pwait, epoll_.get(), events.data(), events.size(), 0, nullptr, 0));
  for (const epoll_event& event : std::span{events}.first(static_cast<size_t>(count))) {
    static_cast<Member*>(event.data.ptr)->ready(event.events);
  }
  return count != 0;
}

}  // namespace dapple::net
