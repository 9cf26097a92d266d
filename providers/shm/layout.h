// Everything that two processes share. All zeroes is the initial state. A peer can write any of it, except
// the key table, so a value read from here is copied once and checked before it is used.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/cpu.h"
#include "base/memory.h"
#include "dapl/transport/attendance.h"
#include "dapl/transport/work.h"

namespace dapple::shm {

// Covers this file and handshake.h.
inline constexpr uint16_t protocol_version = 3;

// Processors fetch lines in pairs, so words with different writers are kept two lines apart.
inline constexpr size_t line_pair = 2 * cache_line;
inline constexpr size_t largest_page = 65536;

// ---- One segment for each open adapter ----

inline constexpr uint32_t key_index_bits = 18;
inline constexpr uint32_t key_count = 1U << key_index_bits;
inline constexpr uint32_t board_count = 16384;

// Kept with an entry's rights, as `seen_readable` and `seen_writable` are: it is not a binding.
inline constexpr uint32_t of_region = 0x400;

// The Terms of a region or an open binding. The key is zero while the other fields change, and a free entry
// has no rights.
struct alignas(cache_line) KeyEntry {
  std::atomic<uint32_t> key;
  std::atomic<uint32_t> rights;
  std::atomic<uint32_t> zone;
  std::atomic<uint32_t> only_link;  // Or zero.
  std::atomic<uint64_t> shift;
  std::atomic<uint64_t> address;
  std::atomic<uint64_t> length;
  std::atomic<uint64_t> allocation;  // Names the dapple_mem_alloc block that holds it, or is zero.
  std::atomic<uint64_t> allocation_start;
  std::atomic<uint32_t> is_held;   // By a grant, which may not be open yet. Only the owner reads it.
  std::atomic<uint32_t> openings;  // Tells grants apart when a device gives out the same key again.
};

inline constexpr uint32_t mark_count = 64 * 64;

// One for each EVD. A link marks itself here, so that polling need not look at idle links.
struct alignas(1024) Board {
  alignas(line_pair) std::atomic<Attendance> attendance;
  std::atomic<uint32_t> futex;
  alignas(line_pair) std::atomic<uint64_t> marked_words;
  alignas(line_pair) std::array<std::atomic<uint64_t>, mark_count / 64> marks;
};

struct AdapterSegment {
  // Peers map this part read-only.
  pthread_mutex_t life;  // Robust, and held by the progress thread: it shows when the process id goes stale.
  uint64_t id;
  std::atomic<uint32_t> last_place;  // That any key has taken. Looking further would make pages resident.
  alignas(line_pair) std::atomic<uint32_t> revocations;
  alignas(4096) std::array<KeyEntry, key_count> keys;
  std::array<std::byte, largest_page - 4096> padding;

  std::array<Board, board_count> boards;
};

// ---- One segment for each connection ----

inline constexpr uint32_t slot_count = 128;
inline constexpr uint32_t descriptor_count = 128;
inline constexpr uint32_t bulk_size = 256 * 1024;
inline constexpr uint32_t wide_bulk_size = 2 * 1024 * 1024;  // See wide_ring.h.
inline constexpr uint32_t small_send_size = 112;
inline constexpr uint32_t small_write_size = 108;

enum class Kind : uint8_t {
  // These may finish a receive, so they take a turn: see turns.h.
  small_send = 1,
  fragment,
  placement,
  // The initiator could do these itself, so they have a ticket: see tickets.h.
  small_write,
  rdma_fragment,  // Of a plain write or read.
  share,
  // No content. Consuming it shows that the target is running.
  ping,
};

constexpr bool takes_turn(Kind kind) noexcept { return kind <= Kind::placement; }
constexpr bool is_in_bulk(Kind kind) noexcept {
  return kind == Kind::fragment || kind == Kind::rdma_fragment;
}
constexpr bool has_ticket(Kind kind) noexcept { return kind >= Kind::small_write && kind <= Kind::share; }

enum SlotFlags : uint8_t {
  solicited_flag = 1,
  ends_work_flag = 2,  // The initiator has work that finishes when this slot has been consumed.
};

constexpr uint8_t slot_flags(bool solicited, bool ends_work = false) noexcept {
  return static_cast<uint8_t>((solicited ? solicited_flag : 0) | (ends_work ? ends_work_flag : 0));
}

struct Header {
  uint8_t serial;  // The slot's number, plus one.
  Kind kind;
  uint8_t flags;
  uint8_t length;  // Of a payload in the slot itself.
  // The slot's turn. If it takes none, how many slots of the opposite direction have been consumed.
  uint32_t tag;
};

struct SmallWrite {
  uint64_t address;
  uint32_t key;
  std::array<std::byte, small_write_size> payload;
};

// Part of any operation that the target carries out. Data passes through the bulk ring, in either direction.
struct Fragment {
  uint64_t remote_address;
  uint64_t value;  // An atomic's operand, or the immediate data.
  uint64_t compare;
  uint32_t key;
  uint32_t total;
  uint32_t offset;
  uint32_t length;
  uint32_t bulk_offset;
  Op op;
  uint8_t unreachable;  // The initiator's own copy hit a page that cannot be accessed.
  uint8_t in_steps;     // How the initiator has found it best to copy.
  uint8_t in_wide_ring;
};

// A send that goes straight to its buffer, or the notice of an RDMA write with immediate data.
struct Placement {
  enum State : uint32_t { copying, landed, abandoned };

  std::atomic<uint32_t> state;
  uint32_t length;
  uint32_t is_write;
  uint32_t immediate;
};

// Asks the target to copy the bytes [from, to) of a long send, write or read directly, while the initiator
// copies others. The target may decline.
struct Share {
  uint64_t initiator_address;
  uint64_t target_address;  // A send goes to the oldest receive instead.
  uint32_t initiator_key;
  uint32_t target_key;
  uint32_t from;
  uint32_t to;
  Op op;
  uint8_t copied;  // The target's answer.
};

struct Body {
  // For the opposite direction, which saves reading it from there. A side with a shared receive queue has no
  // credit to give, and sends how many slots it has consumed.
  std::atomic<uint64_t> credit;
  union {
    std::array<std::byte, small_send_size> payload;
    Fragment fragment;
    Placement placement;
    Share share;
  };
};

// A message and its completion. A send of up to 48 bytes, or a write of up to 44, touches only the first
// line.
struct alignas(line_pair) Slot {
  std::atomic<uint64_t> header;
  union {
    Body body;
    SmallWrite write;
  };
};

inline const std::byte* second_line(const Slot& slot) noexcept {
  return reinterpret_cast<const std::byte*>(&slot) + cache_line;
}

// Whether the payload of such a slot reaches its second line.
constexpr bool spills(Kind kind, uint32_t length) noexcept {
  return !is_in_bulk(kind) &&
         length > (kind == Kind::small_write ? small_write_size : small_send_size) - cache_line;
}

struct Credit {
  uint32_t receives;  // Published since the connection began.
  uint32_t shortest;  // None of the unused ones is shorter, or was invalid when it was published.
};

// Built in a register: going through memory would stall behind the stores that are still under way.
inline uint64_t to_word(Header header) noexcept {
  return header.serial | uint64_t{static_cast<uint8_t>(header.kind)} << 8 | uint64_t{header.flags} << 16 |
         uint64_t{header.length} << 24 | uint64_t{header.tag} << 32;
}
inline uint64_t to_word(Credit credit) noexcept { return credit.receives | uint64_t{credit.shortest} << 32; }

// A posted receive. With key zero only the receiver can fill it.
struct Descriptor {
  std::atomic<uint64_t> address;
  std::atomic<uint32_t> length;
  std::atomic<uint32_t> key;
};

// How one half of a link wants to be rung. See Half and Bell.
enum BellFlags : uint32_t {
  awaited = 1,    // It is waiting for the peer.
  hot = 2,        // Every poll looks at it, so it need not be marked.
  streaming = 4,  // Alone: nothing is needed, not even a fence. Revoked with a remote fence.
  closed = 8,
  patient = 16,  // It waits only for completions, which can keep until its consumer looks.
};

// One process's access to the other's memory. See revocation.h.
struct alignas(line_pair) Access {
  std::atomic<uint64_t> holder;  // A serial number and a thread id, or zero.
  // Two iovecs: the body and the tail. The owner withdraws the access by zeroing the first word.
  std::array<std::atomic<uint64_t>, 4> remote;
};

// One direction.
struct Channel {
  // Written by the target.
  alignas(line_pair) std::atomic<uint64_t> credit;
  alignas(line_pair) std::atomic<uint32_t> consumed;
  std::atomic<uint32_t> fault;    // The Fault of the slot after those consumed.
  std::atomic<uint32_t> rescues;  // Slots with a ticket that no poll came for.
  alignas(line_pair) std::atomic<uint32_t> target_bell_flags;
  Access share_access;

  // Written by both, but seldom by the initiator.
  alignas(line_pair) std::atomic<uint32_t> ticket;

  // Written by the initiator.
  alignas(line_pair) std::atomic<uint32_t> initiator_bell_flags;
  Access access;
  alignas(line_pair) std::atomic<uint32_t> target_rung;  // A doorbell is on its way to the target's process.
};

// By the initiator's role: 0 for the side that connected. Pages are touched only when they are used.
struct ConnectionSegment {
  std::array<Channel, 2> channels;
  alignas(4096) std::array<std::array<Descriptor, descriptor_count>, 2> descriptors;
  alignas(4096) std::array<std::array<Slot, slot_count>, 2> slots;
  alignas(4096) std::array<std::array<std::byte, bulk_size>, 2> bulk;
};

// One direction's share of it.
struct Lane {
  Lane(ConnectionSegment& segment, size_t initiator) noexcept
      : channel{segment.channels[initiator]},
        descriptors{segment.descriptors[initiator].data()},
        slots{segment.slots[initiator].data()},
        bulk{segment.bulk[initiator].data()} {}

  [[nodiscard]] Slot& slot(uint32_t number) const noexcept { return slots[number % slot_count]; }
  [[nodiscard]] Descriptor& descriptor(uint32_t number) const noexcept {
    return descriptors[number % descriptor_count];
  }

  Channel& channel;
  Descriptor* descriptors;
  Slot* slots;
  std::byte* bulk;
};

static_assert(sizeof(KeyEntry) == cache_line && sizeof(Slot) == line_pair && sizeof(Board) == 1024);
static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == 8 && sizeof(Credit) == 8 && sizeof(Descriptor) == 16);
static_assert(sizeof(ConnectionSegment::channels) <= 4096);
static_assert(offsetof(AdapterSegment, boards) % largest_page == 0);

}  // namespace dapple::shm
