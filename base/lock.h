// The data path's lock. test/models/lock.pml checks it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/cpu.h"
#include "base/export.h"

namespace dapple {

// A spinning lock that is biased to whichever thread has been using it, which then takes it with plain loads
// and stores. An atomic instruction would wait for the previous message's store to reach the peer's cache
// line. Any other thread takes a flag, and revokes the bias with a remote fence. A thread that has waited for
// a while goes before those that come later. All zeroes is the unlocked state.
class Lock {
 public:
  void lock() noexcept {
    if (!enter_by_bias()) [[unlikely]]
      take_flag();
  }

  void unlock() noexcept {
    for (std::atomic<Lock*>& held : own_seat_->held) {
      if (held.load(std::memory_order_relaxed) == this) [[likely]]
        return held.store(nullptr, std::memory_order_release);
    }
    flag_.store(false, std::memory_order_release);
  }

  // Whether another thread has been kept waiting. The holder should then cut long work short.
  [[nodiscard]] bool is_wanted() const noexcept { return impatient_.load(std::memory_order_relaxed) != 0; }

  // For the library's own threads, which come too seldom to be worth a revocation.
  static void decline_bias_in_this_thread() noexcept;

 private:
  // Where a thread shows which locks it holds by bias. Only that thread writes it, so one that is late to
  // notice that the bias has moved disturbs nobody. Seats outlive their threads.
  struct alignas(cache_line) Seat {
    std::array<std::atomic<Lock*>, 2> held;
    std::atomic<bool> taken;
  };

  [[nodiscard]] bool enter_by_bias() noexcept {
    Seat* const seat = own_seat_;
    if (usual_.load(std::memory_order_relaxed) != seat) [[unlikely]]
      return false;
    for (std::atomic<Lock*>& held : seat->held) {
      if (held.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
        continue;
      held.store(this, std::memory_order_relaxed);
      compiler_fence();  // Pairs with the remote fence in revoke_bias.
      if (usual_.load(std::memory_order_acquire) == seat) [[likely]]
        return true;
      held.store(nullptr, std::memory_order_release);
      break;
    }
    return false;
  }

  DAPPLE_EXPORT void take_flag() noexcept;
  void wait_for_flag() noexcept;
  void revoke_bias(const Seat& usual) noexcept;
  static bool find_seat() noexcept;

  // Until a thread earns its first bias, this is a seat that no lock is ever biased to.
  DAPPLE_EXPORT __attribute__((tls_model("initial-exec"))) static constinit thread_local Seat* own_seat_;
  static Seat no_seat_;

  std::atomic<Seat*> usual_{nullptr};  // Changes only under the flag.
  std::atomic<bool> flag_{false};
  std::atomic<uint16_t> impatient_{0};
  // These belong to the holder of the flag.
  uint16_t last_thread_ = 0;  // A hash.
  uint16_t streak_ = 0;
};

}  // namespace dapple
