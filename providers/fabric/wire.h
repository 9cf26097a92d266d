// What two dapple-net adapters say to each other, inside libfabric's connection data and messages.
//
// A message is a run of frames, each a header and its inline bytes. The last frame may announce a bulk: the
// next message is then bare payload, which the receiver directs straight to its place.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace dapple::fabric {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

inline constexpr uint16_t wire_version = 1;

// ---- Connecting ----

enum class Verdict : uint8_t { request, accepted, rejected, refused, no_listener };

// Precedes the consumer's private data. Every version keeps the first two fields.
struct Greeting {
  static constexpr uint32_t our_magic = 0x4e4c5044;

  uint32_t magic = our_magic;
  uint16_t version = wire_version;
  Verdict verdict = Verdict::request;
  uint8_t data_length = 0;
  uint64_t qualifier = 0;
};
static_assert(sizeof(Greeting) == 16);

inline constexpr size_t most_connection_data = 256;  // libfabric's limit.
inline constexpr size_t most_greeting_data = most_connection_data - sizeof(Greeting);

struct GreetingMessage {
  // `data` must fit.
  static GreetingMessage make(Verdict verdict, uint64_t qualifier = 0, Bytes data = {}) noexcept;
  // Logs why it is not one that this version understands.
  static std::optional<GreetingMessage> parse(Bytes bytes) noexcept;

  [[nodiscard]] size_t size() const noexcept { return sizeof greeting + greeting.data_length; }
  [[nodiscard]] Bytes private_data() const noexcept { return {data, greeting.data_length}; }

  Greeting greeting;
  std::byte data[most_greeting_data]{};
};
static_assert(sizeof(GreetingMessage) == most_connection_data);

// The TCP port on which a qualifier is served. Several qualifiers may share one.
uint16_t port_for(uint64_t qualifier) noexcept;

// ---- Transfers ----

enum class Kind : uint8_t {
  // From the target of requests.
  acknowledgement,
  not_ready,  // Request `sequence` found no receive. It and all after it were dropped.
  ready,      // Send them again.
  failure,    // The oldest unacknowledged request failed; `value` is a Fault.
  answer,     // Part of what read or atomic `sequence` returns.
  // Requests.
  send,
  send_invalidate,
  write,
  write_immediate,
  read,
  fetch_add,
  compare_swap,
};

enum class Fault : uint32_t { access, responder };

enum FrameFlags : uint8_t {
  prompt = 0x01,  // Somebody waits for the acknowledgement.
  solicited = 0x02,
};

// Of a transfer of `length` bytes, the bulk holds those from `offset` and the inline bytes those after it.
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
  [[nodiscard]] uint32_t inline_offset() const noexcept { return offset + bulk_length; }
  [[nodiscard]] uint32_t end_offset() const noexcept { return inline_offset() + inline_length; }
  [[nodiscard]] bool is_last() const noexcept { return !has_payload() || end_offset() == length; }
};
static_assert(sizeof(Frame) == 40);

// The inline bytes of an atomic request.
struct Operands {
  uint64_t value;
  uint64_t compare;
};

// Copying this much costs less than the second system call of a bulk.
inline constexpr uint32_t most_inline = 32 * 1024;
inline constexpr uint32_t most_message = sizeof(Frame) + most_inline;
inline constexpr uint32_t most_bulk = 1024 * 1024;
// Reads and atomics that await their answers.
inline constexpr uint32_t most_unanswered = 64;

// The frame at the start of `rest`, which runs to the end of its message, if it is well formed.
std::optional<Frame> parse_frame(Bytes rest) noexcept;

}  // namespace dapple::fabric
