#include "dapl/events/evd_waiter.h"

#include "base/futex.h"
#include "base/status.h"
#include "dapl/events/cno.h"
#include "dapl/events/sleep.h"
#include "dapl/objects/api.h"

namespace dapple {

Evd::Waiter::Waiter(Evd& evd, uint32_t threshold) noexcept : evd_{evd}, threshold_{threshold} {
  evd_.waiter_ = this;
  evd_.ring_.listened_to = true;
}

Evd::Waiter::~Waiter() {
  if (unlocked_) evd_.lock().lock();
  stand_down();
  evd_.waiter_ = nullptr;
  evd_.ring_.listened_to = evd_.cno_ && evd_.enabled_;
}

DAT_RETURN Evd::Waiter::wait(const CancellationSettings& caller, DAT_TIMEOUT timeout) {
  // Stock waits on a device only on such an EVD, and its codes then lack the error class.
  const bool on_device = evd_.source_ && !evd_.cno_;
  const auto enough = [&] { return evd_.ring_.size() >= threshold_; };

  if (evd_.source_) evd_.source_->poll();
  if (enough()) return DAT_SUCCESS;

  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = deadline_after(timeout, start);
  if (evd_.source_ && timeout != 0) {
    evd_.spin_policy_.spin(
        start, deadline, [&] { return done(); }, [&] { poll_again(); });
  }
  while (!done() && (timeout == DAT_TIMEOUT_INFINITE || Clock::now() < deadline)) {
    if (!sleep(caller, deadline) && on_device && !done()) return bare(DAT_INTERRUPTED_CALL);
  }

  if (released_ != DAT_SUCCESS) return released_;
  if (!enough() && evd_.source_) evd_.source_->drain();
  if (enough()) return DAT_SUCCESS;
  return on_device ? bare(DAT_TIMEOUT_EXPIRED) : error(DAT_TIMEOUT_EXPIRED);
}

// Other threads get the lock in between.
void Evd::Waiter::poll_again() noexcept {
  evd_.lock().unlock();
  cpu_relax();
  evd_.lock().lock();
  evd_.source_->poll();
}

// Arm, look once more, sleep. test/models/wakeup.pml checks this order.
bool Evd::Waiter::sleep(const CancellationSettings& caller, Clock::time_point deadline) {
  Source* source = evd_.source_.get();
  std::atomic<uint32_t>& word = futex();
  word.store(1, std::memory_order_relaxed);
  if (source != nullptr && !evd_.watched_) {
    armed_ = true;
    const bool solicited_only = evd_.plain_queues_ == 0 && evd_.solicited_queues_ != 0 && !notified_;
    source->set_attendance(solicited_only ? Attendance::sleeping_for_solicited : Attendance::sleeping);
    source->drain();
  }

  bool undisturbed = true;
  if (!done()) {
    ++evd_.counters_.blocked_waits;
    const int descriptor = source != nullptr && armed_ ? source->descriptor() : -1;
    bed_ = descriptor >= 0 ? Bed::descriptor : Bed::futex;
    unlocked_ = true;
    evd_.lock().unlock();
    undisturbed = descriptor >= 0 ? sleep_on_descriptors(descriptor, evd_.wakeup_.get(), deadline, caller)
                                  : sleep_on_futex(word, 1, deadline, caller);
    evd_.lock().lock();
    unlocked_ = false;
    if (std::exchange(bed_, Bed::none) == Bed::none && descriptor >= 0) clear_eventfd(evd_.wakeup_.get());
  }
  stand_down();
  if (source != nullptr && !done()) source->drain();
  return undisturbed;
}

std::atomic<uint32_t>& Evd::Waiter::futex() const noexcept {
  std::atomic<uint32_t>* shared = evd_.source_ ? evd_.source_->futex() : nullptr;
  return shared != nullptr ? *shared : evd_.own_futex_;
}

void Evd::Waiter::stand_down() noexcept {
  if (std::exchange(armed_, false)) evd_.source_->set_attendance(Attendance::polling);
}

// The word may be shared with peers, so its value is no proof that somebody has woken the sleeper.
void Evd::Waiter::wake() noexcept {
  const Bed bed = std::exchange(bed_, Bed::none);
  if (bed == Bed::descriptor) signal_eventfd(evd_.wakeup_.get());
  if (bed == Bed::futex) {
    futex().store(0);
    futex_wake(futex());
  }
}

void Evd::Waiter::notify() noexcept {
  notified_ = true;
  if (satisfied()) wake();
}

void Evd::Waiter::release(DAT_RETURN result) noexcept {
  released_ = result;
  wake();
}

void Evd::Waiter::rouse() noexcept {
  stand_down();
  wake();
}

DAT_RETURN Evd::wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                     DAT_EVENT& event, DAT_COUNT& left) {
  if (threshold < 1 || static_cast<uint32_t>(threshold) > capacity_) return invalid_argument(3);
  if (has_waiter()) return invalid_state(DAT_INVALID_STATE_EVD_WAITER);
  if (!waitable_) return invalid_state(DAT_INVALID_STATE_EVD_UNWAITABLE);

  ++counters_.waits;
  DAT_RETURN result = DAT_SUCCESS;
  if (lent_) source_->poll();  // What came before the waiter triggers the CNO.
  if (ring_.size() < static_cast<uint32_t>(threshold)) {
    Waiter waiter{*this, static_cast<uint32_t>(threshold)};
    result = waiter.wait(caller, timeout);
  }
  if (result == DAT_SUCCESS) take(event);
  left = static_cast<DAT_COUNT>(ring_.size());
  return result;
}

namespace {

__attribute__((noinline)) DAT_RETURN wait_for_event(const CancellationSettings& caller, DAT_EVD_HANDLE handle,
                                                    DAT_TIMEOUT timeout, DAT_COUNT threshold,
                                                    DAT_EVENT* event, DAT_COUNT* left) {
  const Locked<Evd> evd{handle};
  if (!evd) return invalid_handle(Evd::role);
  if (event == nullptr) return invalid_argument(4);
  if (left == nullptr) return invalid_argument(5);
  return evd->wait(caller, timeout, threshold, *event, *left);
}

}  // namespace

DAT_RETURN api::evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                         DAT_COUNT* left) {
  return waiting_call(wait_for_event, handle, timeout, threshold, event, left);
}

}  // namespace dapple
