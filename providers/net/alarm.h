// A timer that any thread can put off without waking the progress thread. Each such wake-up would take a
// poller's processor for several messages' time.
#pragma once

#include <atomic>
#include <functional>

#include "base/fd.h"
#include "base/reactor.h"

namespace dapple::net {

class Alarm {
 public:
  // `rang` is called as a Watch's callback is. Throws a Failure.
  Alarm(Reactor& reactor, std::function<void()> rang);

  // Replaces any earlier moment. Of two threads that set it at once, either may win.
  void set(Clock::time_point moment) noexcept;
  // If so, it is sure to ring.
  [[nodiscard]] bool is_set_beyond(Clock::time_point moment) const noexcept {
    return moment_.load(std::memory_order_relaxed) > moment;
  }
  [[nodiscard]] bool is_set() const noexcept { return is_set_beyond({}); }

 private:
  void ring();

  std::function<void()> rang_;
  std::atomic<Clock::time_point> moment_{};
  Fd timer_;
  Watch watch_;
};

}  // namespace dapple::net
