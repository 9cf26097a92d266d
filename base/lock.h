// The data path's lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/cpu.h"
#include "base/export.h"

namespace dapple {

// A spinning lock that is biased to its usual thread, which then takes it with plain loads and stores. An
// atomic instruction would wait for the previous message's store to reach the peer's cache line. Any other
// thread revokes the bias with a remote fence. All zeroes is the unlocked state.
class Lock {
 public:
  void lock() noexcept {
    if (!try_lock_by_bias()) [[unlikely]]
      lock_shared_flag();
  }

  void unlock() noexcept {
    if (holds_flag_) [[unlikely]] {
      holds_flag_ = false;
      flag_.store(false, std::memory_order_release);
    } else {
      unlock_by_bias();
    }
  }

  // For a fast path that has a general one to fall back on. These two go together.
  [[nodiscard]] bool try_lock_by_bias() noexcept {
    if (usual_thread_.load(std::memory_order_relaxed) != __builtin_thread_pointer()) [[unlikely]]
      return false;
    entered_.store(true, std::memory_order_relaxed);
    compiler_fence();  // Pairs with the remote fence in lock_shared_flag.
    if (biased_.load(std::memory_order_acquire)) [[likely]]
      return true;
    unlock_by_bias();
    return false;
  }
  void unlock_by_bias() noexcept { entered_.store(false, std::memory_order_release); }

  // For the library's own threads, which must not take a lock's one bias from the client.
  static void decline_bias_in_this_thread() noexcept;

 private:
  DAPPLE_EXPORT void lock_shared_flag() noexcept;

  // Set once, so that only one thread ever writes `entered_`.
  std::atomic<void*> usual_thread_{nullptr};
  std::atomic<bool> entered_{false};
  std::atomic<bool> biased_{false};
  std::atomic<bool> flag_{false};
  // The rest belongs to the holder.
  bool holds_flag_ = false;
  uint16_t last_thread_ = 0;  // A hash.
  uint16_t streak_ = 0;
};

}  // namespace dapple
