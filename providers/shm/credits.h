#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/cpu.h"
#include "base/wrapping.h"

namespace dapple::shm {

// A lower bound on the lengths of the unused receives, which recovers once a short one has been used.
class ShortestReceive {
 public:
  // Receive number `number` is being published, and those before `used` have gone.
  uint32_t add(uint32_t length, uint32_t number, uint32_t used) noexcept {
    if (length > shortest_ && (number == used || precedes(last_shortest_, used))) {
      shortest_ = number == used ? UINT32_MAX : shortest_since_;
      shortest_since_ = UINT32_MAX;
      last_shortest_ = number - 1;
    }
    if (length <= shortest_) [[likely]] {
      shortest_ = length;
      last_shortest_ = number;
      shortest_since_ = UINT32_MAX;
    } else {
      shortest_since_ = std::min(shortest_since_, length);
    }
    return shortest_;
  }

 private:
  uint32_t shortest_ = UINT32_MAX;
  uint32_t last_shortest_ = 0;  // Later receives are no shorter than `shortest_since_`.
  uint32_t shortest_since_ = UINT32_MAX;
};

// Credits and counts of consumed slots ride on messages going the other way. The two halves of a link have
// different locks, so they pass them through these words.
struct Riders {
  alignas(cache_line) std::atomic<uint64_t> own_credit{0};
  std::atomic<uint64_t> own_consumed{0};
  std::atomic<uint64_t> their_credit{0};
  std::atomic<uint64_t> their_consumed{0};
};

}  // namespace dapple::shm
