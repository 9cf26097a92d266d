#include "dtest/datperf/traffic.h"

#include "dtest/datperf/eager.h"
#include "dtest/datperf/transfers.h"

namespace dapple::tool {
namespace {

template <class Shape>
Timing run(const Peer& peer, const Batch& batch) {
  const bool client = peer.role == Role::client;
  Laps laps{client && batch.measure == Measure::latency ? batch.count : 0};
  Queues queues{peer, batch};
  Shape shape{peer, batch, queues};
  peer.channel.barrier();

  Timing timing;
  queues.open();
  const Stopwatch stopwatch;
  if (!client) {
    shape.serve();
  } else if (batch.measure == Measure::latency) {
    timing.latency = shape.time_singly(laps);
  } else {
    shape.stream();
  }
  queues.close();
  timing.seconds = stopwatch.seconds();

  shape.verify();
  peer.channel.barrier();
  return timing;
}

}  // namespace

Timing run_batch(const Peer& peer, const Batch& batch) {
  return is_eager(batch.operation) ? run<EagerWrites>(peer, batch) : run<Transfers>(peer, batch);
}

}  // namespace dapple::tool
