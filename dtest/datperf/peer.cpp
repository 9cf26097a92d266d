#include "dtest/datperf/peer.h"

#include <dapple/mem.h>

#include <algorithm>
#include <cstdlib>

#include "dtest/common/both_sides.h"

namespace dapple::tool {
namespace {

// Enough that a full window of sends finds receives even when reposting lags.
constexpr int receives_per_window = 4;
constexpr int spare_events = 8;

struct Introduction {
  sockaddr_in6 address;
  uint32_t reserved;
  DAT_CONN_QUAL qualifier;
  DAT_RMR_TRIPLET source;
  DAT_RMR_TRIPLET sink;
};

decltype(Arena::memory) allocate(const Setup& setup) {
  void* memory = nullptr;
  if (setup.mapped != 0) {
    check(dapple_mem_alloc(setup.buffer_size, &memory), "dapple_mem_alloc");
    return {static_cast<std::byte*>(memory), [](std::byte* bytes) { dapple_mem_free(bytes); }};
  }
  const int error = posix_memalign(&memory, static_cast<size_t>(getpagesize()), setup.buffer_size);
  if (error != 0) throw_errno("cannot allocate the buffers", error);
  return {static_cast<std::byte*>(memory), [](std::byte* bytes) { std::free(bytes); }};
}

}  // namespace

Arena::Arena(const Adapter& adapter, const Setup& setup)
    : memory{allocate(setup)}, region{adapter, {memory.get(), setup.buffer_size}} {}

Peer::Peer(const Adapter& opened, Role side, const Setup& settings, const Channel& side_channel)
    : role{side},
      setup{settings},
      channel{side_channel},
      adapter{opened},
      receive_depth{
          std::min(static_cast<int>(setup.window) * receives_per_window, adapter.attributes.max_dto_per_ep)},
      source{adapter, setup},
      sink{adapter, setup},
      completions{adapter.create_evd(
          receive_depth + static_cast<int>(setup.window + setup.idle) + spare_events, DAT_EVD_DTO_FLAG)},
      connection_events{
          adapter.create_evd(static_cast<int>(setup.idle) + spare_events, DAT_EVD_CONNECTION_FLAG)} {
  raise_descriptor_limit();
  const DAT_EP_ATTR wanted = adapter.ep_attributes(receive_depth, static_cast<int>(setup.window));
  while (endpoints.size() <= setup.idle) {
    endpoints.push_back(
        adapter.create_ep(completions.get(), completions.get(), connection_events.get(), &wanted));
  }
  connect();
  // A real client keeps a receive posted on a connection that has nothing to say.
  for (size_t i = 0; i < setup.idle; ++i) {
    DAT_LMR_TRIPLET segment = sink.region.local(0, 1);
    check(
        dat_ep_post_recv(endpoints[i].get(), 1, &segment, cookie(~uint64_t{0}), DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");
  }
}

void Peer::connect() {
  Introduction mine{adapter.address(), 0, 0, source.region.remote(0, 0), sink.region.remote(0, 0)};
  const Evd requests = adapter.create_evd(spare_events, DAT_EVD_CR_FLAG);
  const Psp listener = role == Role::server ? adapter.listen_anywhere(mine.qualifier, requests.get()) : Psp{};
  const Introduction theirs = channel.exchange(mine);
  remote_source = theirs.source;
  remote_sink = theirs.sink;

  for (const Ep& ep : endpoints) {
    if (role == Role::server) {
      accept_next(requests.get(), ep.get());
    } else {
      start_connect(ep.get(), &theirs.address, theirs.qualifier);
    }
    const DAT_EVENT_NUMBER outcome = next_event(connection_events.get()).event_number;
    if (outcome != DAT_CONNECTION_EVENT_ESTABLISHED) {
      throw Error{format("cannot connect to %s: %s; both sides need an adapter that reaches the other",
                         address_text(&theirs.address).c_str(), name_of(outcome).c_str())};
    }
  }
  channel.barrier();
}

}  // namespace dapple::tool
