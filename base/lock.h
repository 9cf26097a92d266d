// The data path's lock. test/models/lock.pml checks it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/cpu.h"

namespace dapple {

// A spinning lock that is biased to whichever thread has been using it, which then takes it with plain loads
// and stores. An atomic instruction would wait for the previous message's store to reach the peer's cache
// line. Any other thread takes a flag, and revokes the bias with a remote fence. A thread that has waited for
// a while goes before those that come later. All zeroes is the unlocked state.
class Lock {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    Seat* const seat = own_seat_;
    auto& [outer, inner] = seat->held;
    if (!enter(seat, outer) && !enter(seat, inner)) [[unlikely]]
      take_flag();
  }

  [[gnu::always_inline]] void unlock() noexcept {
    auto& [outer, inner] = own_seat_->held;
    if (outer.load(std::memory_order_relaxed) == this) [[likely]]
      return outer.store(nullptr, std::memory_order_release);
    if (inner.load(std::memory_order_relaxed) == this) [[likely]]
      return inner.store(nullptr, std::memory_order_release);
    flag_.store(false, std::memory_order_release);
  }

  // For a path that makes no call and has a general one to fall back on, in a thread that holds no lock.
  // Either way of unlocking may follow.
  [[gnu::always_inline, nodiscard]] bool try_lock_by_bias() noexcept {
    Seat* const seat = own_seat_;
    return enter(seat, seat->held[0]);
  }
  [[gnu::always_inline]] static void unlock_by_bias() noexcept {
    own_seat_->held[0].store(nullptr, std::memory_order_release);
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

  [[gnu::always_inline]] bool enter(const Seat* seat, std::atomic<Lock*>& held) noexcept {
    if (usual_.load(std::memory_order_relaxed) != seat || held.load(std::memory_order_relaxed) != nullptr)
        [[unlikely]] {
      return false;
    }
    held.store(this, std::memory_order_relaxed);
    compiler_fence();  // Pairs with the remote fence in revoke_bias.
    if (usual_.load(std::memory_order_acquire) == seat) [[likely]]
      return true;
    held.store(nullptr, std::memory_order_release);
    return false;
  }

  void take_flag() noexcept;
  void wait_for_flag() noexcept;
  void stop_being_impatient() noexcept;
  void revoke_bias(const Seat& usual) noexcept;
  static bool find_seat() noexcept;

  // Until a thread earns its first bias, this is a seat that no lock is ever biased to.
  __attribute__((tls_model("initial-exec"))) static constinit thread_local Seat* own_seat_;
  static Seat no_seat_;

  std::atomic<Seat*> usual_{nullptr};  // Changes only under the flag.
  std::atomic<bool> flag_{false};
  uint8_t revocations_ = 0;  // This and the last two belong to the holder of the flag.
  std::atomic<uint16_t> impatient_{0};
  uint16_t last_thread_ = 0;  // A hash.
  uint16_t streak_ = 0;
};

}  // namespace dapple
