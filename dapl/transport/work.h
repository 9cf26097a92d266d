// One posted operation, and what a transport reports about it.
#pragma once

#include <dat2/udat.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace dapple {

struct Binding;

// Laid out like ibv_sge. A posted Work never holds a segment of length zero.
using Segment = DAT_LMR_TRIPLET;

// DAT_MEM_PRIV_FLAGS with the extension's atomic right. The core always adds `local_read`, as stock does.
enum Rights : uint32_t {
  local_read = 0x01,
  remote_read = 0x02,
  local_write = 0x10,
  remote_write = 0x20,
  remote_atomic = 0x40,
};

enum class Op : uint8_t {
  send,
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
  bind,
  datagram,
  receive,
};

// Sends and writes up to this size are copied during the post, even if their key is wrong.
inline constexpr uint32_t unchecked_inline_size = 64;
inline constexpr uint32_t most_segments = 32;

struct Work {
  static constexpr uint8_t kept_flag = 0x80;

  uint64_t cookie;
  uint64_t remote_address;
  uint32_t remote_key;  // For send_invalidate, the key to invalidate.
  uint32_t length;      // Of all segments.
  Op op;
  uint8_t flags;  // DAT_COMPLETION_FLAGS
  uint16_t segment_count;
  uint32_t immediate;
  union {
    struct {
      uint64_t value;  // The addend, or what to swap in.
      uint64_t compare;
    } atomic;
    Binding* binding;
    struct {
      void* address_handle;
      uint32_t queue_number;
    } datagram;
  };

  // They follow the Work in its queue.
  [[nodiscard]] std::span<const Segment> segments() const noexcept {
    return {reinterpret_cast<const Segment*>(this + 1), segment_count};
  }
  [[nodiscard]] bool suppressed() const noexcept { return (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0; }
  [[nodiscard]] bool solicited() const noexcept { return (flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0; }
  // Its one segment is the queue's own copy of the data, and has no key. See WorkQueue::keep_payload.
  [[nodiscard]] bool kept() const noexcept { return (flags & kept_flag) != 0; }
  [[nodiscard]] bool fenced() const noexcept { return (flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) != 0; }
};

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

constexpr uint32_t work_stride(uint32_t max_segments) {
  return static_cast<uint32_t>(sizeof(Work) + max_segments * sizeof(Segment));
}

// Field by field, as the client has just written them: see Event.
inline Segment read_segment(const volatile Segment& given) noexcept {
  return {given.virtual_address, given.segment_length, given.lmr_context};
}

inline void set_only_segment(Work& work, const Segment& segment) noexcept {
  *reinterpret_cast<Segment*>(&work + 1) = read_segment(segment);
  work.segment_count = 1;
  work.length = segment.segment_length;
}

// Copies a client's segments behind `work`, leaving out empty ones, and returns their total length. Their
// number has been checked.
inline uint64_t gather(Work& work, const Segment* given, uint32_t count) noexcept {
  auto* kept = reinterpret_cast<Segment*>(&work + 1);
  uint64_t total = 0;
  uint16_t used = 0;
  for (uint32_t index = 0; index < count; ++index) {
    const Segment segment = read_segment(given[index]);
    if (segment.segment_length == 0) continue;
    kept[used++] = segment;
    total += segment.segment_length;
  }
  work.segment_count = used;
  // Only a receive may be longer, and no message can fill it.
  work.length = static_cast<uint32_t>(std::min<uint64_t>(total, UINT32_MAX));
  return total;
}

// What consumed a receive.
struct Arrival {
  Op op = Op::send;  // send, send_invalidate, write_immediate or datagram
  bool solicited = false;
  uint32_t length = 0;
  uint32_t value = 0;  // The immediate data, or the key that was invalidated.
};

}  // namespace dapple
