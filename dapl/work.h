// One posted operation, and what a transport reports about it.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <span>

namespace dapple {

class Region;
class Window;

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

struct Extent {
  uint64_t address = 0;  // Of the first byte, in this process.
  uint64_t length = 0;
  uint32_t rights = 0;
  bool zero_based = false;  // Triplets hold offsets from `address`.
};

// A window's next binding. A length of zero unbinds.
struct Binding {
  Window* window = nullptr;  // Becomes null, under the request queue's lock, if the RMR is freed meanwhile.
  Region* region = nullptr;
  Extent extent;
  uint32_t key = 0;  // From Window::next_key.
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

// What consumed a receive.
struct Arrival {
  Op op = Op::send;  // send, send_invalidate, write_immediate or datagram
  bool solicited = false;
  uint32_t length = 0;
  uint32_t value = 0;  // The immediate data, or the key that was invalidated.
};

}  // namespace dapple
