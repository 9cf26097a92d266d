#include "base/idle_polling.h"

#include <sched.h>

#include "base/reactor.h"

namespace dapple {

// A long gap between two checks suggests that the thread was preempted, and a slow yield confirms that
// somebody else ran. On a core of its own a polling thread therefore makes no system call.
[[gnu::noinline]] void IdlePolling::check() noexcept {
  constexpr std::chrono::microseconds preempted{100};
  constexpr std::chrono::microseconds another_thread_ran{3};
  constexpr uint32_t quick_yields_to_relax = 4;
  static thread_local Clock::time_point last_check;
  static thread_local uint32_t yields_left = 0;

  Clock::time_point now = Clock::now();
  if (empty_polls > polls_per_check && now - last_check > preempted) yields_left = quick_yields_to_relax;
  if (yields_left != 0) {
    const Clock::time_point before = now;
    sched_yield();
    now = Clock::now();
    yields_left = now - before > another_thread_ran ? quick_yields_to_relax : yields_left - 1;
    polls_per_check = yields_left == quick_yields_to_relax ? polls_when_crowded : polls_when_alone;
  }
  last_check = now;
}

}  // namespace dapple
