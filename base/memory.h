// Touching a client's memory as an adapter would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/cpu.h"

namespace dapple {

inline std::byte* at_address(uint64_t address) noexcept { return reinterpret_cast<std::byte*>(address); }
inline uint64_t address_of(const void* pointer) noexcept { return reinterpret_cast<uint64_t>(pointer); }

// Whether every page of the range is mapped. One system call, whatever the length.
bool is_mapped(uint64_t address, uint64_t length) noexcept;

// Whether this process could read, or write, every page of the range without a fault. Unlike `is_mapped` it
// heeds protection, and its cost grows with the length. The memory keeps its value.
bool is_accessible(uint64_t address, uint64_t length, bool writing) noexcept;

// Like an adapter's DMA, these copies are ordered by events in other processes. ThreadSanitizer cannot see
// those, so it is not shown the copies either.
#if defined(__SANITIZE_THREAD__)
__attribute__((no_sanitize("thread"), noinline)) inline void copy_bytes(std::byte* to, const std::byte* from,
                                                                        size_t length) noexcept {
  using Word [[gnu::aligned(1), gnu::may_alias]] = uint64_t;
  size_t done = 0;
  for (; length - done >= sizeof(Word); done += sizeof(Word)) {
    *reinterpret_cast<volatile Word*>(to + done) = *reinterpret_cast<const Word*>(from + done);
  }
  for (; done < length; ++done) static_cast<volatile std::byte*>(to)[done] = from[done];
}
#else
inline void copy_bytes(std::byte* to, const std::byte* from, size_t length) noexcept {
  std::memcpy(to, from, length);
}
#endif

// Clients poll the end of a transfer and clear it at once, so these bytes land last and only once.
inline constexpr size_t tail_size = 8;

// Hands `store(target, word)` the bytes in ascending order, in the largest aligned words, for as long as it
// returns true. Returns how many bytes it accepted.
template <class Store>
size_t store_in_words(std::byte* to, const std::byte* from, size_t length, Store store) noexcept {
  size_t done = 0;
  const auto fits = [&](size_t size) { return length - done >= size && address_of(to + done) % size == 0; };
  const auto next = [&]<class Word>(Word word) {
    std::memcpy(&word, from + done, sizeof word);
    if (!store(*reinterpret_cast<Word*>(to + done), word)) return false;
    done += sizeof word;
    return true;
  };
  while (done < length && (fits(8)   ? next(uint64_t{})
                           : fits(4) ? next(uint32_t{})
                           : fits(2) ? next(uint16_t{})
                                     : next(uint8_t{}))) {
  }
  return done;
}

// Stores at most `tail_size` bytes, after all earlier stores.
inline void store_tail(std::byte* to, const std::byte* from, size_t length) noexcept {
  store_in_words(
      to, from, length, []<class Word>(Word & target, Word word) __attribute__((no_sanitize("thread"))) {
        order_fence();
        *static_cast<volatile Word*>(&target) = word;
        return true;
      });
}

// For a few dozen bytes, without a call. Each is stored once, in ascending order. The first is for a multiple
// of eight.
__attribute__((no_sanitize("thread"))) inline void copy_words(std::byte* to, const std::byte* from,
                                                              size_t length) noexcept {
  using Word [[gnu::aligned(1), gnu::may_alias]] = uint64_t;
  for (size_t done = 0; done < length; done += sizeof(Word)) {
    order_fence();
    *reinterpret_cast<volatile Word*>(to + done) = *reinterpret_cast<const Word*>(from + done);
  }
}

__attribute__((no_sanitize("thread"))) inline void copy_short(std::byte* to, const std::byte* from,
                                                              size_t length) noexcept {
  using HalfWord [[gnu::aligned(1), gnu::may_alias]] = uint32_t;
  size_t done = length - length % sizeof(uint64_t);
  copy_words(to, from, done);
  if (length - done >= sizeof(HalfWord)) {
    order_fence();
    *reinterpret_cast<volatile HalfWord*>(to + done) = *reinterpret_cast<const HalfWord*>(from + done);
    done += sizeof(HalfWord);
  }
  for (; done != length; ++done) {
    order_fence();
    static_cast<volatile std::byte*>(to)[done] = from[done];
  }
}

// Fetch-and-add, or else compare-and-swap, on an aligned word. Returns the old value.
__attribute__((no_sanitize("thread"))) inline uint64_t apply_atomic(std::byte* memory, bool add,
                                                                    uint64_t value,
                                                                    uint64_t compare) noexcept {
  auto* word = reinterpret_cast<uint64_t*>(memory);
  return add ? __sync_fetch_and_add(word, value) : __sync_val_compare_and_swap(word, compare, value);
}

// Copies the end of a transfer.
[[gnu::noinline]] inline void copy_tail_last(std::byte* to, const std::byte* from, size_t length) noexcept {
  const size_t body = length > tail_size ? length - tail_size : 0;
  if (body != 0) copy_bytes(to, from, body);
  store_tail(to + body, from + body, length - body);
}

}  // namespace dapple
