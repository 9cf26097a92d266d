// Touching a client's memory as an adapter would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/cpu.h"
#include "base/export.h"

namespace dapple {

inline std::byte* at_address(uint64_t address) noexcept { return reinterpret_cast<std::byte*>(address); }
inline uint64_t address_of(const void* pointer) noexcept { return reinterpret_cast<uint64_t>(pointer); }

// Whether every page of the range is mapped. One system call, whatever the length.
DAPPLE_EXPORT bool is_mapped(uint64_t address, uint64_t length) noexcept;

// Whether this process could read, or write, every page of the range without a fault. Unlike `is_mapped` it
// heeds protection, and its cost grows with the length. The memory keeps its value.
DAPPLE_EXPORT bool is_accessible(uint64_t address, uint64_t length, bool writing) noexcept;

// Clients poll the end of a transfer and clear it at once, so these bytes land last and only once.
inline constexpr size_t tail_size = 8;

// Stores at most `tail_size` bytes, after all earlier stores, in ascending order, in the largest aligned
// pieces. The client reads them with no synchronisation that a sanitizer could see.
__attribute__((no_sanitize("thread"))) inline void store_tail(std::byte* to, const std::byte* from,
                                                              size_t length) noexcept {
  const auto store = [&]<class Word>(Word word) __attribute__((no_sanitize("thread"))) {
    if (length < sizeof word || address_of(to) % sizeof word != 0) return false;
    std::memcpy(&word, from, sizeof word);
    __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
    to += sizeof word;
    from += sizeof word;
    length -= sizeof word;
    return true;
  };
  while (length != 0) (void)(store(uint64_t{}) || store(uint32_t{}) || store(uint16_t{}) || store(uint8_t{}));
}

// Copies the end of a transfer.
inline void copy_tail_last(std::byte* to, const std::byte* from, size_t length) noexcept {
  const size_t body = length > tail_size ? length - tail_size : 0;
  if (body != 0) std::memcpy(to, from, body);
  store_tail(to + body, from + body, length - body);
}

}  // namespace dapple
