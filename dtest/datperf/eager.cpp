#include "dtest/datperf/eager.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstring>

#include "dtest/common/pattern.h"
#include "dtest/datperf/payload.h"

namespace dapple::tool {
namespace {

using Flag = EagerWrites::Flag;
using FlagBytes = std::array<std::byte, sizeof(Flag)>;

// The reader of a stream frees half the ring at a time, with an eager write of a bare flag.
constexpr uint64_t slots_per_credit = EagerWrites::slots / 2;

// No byte is 0, so a flag that has arrived in part differs from a whole one.
constexpr Flag flag_of(uint64_t message) { return static_cast<Flag>(message) | 0x8080'8080; }

}  // namespace

EagerWrites::EagerWrites(const Peer& peer, const Batch& batch, Queues& queues)
    : peer_{peer},
      batch_{batch},
      queues_{queues},
      slot_size_{slot_size(batch.size)},
      window_{std::min<uint64_t>(peer.setup.window, slots)},
      checks_each_{batch.stride != 0},
      expected_(batch.size - sizeof(Flag)) {
  std::memset(peer_.sink.memory.get(), 0, ring_size(batch.size));
  for (uint64_t i = 0; i < slots; ++i) fill_body(body(peer_.source, i), i);
}

// A lap runs from one post to the next, so the clock is read while the message travels.
Latency EagerWrites::time_singly(Laps& laps) {
  laps.start();
  for (uint64_t i = 0; i < batch_.count; ++i) {
    post(i);
    if (i > 0) laps.lap();
    await(i);
  }
  laps.lap();
  return laps.finish(2);
}

void EagerWrites::stream() {
  for (uint64_t i = 0, credits = 0; i < batch_.count;) {
    if (i < slots + credits * slots_per_credit) post(i++);
    queues_.poll();
    if (has_arrived(credits)) clear(credits++);
  }
}

void EagerWrites::serve() {
  for (uint64_t i = 0; i < batch_.count; ++i) {
    await(i);
    if (batch_.echoed()) {
      post(i);
    } else if ((i + 1) % slots_per_credit == 0) {
      post_slot(i / slots_per_credit, sizeof(Flag));
    }
  }
}

void EagerWrites::verify() {
  if (!batch_.reaches(peer_.role)) return;
  for (uint64_t i = batch_.count - std::min(batch_.count, slots); i < batch_.count; ++i) {
    check_body(i);
    if (flag(peer_.sink, i).load() != 0) {
      throw Error{format("wrong data: the flag of %s %" PRIu64 " came back after it was cleared",
                         name_of(batch_.operation), i)};
    }
  }
}

inline void EagerWrites::post(uint64_t i) {
  queues_.await_room(window_);
  if (checks_each_) fill_body(body(peer_.source, i), i);
  post_slot(i, batch_.size);
}

inline void EagerWrites::post_slot(uint64_t i, uint64_t size) {
  queues_.await_room(window_);
  flag(peer_.source, i).store(flag_of(i), std::memory_order_relaxed);
  queues_.write(slot_end(i) - size, size);
}

inline void EagerWrites::await(uint64_t i) {
  queues_.poll();
  for (unsigned looks = 1; !has_arrived(i); ++looks) {
    if (batch_.operation == Operation::eager) {
      queues_.poll();
    } else if (looks % looks_per_poll == 0) {
      queues_.idle();
    }
  }
  if (checks_each_) check_body(i);
  clear(i);
}

inline bool EagerWrites::has_arrived(uint64_t i) const {
  const Flag found = flag(peer_.sink, i).load(std::memory_order_acquire);
  if (found == flag_of(i)) return true;
  if (found != 0) [[unlikely]]
    check_torn(i, found);
  return false;
}

inline void EagerWrites::clear(uint64_t i) {
  flag(peer_.sink, i).store(0, std::memory_order_relaxed);
  queues_.progressed();
}

// An adapter may store a flag a byte at a time, but no byte may be a wrong one.
void EagerWrites::check_torn(uint64_t i, Flag found) const {
  const auto got = std::bit_cast<FlagBytes>(found);
  const auto wanted = std::bit_cast<FlagBytes>(flag_of(i));
  for (size_t place = 0; place < got.size(); ++place) {
    if (got[place] == std::byte{} || got[place] == wanted[place]) continue;
    throw_wrong_byte(batch_, i, expected_.size() + place, got[place], wanted[place]);
  }
}

void EagerWrites::fill_body(std::span<std::byte> bytes, uint64_t i) const {
  fill_pattern(bytes, batch_.seed << 32 | (checks_each_ ? i : i % slots));
}

void EagerWrites::check_body(uint64_t i) {
  fill_body(expected_, i);
  const std::span found = body(peer_.sink, i);
  const auto [wanted, got] = std::mismatch(expected_.begin(), expected_.end(), found.begin());
  if (got != found.end())
    throw_wrong_byte(batch_, i, static_cast<uint64_t>(got - found.begin()), *got, *wanted);
}

std::span<std::byte> EagerWrites::body(const Arena& ring, uint64_t i) const {
  return {ring.memory.get() + slot_end(i) - batch_.size, expected_.size()};
}

inline std::atomic_ref<Flag> EagerWrites::flag(const Arena& ring, uint64_t i) const {
  return std::atomic_ref{*reinterpret_cast<Flag*>(ring.memory.get() + slot_end(i) - sizeof(Flag))};
}

}  // namespace dapple::tool
