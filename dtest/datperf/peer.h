#pragma once

#include <memory>
#include <vector>

#include "dtest/common/channel.h"
#include "dtest/common/dat.h"
#include "dtest/datperf/plan.h"

namespace dapple::tool {

enum class Role { client, server };

// Registered memory, from the heap or from dapple_mem_alloc.
struct Arena {
  Arena(const Adapter& adapter, const Setup& setup);

  std::unique_ptr<std::byte, void (*)(std::byte*)> memory;
  Region region;
};

// One side's DAT objects, connected to the other's. One EVD takes every completion of every endpoint.
struct Peer {
  Peer(const Adapter& opened, Role side, const Setup& settings, const Channel& side_channel);

  const Role role;
  const Setup setup;
  const Channel& channel;
  const Adapter& adapter;
  const int receive_depth;
  Arena source;
  Arena sink;
  Evd completions;
  Evd connection_events;
  std::vector<Ep> endpoints;  // The last carries the traffic; the others are idle.
  DAT_RMR_TRIPLET remote_source{};
  DAT_RMR_TRIPLET remote_sink{};

 private:
  void connect();
};

}  // namespace dapple::tool
