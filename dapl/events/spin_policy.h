// When spinning pays, and when it only keeps the peer off the processor.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/reactor.h"

namespace dapple {

// Decides whether a wait spins before it sleeps. Each spin that ends in sleep anyway doubles the number of
// waits that go straight to sleep, so two sides that share a core soon stop spinning.
class SpinPolicy {
 public:
  // Calls `poll` until `done`, or until it is time to sleep. That may be at once.
  template <class Done, class Poll>
  void spin(Clock::time_point start, Clock::time_point deadline, Done done, Poll poll) noexcept {
    if (skips_left_ != 0) {
      --skips_left_;
      return;
    }
    const Clock::time_point until = std::min(deadline, start + spin_time);
    for (unsigned polls = 1; !done(); ++polls) {
      if (polls % polls_per_clock_reading == 0 && Clock::now() >= until) {
        skips_left_ = penalty_;
        penalty_ = std::min(penalty_ * 2 + 1, most_skips);
        return;
      }
      poll();
    }
    penalty_ = 0;
  }

 private:
  // Longer than a sleeping peer takes to wake, or two sleepers would never find out that spinning works.
  static constexpr std::chrono::microseconds spin_time{100};
  static constexpr unsigned polls_per_clock_reading = 64;
  static constexpr uint32_t most_skips = 1023;
  uint32_t skips_left_ = 0;
  uint32_t penalty_ = 0;
};

}  // namespace dapple
