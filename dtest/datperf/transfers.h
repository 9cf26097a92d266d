// Sends, writes and reads between plain buffers.
#pragma once

#include "dtest/datperf/queues.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {

// traffic.cpp calls the members in this order.
class Transfers {
 public:
  // Fills the source and clears the sink.
  Transfers(const Peer& peer, const Batch& batch, Queues& queues);

  Latency time_singly(Laps& laps);
  void stream();
  void serve();
  void verify() const;

 private:
  Latency ping(Laps& laps);
  Latency read_singly(Laps& laps);
  void post(uint64_t i);
  void prepare_next(uint64_t i);
  void await(uint64_t i);
  [[nodiscard]] std::byte& last_byte(const Arena& arena, uint64_t i) const;
  void check_stamp(uint64_t i, std::byte expected) const;

  const Peer& peer_;
  const Batch batch_;
  Queues& queues_;
};

}  // namespace dapple::tool
