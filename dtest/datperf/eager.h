// Eager writes, as MPI libraries make them. Each side's source and sink is a ring of slots. A write ends
// where its slot ends, with a flag that the reader watches and clears.
#pragma once

#include <atomic>
#include <span>

#include "dtest/datperf/queues.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {

// traffic.cpp calls the members in this order.
class EagerWrites {
 public:
  using Flag = uint32_t;
  static constexpr uint64_t slots = 32;
  static constexpr uint64_t smallest = sizeof(Flag);
  static constexpr uint64_t largest = 16 << 20;

  static constexpr bool allows(uint64_t size) { return size >= smallest && size <= largest; }

  // Whole pages and 8 bytes, as in MVAPICH2, so that writes straddle lines and pages in every way.
  static constexpr uint64_t slot_size(uint64_t size) { return (size + 4095) / 4096 * 4096 + 8; }
  static constexpr uint64_t ring_size(uint64_t size) { return slots * slot_size(size); }

  // Fills the source and clears the sink.
  EagerWrites(const Peer& peer, const Batch& batch, Queues& queues);

  Latency time_singly(Laps& laps);
  void stream();
  void serve();
  void verify();

 private:
  void post(uint64_t i);
  void post_slot(uint64_t i, uint64_t size);
  void await(uint64_t i);
  [[nodiscard]] bool has_arrived(uint64_t i) const;
  void clear(uint64_t i);
  void check_torn(uint64_t i, Flag found) const;
  void fill_body(std::span<std::byte> bytes, uint64_t i) const;
  void check_body(uint64_t i);
  [[nodiscard]] uint64_t slot_end(uint64_t i) const { return (i % slots + 1) * slot_size_; }
  [[nodiscard]] std::span<std::byte> body(const Arena& ring, uint64_t i) const;
  [[nodiscard]] std::atomic_ref<Flag> flag(const Arena& ring, uint64_t i) const;

  const Peer& peer_;
  const Batch batch_;
  Queues& queues_;
  const uint64_t slot_size_;
  const uint64_t window_;
  // Every message has a body of its own, which is compared as soon as its flag shows.
  const bool checks_each_;
  std::vector<std::byte> expected_;
};

}  // namespace dapple::tool
