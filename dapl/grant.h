// The protection check, for transports that have no hardware to make it.
#pragma once

#include <cstdint>
#include <optional>

#include "dapl/work.h"

namespace dapple {

[[nodiscard]] constexpr bool within(uint64_t offset, uint64_t length, uint64_t size) noexcept {
  return offset <= size && length <= size - offset;
}

// Where `length` bytes at a triplet's `address` really are, if the extent holds them and has every right
// in `needed`.
[[nodiscard]] inline std::optional<uint64_t> locate(const Extent& extent, uint64_t address, uint64_t length,
                                                    uint32_t needed) noexcept {
  const uint64_t offset = extent.zero_based ? address : address - extent.address;
  if ((extent.rights & needed) != needed || !within(offset, length, extent.length)) {
    return std::nullopt;
  }
  return extent.address + offset;
}

// The right that an operation needs at its target.
[[nodiscard]] constexpr uint32_t remote_right(Op op) noexcept {
  if (op == Op::fetch_add || op == Op::compare_swap) return remote_atomic;
  return op == Op::read ? remote_read : remote_write;
}

// The right that an operation needs on its own segments.
[[nodiscard]] constexpr uint32_t local_right(Op op) noexcept {
  const bool fills = op == Op::receive || op == Op::read || op == Op::fetch_add || op == Op::compare_swap;
  return fills ? local_write : local_read;
}

[[nodiscard]] constexpr bool is_inline(const Work& work) noexcept {
  return local_right(work.op) == local_read && work.length <= unchecked_inline_size;
}

}  // namespace dapple
