#include "test/support/buffer.h"

#include "test/support/checks.h"

namespace dapple::test {
namespace {

using Unaligned [[gnu::aligned(1), gnu::may_alias]] = uint64_t;

template <typename T>
__attribute__((no_sanitize("thread"))) T load(const uint8_t* address) {
  const T value = *reinterpret_cast<const volatile T*>(address);
#if defined(__x86_64__)
  asm volatile("" ::: "memory");
#else
  __sync_synchronize();
#endif
  return value;
}

template <typename T>
__attribute__((no_sanitize("thread"))) void store(uint8_t* address, T value) {
  *reinterpret_cast<volatile T*>(address) = value;
}

// Eight bytes of a pattern, each odd. Seed 0 with mask 0 stands for cleared memory.
struct Pattern {
  uint64_t seed;
  uint64_t mask;

  [[nodiscard, gnu::always_inline]] uint64_t word(size_t index) const {
    const uint64_t mixed = (seed * 0xD1342543DE82EF95U + index + 1) * 0x9E3779B97F4A7C15U;
    return ((mixed ^ (mixed >> 29U)) | 0x0101010101010101U) & mask;
  }
  [[nodiscard]] uint8_t byte(size_t position) const {
    return static_cast<uint8_t>(word(position / 8) >> (position % 8 * 8));
  }
};

constexpr uint64_t all_bits = ~uint64_t{0};

__attribute__((no_sanitize("thread"))) void write(uint8_t* data, size_t size, Pattern pattern, size_t start) {
  for (size_t at = 0; at < size;) {
    if ((start + at) % 8 == 0 && size - at >= 8) {
      *reinterpret_cast<volatile Unaligned*>(data + at) = pattern.word((start + at) / 8);
      at += 8;
    } else {
      store(data + at, pattern.byte(start + at));
      ++at;
    }
  }
}

__attribute__((no_sanitize("thread"))) bool matches(const uint8_t* data, size_t size, Pattern pattern,
                                                    size_t start) {
  for (size_t at = 0; at < size;) {
    if ((start + at) % 8 == 0 && size - at >= 8) {
      if (*reinterpret_cast<const volatile Unaligned*>(data + at) != pattern.word((start + at) / 8))
        return false;
      at += 8;
    } else {
      if (load<uint8_t>(data + at) != pattern.byte(start + at)) return false;
      ++at;
    }
  }
  return true;
}

}  // namespace

Buffer Buffer::slice(size_t offset, size_t length) const {
  require(offset <= size && length <= size - offset, "a slice lies inside its buffer");
  return {data + offset, length, lmr, local_key, remote_key};
}

DAT_LMR_TRIPLET Buffer::local() const {
  return {reinterpret_cast<uintptr_t>(data), static_cast<DAT_SEG_LENGTH>(size), local_key};
}

DAT_RMR_TRIPLET Buffer::remote() const {
  return {reinterpret_cast<uintptr_t>(data), static_cast<DAT_SEG_LENGTH>(size), remote_key};
}

void Buffer::fill(uint64_t seed, size_t start) const { write(data, size, {seed, all_bits}, start); }
bool Buffer::holds(uint64_t seed, size_t start) const { return matches(data, size, {seed, all_bits}, start); }
void Buffer::clear() const { write(data, size, {0, 0}, 0); }
bool Buffer::is_clear() const { return matches(data, size, {0, 0}, 0); }

uint8_t Buffer::byte(size_t offset) const { return load<uint8_t>(data + offset); }
uint32_t Buffer::word32(size_t offset) const { return load<uint32_t>(data + offset); }
uint64_t Buffer::word(size_t offset) const { return load<uint64_t>(data + offset); }
void Buffer::set_byte(size_t offset, uint8_t value) const { store(data + offset, value); }
void Buffer::set_word32(size_t offset, uint32_t value) const { store(data + offset, value); }
void Buffer::set_word(uint64_t value) const { store(data, value); }

}  // namespace dapple::test
