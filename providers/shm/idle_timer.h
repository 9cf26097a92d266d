// Notices that something has gone out of use, at the cost of one store for each use.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

#include "base/lock.h"
#include "base/reactor.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {

class IdleTimer {
 public:
  // The progress thread calls `gone_idle` under `lock`, once for each spell of use.
  IdleTimer(Reactor& reactor, Lock& lock, std::function<void()> gone_idle)
      : lock_{lock},
        gone_idle_{std::move(gone_idle)},
        timer_{reactor, [this] { check(); }},
        start_{reactor, [this] { check(); }} {}

  // Under the lock.
  void note_use() noexcept {
    used_.store(true, std::memory_order_relaxed);
    if (!std::exchange(watching_, true)) [[unlikely]]
      start_.schedule();
  }

 private:
  // While there is use this leaves the lock alone, and so keeps its bias.
  void check() noexcept {
    if (used_.exchange(false, std::memory_order_relaxed)) return timer_.start(tuning::idle_period);
    const std::lock_guard guard{lock_};
    if (used_.load(std::memory_order_relaxed)) return timer_.start(tuning::idle_period);
    watching_ = false;
    gone_idle_();
  }

  std::atomic<bool> used_{false};
  bool watching_ = false;
  Lock& lock_;
  std::function<void()> gone_idle_;
  Timer timer_;
  Task start_;
};

}  // namespace dapple::shm
