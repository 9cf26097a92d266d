#pragma once

#include "dapl/events/evd.h"

namespace dapple {

// The one thread inside dat_evd_wait. It holds the EVD's lock except while it spins or sleeps, and gives up
// its place even if it is cancelled.
class Evd::Waiter {
 public:
  Waiter(Evd& evd, uint32_t threshold) noexcept;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  // DAT_SUCCESS once the threshold is met.
  DAT_RETURN wait(const CancellationSettings& caller, DAT_TIMEOUT timeout);

  void notify() noexcept;
  void release(DAT_RETURN result) noexcept;
  // Makes a sleeper look again. The source no longer counts on waking it.
  void rouse() noexcept;

 private:
  [[nodiscard]] bool satisfied() const noexcept { return notified_ && evd_.ring_.size() >= threshold_; }
  [[nodiscard]] bool done() const noexcept { return satisfied() || released_ != DAT_SUCCESS; }
  [[nodiscard]] std::atomic<uint32_t>& futex() const noexcept;
  void poll_again() noexcept;
  bool sleep(const CancellationSettings& caller, Clock::time_point deadline);
  void wake() noexcept;
  void stand_down() noexcept;

  enum class Bed { none, futex, descriptor };

  Evd& evd_;
  uint32_t threshold_;
  bool notified_ = false;
  bool armed_ = false;  // The source has been told that this thread sleeps.
  Bed bed_ = Bed::none;
  bool unlocked_ = false;
  DAT_RETURN released_ = DAT_SUCCESS;
};

}  // namespace dapple
