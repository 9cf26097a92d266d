// What a key opens, and the one check of an access against it.
#pragma once

#include <cstdint>

namespace dapple {

[[nodiscard]] constexpr bool within(uint64_t offset, uint64_t length, uint64_t size) noexcept {
  return offset <= size && length <= size - offset;
}

// A range of this process's memory, and what may be done to it.
struct Extent {
  uint64_t address = 0;
  uint64_t length = 0;
  uint32_t rights = 0;  // See Rights.
  // Turns an address as a triplet names it into a real one: zero, or `address` if triplets hold offsets.
  uint64_t shift = 0;

  [[nodiscard]] constexpr bool zero_based() const noexcept { return shift != 0; }
  [[nodiscard]] constexpr uint64_t real(uint64_t named) const noexcept { return named + shift; }
  [[nodiscard]] constexpr bool holds(uint64_t named, uint64_t size, uint32_t needed = 0) const noexcept {
    return (~rights & needed) == 0 && within(real(named) - address, size, length);
  }
};

// Who asks for access: a link, in its endpoint's protection zone. The core numbers both, from one.
struct Scope {
  uint32_t zone = 0;
  uint32_t link = 0;
};

struct Terms {
  Extent extent;
  uint32_t zone = 0;
  uint32_t only_link = 0;  // Zero serves every link of the zone.

  [[nodiscard]] constexpr bool serves(Scope scope) const noexcept {
    return zone == scope.zone && (only_link == 0 || only_link == scope.link);
  }
  [[nodiscard]] constexpr bool allow(Scope scope, uint64_t named, uint64_t size,
                                     uint32_t needed) const noexcept {
    return serves(scope) && extent.holds(named, size, needed);
  }
};

}  // namespace dapple
