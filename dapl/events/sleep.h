// The only places where a client's thread blocks, and so the only places where it can be cancelled.
#pragma once

#include <dat2/udat.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "base/cancellation.h"
#include "base/reactor.h"

namespace dapple {

inline Clock::time_point deadline_after(DAT_TIMEOUT microseconds, Clock::time_point now) noexcept {
  if (microseconds == DAT_TIMEOUT_INFINITE) return Clock::time_point::max();
  return now + std::chrono::microseconds{microseconds};
}

// Both return false if a signal handler ran, and may return early. Call them with cancellation suspended and
// no lock held; they unwind if `caller` allowed cancellation and it is requested.
bool sleep_on_futex(std::atomic<uint32_t>& word, uint32_t while_equal, Clock::time_point deadline,
                    const CancellationSettings& caller);
bool sleep_on_descriptors(int first, int second, Clock::time_point deadline,
                          const CancellationSettings& caller);

// Runs a waiting call with cancellation suspended. An asynchronous request can strike at any instruction of
// this frame, which the unwinder accepts only because nothing here needs cleaning up.
template <class... Arguments>
__attribute__((no_sanitize("thread"))) DAT_RETURN waiting_call(DAT_RETURN (*body)(const CancellationSettings&,
                                                                                  Arguments...),
                                                               Arguments... arguments) {
  pthread_testcancel();  // Under steady traffic the call never sleeps.
  CancellationSettings caller;
  caller.suspend();
  const DAT_RETURN result = body(caller, arguments...);
  caller.restore();
  return result;
}

}  // namespace dapple
