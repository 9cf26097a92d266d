#include "test/soak/failing_calls.h"

#include <dlfcn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>

#include "test/conformance/footprint.h"
#include "test/support/settings.h"

namespace dapple::test::soak {
namespace {

constinit std::atomic<bool> system_calls_may_fail{false};

}  // namespace

void let_system_calls_fail() { system_calls_may_fail = true; }

DAT_RETURN insist(const std::function<DAT_RETURN()>& call) {
  for (;;) {
    const uint64_t strikes = Shortage::strikes_so_far();
    Shortage::shelter_this_thread(false);
    const DAT_RETURN code = call();
    Shortage::shelter_this_thread(true);
    if (!has_type(code, DAT_INSUFFICIENT_RESOURCES) || Shortage::strikes_so_far() == strikes) return code;
  }
}

}  // namespace dapple::test::soak

#ifndef DAPPLE_TEST_SANITIZED
namespace {

// An error of zero stands for a call that never fails.
template <auto function, class... Arguments>
auto fail_or_call(int error, const char* name, Arguments... arguments) {
  static const auto next = reinterpret_cast<decltype(function)>(dlsym(RTLD_NEXT, name));
  if (error == 0 || !dapple::test::soak::system_calls_may_fail || !dapple::test::Shortage::strikes())
    return next(arguments...);
  errno = error;
  return decltype(next(arguments...)){-1};
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int socket(int domain, int type, int protocol) noexcept {
  return fail_or_call<socket>(EMFILE, "socket", domain, type, protocol);
}
int accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  return fail_or_call<accept4>(EMFILE, "accept4", fd, address, size, flags);
}
int connect(int fd, const sockaddr* address, socklen_t size) {
  return fail_or_call<connect>(ENOMEM, "connect", fd, address, size);
}
int memfd_create(const char* name, unsigned flags) noexcept {
  return fail_or_call<memfd_create>(ENFILE, "memfd_create", name, flags);
}
int ftruncate(int fd, off_t size) noexcept { return fail_or_call<ftruncate>(ENOSPC, "ftruncate", fd, size); }
int eventfd(unsigned count, int flags) noexcept {
  return fail_or_call<eventfd>(EMFILE, "eventfd", count, flags);
}
int timerfd_create(clockid_t clock, int flags) noexcept {
  return fail_or_call<timerfd_create>(EMFILE, "timerfd_create", clock, flags);
}
int epoll_create1(int flags) noexcept { return fail_or_call<epoll_create1>(EMFILE, "epoll_create1", flags); }
int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) noexcept {
  const int error = operation == EPOLL_CTL_ADD ? ENOMEM : 0;
  return fail_or_call<epoll_ctl>(error, "epoll_ctl", epoll, operation, fd, event);
}

// The data path makes its calls through this, because it is no cancellation point.
long syscall(long number, ...) noexcept {
  std::array<long, 6> given{};
  va_list arguments;
  va_start(arguments, number);
  for (long& argument : given) argument = va_arg(arguments, long);
  va_end(arguments);
  const bool needs_memory = number == SYS_sendto || number == SYS_sendmsg || number == SYS_process_vm_readv ||
                            number == SYS_process_vm_writev;
  return fail_or_call<syscall>(needs_memory ? ENOMEM : 0, "syscall", number, given[0], given[1], given[2],
                               given[3], given[4], given[5]);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif
