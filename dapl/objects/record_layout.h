// The record that each open adapter keeps of itself for datstat: a memory file that holds a Header and then
// entries. A reader finds it among the process's descriptors, so the process need not run, and the kernel
// decides who may look. It holds no key and no payload.
#pragma once

#include <array>
#include <cstdint>

#include "dapl/transport/work.h"

namespace dapple::record {

inline constexpr const char* file_name = "dapple-record";
// Where there is no memfd_create, the file had this path and six more letters until it was opened.
inline constexpr const char* path_start = "/dev/shm/dapple-record-";
inline constexpr uint64_t magic = 0x44524F4345525044;
// Covers everything here, and the values of Op and Detour.
inline constexpr uint32_t version = 1;
inline constexpr uint32_t largest_size = 1U << 30;

// Nanoseconds of CLOCK_MONOTONIC.
using Stamp = int64_t;

// Padded with zeros. A reader must not count on finding one.
template <size_t size>
using Text = std::array<char, size>;

// A value that the data path changes. `value` is the progress thread's last sample of it. A reader whom the
// kernel allows gets the present one from `address` in the process.
template <class T>
struct Live {
  uint64_t address;
  T value;
};

struct Header {
  // Every version begins with these four.
  uint64_t magic;
  uint32_t version;
  int32_t process;  // As it sees itself.
  Text<16> release;

  uint32_t size;  // Up to the end of the last entry.
  uint16_t incomplete;
  uint16_t pins_memory;
  Stamp sampled_at;
  Stamp next_sample;  // Zero if none is due.
  Text<64> name;
  Text<64> device;
  Text<48> address;
};

enum class Kind : uint32_t { endpoint = 1, evd, cno, srq, region, listener, connection_request };
inline constexpr size_t kinds = 8;

// The start of each entry. Its kind and size never change.
struct Entry {
  Kind kind;
  uint32_t size;
  uint64_t handle;  // Zero while the entry is free.
};

struct Traffic {
  uint64_t operations;
  uint64_t bytes;
};

struct Queue {
  Live<uint32_t> finished;
  Live<uint32_t> posted;
  Live<std::array<Traffic, static_cast<size_t>(Op::receive) + 1>> traffic;  // See QueueCounters.
  uint64_t evd;
  uint64_t messages_before;  // Before the present connection: see `messages_in`.
  uint32_t depth;
};

// Of the operations that take a receive, those posted on a request queue or arrived on a receive queue.
inline uint64_t messages_in(const Queue& queue) noexcept {
  const auto count = [&](Op op) { return queue.traffic.value[static_cast<size_t>(op)].operations; };
  return count(Op::send) + count(Op::send_invalidate) + count(Op::write_immediate);
}

// The oldest unfinished request, as a sample first found it.
struct Oldest {
  Stamp since;  // Zero if there is none.
  uint32_t sequence;
  uint32_t length;
  Op op;
  uint8_t awaited;  // Some unfinished request is not suppressed. If all are, they may in fact be done.
};

struct Endpoint : Entry {
  static constexpr Kind own_kind = Kind::endpoint;

  uint32_t state;  // DAT_EP_STATE
  uint32_t active;
  Stamp state_since;
  Stamp quiet_since;
  uint64_t local_qualifier;
  uint64_t remote_qualifier;
  int32_t peer_process;
  uint32_t failures;
  uint64_t srq;
  Queue requests;
  Queue receives;
  Oldest oldest;
  Live<std::array<Traffic, 3>> detours;  // By Detour.
  Text<48> remote_address;
  Text<8> transport;
  Text<80> route;
  Text<128> last_failure;
};

struct Evd : Entry {
  static constexpr Kind own_kind = Kind::evd;

  struct Calls {
    uint64_t dequeued;
    uint64_t empty_dequeues;
    uint64_t waits;
  };
  uint32_t flags;
  uint32_t capacity;
  uint32_t watched;  // Work finishes even if the consumer makes no call.
  uint32_t polled;   // The consumer called between the last two samples.
  Live<uint32_t> events;
  Live<uint64_t> waiter;  // Not zero while a thread waits.
  Live<Calls> calls;
};

struct Cno : Entry {
  static constexpr Kind own_kind = Kind::cno;
  Live<uint32_t> waiters;
};

struct Srq : Entry {
  static constexpr Kind own_kind = Kind::srq;
  uint32_t depth;
  Live<uint32_t> available;
};

struct Region : Entry {
  static constexpr Kind own_kind = Kind::region;
  uint64_t length;
  uint32_t rights;
};

struct Listener : Entry {
  static constexpr Kind own_kind = Kind::listener;
  uint64_t qualifier;
};

struct ConnectionRequest : Entry {
  static constexpr Kind own_kind = Kind::connection_request;
  Stamp since;
  uint64_t qualifier;
  uint64_t remote_qualifier;
  Text<48> remote_address;
};

static_assert(sizeof(Header) == 232 && sizeof(Endpoint) == 864 && sizeof(Evd) == 96, "raise the version");

}  // namespace dapple::record
