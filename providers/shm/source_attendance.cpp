// Showing peers whether an EVD's consumer is polling, and noticing when it has stopped.
#include "providers/shm/half.h"
#include "providers/shm/source.h"

namespace dapple::shm {
namespace {

// A consumer that has not polled for a whole period counts as absent.
constexpr std::chrono::milliseconds check_period{2};

}  // namespace

// It pairs with the fence in Bell::ring_with_fence. The remote one stands in for what Bell::ring left out.
[[gnu::noinline]] void ShmSource::fence_after_changes(bool stopped_streaming) noexcept {
  if (stopped_streaming) remote_fence::in_all_processes();
  full_fence();
}

// Unless the consumer is polling, the caller drains afterwards.
void ShmSource::show(Attendance attendance) noexcept {
  const Attendance before = std::exchange(attendance_, attendance);
  board_.attendance.store(attendance, std::memory_order_release);
  if (attendance == Attendance::polling) return record_.arrived();
  record_.left(before == Attendance::polling);
  bool stopped_streaming = false;
  for (const Lookout& lookout : lookouts_) {
    if (lookout.half->streaming_) stopped_streaming |= lookout.half->republish();
  }
  fence_after_changes(stopped_streaming);
}

[[gnu::noinline]] void ShmSource::attend() noexcept {
  show(Attendance::polling);
  if (!std::exchange(checking_, true)) start_checks_.schedule();
}

void ShmSource::set_attendance(Attendance attendance) noexcept {
  if (attendance == Attendance::watched) return show(Attendance::watched);
  if (attendance != Attendance::polling) return show(Attendance::sleeping);
  // A thread that has just woken is likely to be back soon, unless it has a record of staying away.
  if (record_.is_clean()) return attend();
  show(Attendance::absent);
  drain_all();
}

// Deadlines fall on a common grid, so that one wake-up serves every source.
void ShmSource::schedule_check() noexcept {
  (void)record_.has_called_since_last_look();
  const Clock::duration to_grid = check_period - Clock::now().time_since_epoch() % check_period;
  check_timer_.start(to_grid < check_period / 2 ? to_grid + check_period : to_grid);
}

void ShmSource::check_attendance() noexcept {
  if (record_.has_called_since_last_look()) return schedule_check();
  const std::lock_guard guard{lock_};
  checking_ = false;
  if (attendance_ != Attendance::polling) return;
  show(Attendance::absent);
  if (drain_all()) record_.stranded_work();
}

}  // namespace dapple::shm
