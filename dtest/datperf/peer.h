#pragma once

#include <memory>
#include <vector>

#include "dtest/common/channel.h"
#include "dtest/common/dat.h"
#include "dtest/datperf/plan.h"

namespace dapple::tool {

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
  Cno cno;  // Null unless the setup asks for it, as is the shared queue.
  Evd completions;
  Evd connection_events;
  Srq shared_queue;
  std::vector<Ep> endpoints;  // The idle ones, then the busy.
  DAT_RMR_TRIPLET remote_source{};
  DAT_RMR_TRIPLET remote_sink{};

 private:
  [[nodiscard]] Ep create_endpoint() const;
  void connect();
};

}  // namespace dapple::tool
