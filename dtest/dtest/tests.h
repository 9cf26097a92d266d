// What dtest runs on a connected session. Each prints its results and throws if anything is wrong.
#pragma once

#include <cstdint>
#include <string>

#include "dtest/dtest/session.h"

namespace dapple::tool::dtest {

// A stream of writes; then, unless only writes are wanted, reads and a message ping-pong.
void run_transfers(Session& session);

// Each side answers the other's RDMA write, which it finds by watching the last byte.
void run_write_ping_pong(Session& session);

// The result line of either ping-pong.
inline void say_ping_pong(const char* kind, uint32_t rounds, uint32_t size, double microseconds) {
  const double latency = microseconds / rounds / 2;
  say(format(": %s PingPong: (%u x %u) Total %6.2f us: latency %3.2f us, BW %4.2f MB/s", kind, rounds, size,
             microseconds, latency, size / latency));
}

}  // namespace dapple::tool::dtest
