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

// A shared queue also holds the markers of every endpoint.
int receive_depth_for(const Adapter& adapter, const Setup& setup) {
  const int depth =
      std::min(static_cast<int>(setup.window) * receives_per_window, adapter.attributes.max_dto_per_ep);
  return setup.shared_queue != 0 ? depth + static_cast<int>(setup.busy) : depth;
}

// The most completions that can be waiting at once.
int completion_count(const Adapter& adapter, const Setup& setup, int receive_depth) {
  const int receives = receive_depth * static_cast<int>(setup.shared_queue != 0 ? 1 : setup.busy);
  const int count =
      receives + static_cast<int>(std::max(setup.window, setup.busy) + setup.idle) + spare_events;
  if (count > adapter.attributes.max_evd_qlen) {
    throw Error{format(
        "the EVD would need %d entries and the adapter allows %d; use a smaller window or fewer endpoints",
        count, adapter.attributes.max_evd_qlen)};
  }
  return count;
}

Cno create_cno(const Adapter& adapter) {
  Cno cno;
  check(dat_cno_create(adapter.ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, cno.out()), "dat_cno_create");
  return cno;
}

Srq create_shared_queue(const Adapter& adapter, int depth) {
  if (adapter.provider.srq_supported != DAT_TRUE) throw Error{"the adapter has no shared receive queues"};
  DAT_SRQ_ATTR wanted{.max_recv_dtos = depth, .max_recv_iov = 1, .low_watermark = DAT_SRQ_LW_DEFAULT};
  Srq srq;
  check(dat_srq_create(adapter.ia.get(), adapter.pz.get(), &wanted, srq.out()), "dat_srq_create");
  return srq;
}

}  // namespace

Arena::Arena(const Adapter& adapter, const Setup& setup)
    : memory{allocate(setup)}, region{adapter, {memory.get(), setup.buffer_size}} {}

Peer::Peer(const Adapter& opened, Role side, const Setup& settings, const Channel& side_channel)
    : role{side},
      setup{settings},
      channel{side_channel},
      adapter{opened},
      receive_depth{receive_depth_for(adapter, setup)},
      source{adapter, setup},
      sink{adapter, setup},
      cno{setup.completions == Completions::cno ? create_cno(adapter) : Cno{}},
      completions{
          adapter.create_evd(completion_count(adapter, setup, receive_depth), DAT_EVD_DTO_FLAG, cno.get())},
      connection_events{adapter.create_evd(static_cast<int>(setup.idle + setup.busy) + spare_events,
                                           DAT_EVD_CONNECTION_FLAG)},
      shared_queue{setup.shared_queue != 0 ? create_shared_queue(adapter, receive_depth) : Srq{}} {
  raise_descriptor_limit();
  while (endpoints.size() < setup.idle + setup.busy) endpoints.push_back(create_endpoint());
  connect();
  if (shared_queue) return;
  // A real client keeps a receive posted on a connection that has nothing to say.
  for (size_t i = 0; i < setup.idle; ++i) {
    DAT_LMR_TRIPLET segment = sink.region.local(0, 1);
    check(
        dat_ep_post_recv(endpoints[i].get(), 1, &segment, cookie(~uint64_t{0}), DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");
  }
}

Ep Peer::create_endpoint() const {
  DAT_EP_ATTR wanted = adapter.ep_attributes(receive_depth, static_cast<int>(setup.window));
  DAT_EVD_HANDLE evd = completions.get();
  if (!shared_queue) return adapter.create_ep(evd, evd, connection_events.get(), &wanted);
  Ep ep;
  check(dat_ep_create_with_srq(adapter.ia.get(), adapter.pz.get(), evd, evd, connection_events.get(),
                               shared_queue.get(), &wanted, ep.out()),
        "dat_ep_create_with_srq");
  return ep;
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
      throw Error{format("cannot connect to %s: %s; both sides need an adapter that reaches the other%s",
                         address_text(&theirs.address).c_str(), name_of(outcome).c_str(),
                         advice_on(outcome))};
    }
  }
  channel.barrier();
}

}  // namespace dapple::tool
