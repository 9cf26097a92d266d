// Keeps the order of one process's sends across the endpoints of an EVD. test/models/turns.pml checks it.
//
// A send may complete once it is in its link's ring, and the next may take another link. So a process numbers
// the slots that it sends to each EVD, and makes them visible in that order. A receiver that finds any number
// but the one after the last first serves the earlier ones in the sender's other links. It never waits for
// one.
#pragma once

#include <array>
#include <cstdint>

#include "base/cpu.h"
#include "base/lock.h"

namespace dapple::shm {

// The sender's side. EVDs may share one, which only leaves gaps in their numbers.
struct alignas(cache_line) TurnCounter {
  Lock lock;  // Held from taking a turn until its slot has been published and its bell rung.
  uint32_t next = 0;
};

TurnCounter& turn_counter(uint64_t adapter, uint32_t board) noexcept;

// The receiver's side, for one EVD. Senders may share a place, which only makes it forget.
class ExpectedTurns {
 public:
  // `sender` is never zero.
  [[nodiscard]] bool is_next(uint32_t sender, uint32_t turn) const noexcept {
    return places_[sender % places_.size()] == word(sender, turn);
  }
  void served(uint32_t sender, uint32_t turn) noexcept {
    places_[sender % places_.size()] = word(sender, turn + 1);
  }

 private:
  static uint64_t word(uint32_t sender, uint32_t turn) noexcept { return uint64_t{sender} << 32 | turn; }

  std::array<uint64_t, 64> places_{};
};

}  // namespace dapple::shm
