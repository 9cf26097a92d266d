// The course of one batch, whatever its shape.
#pragma once

#include "dtest/datperf/peer.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {

// Only the client's is meaningful.
struct Timing {
  double seconds = 0;
  Latency latency;
};

// Both sides call it with the same batch. It returns once both have found the data right.
Timing run_batch(const Peer& peer, const Batch& batch);

}  // namespace dapple::tool
