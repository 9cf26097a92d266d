#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <cstdint>

namespace dapple::test {

// A view of registered memory, or of none when default-constructed. It owns nothing.
//
// To a program, an adapter's accesses come from outside, and are ordered by what the peer did.
// ThreadSanitizer cannot follow that, so tests touch registered memory only through these accessors, which
// it does not instrument.
struct Buffer {
  uint8_t* data = nullptr;
  size_t size = 0;
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_CONTEXT remote_key = 0;

  [[nodiscard]] Buffer slice(size_t offset, size_t length) const;
  [[nodiscard]] Buffer first(size_t length) const { return slice(0, length); }
  [[nodiscard]] Buffer from(size_t offset) const { return slice(offset, size - offset); }
  // Element `index` of an array of `length`-byte slots.
  [[nodiscard]] Buffer slot(size_t index, size_t length) const { return slice(index * length, length); }

  [[nodiscard]] DAT_LMR_TRIPLET local() const;
  [[nodiscard]] DAT_RMR_TRIPLET remote() const;

  // A pattern without zero bytes, which depends on the seed and on the position. `start` is the position
  // of this view's first byte.
  void fill(uint64_t seed, size_t start = 0) const;
  [[nodiscard]] bool holds(uint64_t seed, size_t start = 0) const;

  void clear() const;
  [[nodiscard]] bool is_clear() const;

  // Loads acquire. Words must be aligned.
  [[nodiscard]] uint8_t byte(size_t offset) const;
  [[nodiscard]] uint32_t word32(size_t offset) const;
  [[nodiscard]] uint64_t word(size_t offset = 0) const;
  void set_byte(size_t offset, uint8_t value) const;
  void set_word32(size_t offset, uint32_t value) const;
  void set_word(uint64_t value) const;
};

}  // namespace dapple::test
