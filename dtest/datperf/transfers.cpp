#include "dtest/datperf/transfers.h"

#include <atomic>
#include <cstring>

#include "dtest/datperf/payload.h"

namespace dapple::tool {

Transfers::Transfers(const Peer& peer, const Batch& batch, Queues& queues)
    : peer_{peer}, batch_{batch}, queues_{queues} {
  fill_payload(peer_.source.memory.get(), batch_, 0);
  std::memset(peer_.sink.memory.get(), 0, batch_.extent());
}

Latency Transfers::time_singly(Laps& laps) { return batch_.echoed() ? ping(laps) : read_singly(laps); }

// A lap runs from one post to the next, so the clock is read while the message travels.
Latency Transfers::ping(Laps& laps) {
  laps.start();
  for (uint64_t i = 0; i < batch_.count; ++i) {
    post(i);
    if (i > 0) laps.lap();
    prepare_next(i);
    await(i);
  }
  laps.lap();
  return laps.finish(2);
}

Latency Transfers::read_singly(Laps& laps) {
  laps.start();
  for (uint64_t i = 0; i < batch_.count; ++i) {
    last_byte(peer_.sink, i) = {};
    post(i);
    queues_.await_requests();
    check_stamp(i, stamp(batch_.stride == 0 ? 0 : i));
    laps.lap();
  }
  return laps.finish(1);
}

void Transfers::stream() {
  const uint64_t window = peer_.setup.window;
  for (uint64_t i = 0; i < batch_.count; ++i) {
    queues_.await_room(window);
    post(i);
  }
}

// The target of anything that is not echoed goes on to Queues::close, and takes completions there.
void Transfers::serve() {
  if (!batch_.echoed()) return;
  for (uint64_t i = 0; i < batch_.count; ++i) {
    await(i);
    post(i);
    prepare_next(i);
  }
}

void Transfers::verify() const {
  if (!batch_.reaches(peer_.role)) return;
  queues_.sort_arrivals();
  verify_payload(peer_.sink.memory.get(), batch_,
                 batch_.echoed() && batch_.stride == 0 ? batch_.count - 1 : 0);
}

inline void Transfers::post(uint64_t i) {
  const uint64_t offset = i * batch_.stride;
  if (batch_.operation == Operation::send) {
    queues_.send(peer_.source.region.local(offset, batch_.size));
  } else if (batch_.operation == Operation::write) {
    queues_.write(offset, batch_.size);
  } else {
    queues_.read(offset, batch_.size);
  }
}

// What can be done while message `i` travels.
inline void Transfers::prepare_next(uint64_t i) {
  queues_.replenish();
  queues_.await_requests();
  if (i + 1 < batch_.count) last_byte(peer_.source, i + 1) = stamp(i + 1);
}

inline void Transfers::await(uint64_t i) {
  if (batch_.operation == Operation::send) {
    queues_.await_message(i);
    check_stamp(i, stamp(i));
    return;
  }
  const std::atomic_ref flag{last_byte(peer_.sink, i)};
  for (;; queues_.poll()) {
    for (int look = 0; look < looks_per_poll; ++look) {
      if (flag.load(std::memory_order_acquire) == stamp(i)) return queues_.progressed();
    }
  }
}

inline std::byte& Transfers::last_byte(const Arena& arena, uint64_t i) const {
  return arena.memory.get()[i * batch_.stride + batch_.size - 1];
}

inline void Transfers::check_stamp(uint64_t i, std::byte expected) const {
  const std::byte found = last_byte(peer_.sink, i);
  if (found != expected) [[unlikely]]
    throw_wrong_byte(batch_, i, batch_.size - 1, found, expected);
}

}  // namespace dapple::tool
