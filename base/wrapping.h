#pragma once

#include <cstdint>

namespace dapple {

// For counters that wrap, and are less than 2^31 apart.
constexpr bool precedes(uint32_t first, uint32_t second) noexcept {
  return static_cast<int32_t>(first - second) < 0;
}

}  // namespace dapple
