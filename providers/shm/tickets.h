// Decides who carries out a slot that either side could. test/models/tickets.pml checks it.
//
// Such slots are counted, and one word says which is next and whether anybody has it. The target claims each
// before it starts. The initiator may take one back instead, once all earlier slots have taken effect, and
// the target then waits at that slot until the copy has landed. The word stays in the target's cache.
#pragma once

#include <atomic>
#include <cstdint>

#include "providers/shm/layout.h"

namespace dapple::shm {

// One side's count. Both call `advance` for every slot that has a ticket, whoever carried it out.
class Tickets {
 public:
  enum class Claim { granted, done_by_initiator, being_copied, unreachable, nonsense };

  explicit Tickets(std::atomic<uint32_t>& word) noexcept : word_{word} {}

  void advance() noexcept { next_ += states; }

  // ---- The target ----

  [[nodiscard]] Claim claim() noexcept {
    uint32_t found = word_.load(std::memory_order_acquire);
    if (found == next_ && word_.compare_exchange_strong(found, next_ + states)) [[likely]]
      return Claim::granted;
    const uint32_t state = found - next_;
    if (state == taken_back) return Claim::being_copied;
    if (state == faulted) return Claim::unreachable;
    return state >= states && state < states * (slot_count + 1) ? Claim::done_by_initiator : Claim::nonsense;
  }

  // ---- The initiator. One of the last three follows a successful `take_back`. ----

  [[nodiscard]] bool take_back() noexcept {
    uint32_t expected = next_;
    return word_.compare_exchange_strong(expected, next_ + taken_back);
  }
  void landed() noexcept { word_.store(next_ + states, std::memory_order_release); }
  void leave_to_target() noexcept { word_.store(next_, std::memory_order_release); }
  void found_unreachable() noexcept { word_.store(next_ + faulted, std::memory_order_release); }

 private:
  static constexpr uint32_t taken_back = 1;
  static constexpr uint32_t faulted = 2;
  static constexpr uint32_t states = 4;

  std::atomic<uint32_t>& word_;
  uint32_t next_ = 0;
};

}  // namespace dapple::shm
