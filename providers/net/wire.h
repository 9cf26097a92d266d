// What two adapters say to each other once they are connected.
//
// Each direction is a run of frames: a header, then either its inline bytes or a bulk. Inline bytes are
// copied at both ends. A bulk is bare payload, which moves between the carrier and the consumer's memory. It
// never ends a transfer, so the receiver stores the last bytes itself, and a sender can still disown it.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace dapple::net {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

// Covers the greeting, these frames and what each carrier adds to them.
inline constexpr uint16_t wire_version = 2;

// Copying this much costs less than a bulk's second system call. It holds Open MPI's longest eager message.
inline constexpr uint32_t most_inline = 8 * 1024;
// Frames that travel together. With a carrier's own header they fit the 16 KiB that providers send eagerly.
inline constexpr uint32_t most_batch = 16 * 1024 - 128;
inline constexpr uint32_t most_bulk = 1024 * 1024;
inline constexpr uint32_t most_transfer = 1U << 31;
// Reads and atomics that await their answers.
inline constexpr uint32_t most_unanswered = 64;

enum class Kind : uint8_t {
  // From the target of requests.
  acknowledgement,
  early_acknowledgement,  // Of connection `key` between the same adapters, up to `sequence`. See Neighbour.
  not_ready,              // Request `sequence` found no receive. It and all after it were dropped.
  ready,                  // Send them again.
  failure,                // The oldest unacknowledged request failed; `value` is a Fault.
  answer,                 // Part of what read or atomic `sequence` returns.
  // Requests.
  send,
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
};

enum FrameFlags : uint8_t {
  prompt = 0x01,  // Somebody waits for the acknowledgement.
  solicited = 0x02,
  goodbye = 0x04,  // The last frame of a side that disconnects. Only the log depends on it.
};

// Of a transfer of `length` bytes, the inline bytes or the bulk are those from `offset`.
struct Frame {
  Kind kind = Kind::acknowledgement;
  uint8_t flags = 0;
  uint16_t inline_length = 0;
  uint32_t acknowledged = 0;  // The other side's requests before this one have succeeded.
  uint32_t sequence = 0;      // Counts each side's requests from zero.
  uint32_t length = 0;
  uint32_t offset = 0;
  uint32_t bulk_length = 0;
  uint32_t key = 0;
  uint32_t value = 0;
  uint64_t address = 0;

  [[nodiscard]] bool is_request() const noexcept { return kind >= Kind::send; }
  [[nodiscard]] bool is_atomic() const noexcept { return kind >= Kind::fetch_add; }
  [[nodiscard]] bool has_payload() const noexcept { return kind >= Kind::answer && kind < Kind::read; }
  [[nodiscard]] uint32_t end_offset() const noexcept { return offset + bulk_length + inline_length; }
  [[nodiscard]] bool is_last() const noexcept { return bulk_length == 0; }
  // Whether its fields agree with each other.
  [[nodiscard]] bool is_sound() const noexcept;
};
static_assert(sizeof(Frame) == 40);

// The inline bytes of an atomic request.
struct Operands {
  uint64_t value;
  uint64_t compare;
};

inline bool Frame::is_sound() const noexcept {
  if (kind > Kind::compare_swap) return false;
  if (!has_payload()) {
    return offset == 0 && bulk_length == 0 && inline_length == (is_atomic() ? sizeof(Operands) : 0);
  }
  if (is_last()) return inline_length <= most_inline && uint64_t{offset} + inline_length == length;
  return inline_length == 0 && bulk_length <= most_bulk && uint64_t{offset} + bulk_length < length;
}

}  // namespace dapple::net
