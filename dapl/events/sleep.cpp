#include "dapl/events/sleep.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dapple {
namespace {

timespec as_timespec(Clock::duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), std::chrono::nanoseconds{duration - seconds}.count()};
}

// A frame with nothing to clean up: see waiting_call.
__attribute__((noinline, no_sanitize("thread"))) bool block(bool cancellable, long call, const void* first,
                                                            long second, long third, const void* fourth) {
  if (cancellable) {
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);  // NOLINT(*-canceltype-asynchronous)
  }
  const bool interrupted =
      syscall(call, first, second, third, fourth, nullptr, FUTEX_BITSET_MATCH_ANY) < 0 && errno == EINTR;
  if (cancellable) {
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, nullptr);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }
  return !interrupted;
}

}  // namespace

bool sleep_on_futex(std::atomic<uint32_t>& word, uint32_t while_equal, Clock::time_point deadline,
                    const CancellationSettings& caller) {
  // Always timed: SA_RESTART would resume an untimed wait, and hide the signal.
  const timespec until = as_timespec(deadline.time_since_epoch());
  return block(caller.state == PTHREAD_CANCEL_ENABLE, SYS_futex, &word, FUTEX_WAIT_BITSET, while_equal,
               &until);
}

bool sleep_on_descriptors(int first, int second, Clock::time_point deadline,
                          const CancellationSettings& caller) {
  std::array<pollfd, 2> descriptors{{{first, POLLIN, 0}, {second, POLLIN, 0}}};
  timespec left{};
  const bool timed = deadline != Clock::time_point::max();
  if (timed) left = as_timespec(std::max(deadline - Clock::now(), Clock::duration::zero()));
  return block(caller.state == PTHREAD_CANCEL_ENABLE, SYS_ppoll, descriptors.data(), descriptors.size(),
               timed ? reinterpret_cast<long>(&left) : 0, nullptr);
}

}  // namespace dapple
