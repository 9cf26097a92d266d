// Both sides run each case. Every receive is posted before its send, which iWARP would not repeat.
#include <dat2/dat_ib_extensions.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "dtest/common/both_sides.h"
#include "dtest/common/pattern.h"
#include "dtest/datinfo/qualify_trial.h"

namespace dapple::datinfo {
namespace {

using namespace tool;

constexpr size_t page = 4096;
constexpr std::array<size_t, 7> sizes{1, 8, 64, 65, page, 65537, 256 << 10};
constexpr unsigned suppressed = DAT_COMPLETION_SUPPRESS_FLAG;
constexpr auto extension_event = static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT);

std::array<DAT_LMR_TRIPLET, 1> one(const DAT_LMR_TRIPLET& segment) { return {segment}; }

std::vector<std::byte> pattern_of(size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

void expect_pattern(const char* what, std::span<const std::byte> got, uint64_t seed) {
  compare(format("%s of %zu bytes", what, got.size()), got, pattern_of(got.size(), seed));
}

void expect_clear(const char* what, std::span<const std::byte> got) {
  compare(what, got, std::vector<std::byte>(got.size()));
}

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT& event) {
  DAT_IB_EXTENSION_EVENT_DATA data{};
  std::memcpy(&data, event.event_extension_data, sizeof data);
  return data;
}

// Equal pieces of the buffer's start.
std::vector<DAT_LMR_TRIPLET> pieces_of(const Buffer& buffer, size_t count, size_t each) {
  std::vector<DAT_LMR_TRIPLET> pieces;
  pieces.reserve(count);
  for (size_t index = 0; index < count; ++index) pieces.push_back(buffer.local(index * each, each));
  return pieces;
}

// A message from the leader.
void pass(const Trial& trial, Trial::Segments segments, size_t length) {
  if (!trial.leads) trial.receive(segments);
  trial.meet();
  if (!trial.leads) return static_cast<void>(trial.received(length));
  trial.send(segments);
  trial.finished();
}

// A write that the other side must refuse, which ends the connection.
void expect_refusal(const Trial& trial, const Buffer& buffer, const DAT_RMR_TRIPLET& target) {
  trial.leads ? fill_pattern(buffer.bytes(), 9) : fill_solid(buffer.bytes(), 0);
  trial.meet();
  if (trial.leads) trial.write(one(buffer.local()), target);
  trial.expect_end();
  if (!trial.leads) expect_clear("memory that the key does not open", buffer.bytes());
}

DAT_RMR_TRIPLET bind(const Trial& trial, const Rmr& rmr, const Region& region, DAT_MEM_PRIV_FLAGS rights) {
  const DAT_LMR_TRIPLET range = region.local(0, region.bytes.size());
  DAT_RMR_TRIPLET window = region.remote(0, region.bytes.size());
  check(dat_rmr_bind(rmr.get(), region.lmr.get(), &range, rights, DAT_VA_TYPE_VA, trial.ep.get(), cookie(0),
                     DAT_COMPLETION_DEFAULT_FLAG, &window.rmr_context),
        "dat_rmr_bind");
  trial.finished(DAT_RMR_BIND_COMPLETION_EVENT);
  return window;
}

// ---- Moving data ----

void sends(Trial& trial) {
  const Buffer buffer{trial.adapter, sizes.back()};
  trial.connect();
  for (const size_t size : sizes) {
    if (trial.leads) fill_pattern(buffer.bytes(0, size), size);
    pass(trial, one(buffer.local(0, size)), size);
    expect_pattern("a send", buffer.bytes(0, size), size);
  }
}

void writes_and_reads(Trial& trial) {
  const Buffer buffer{trial.adapter, sizes.back()};
  trial.connect();
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  for (const size_t size : sizes) {
    if (trial.leads) {
      fill_pattern(buffer.bytes(0, size), size);
      trial.write(one(buffer.local(0, size)), remote);
      trial.finished();
      fill_solid(buffer.bytes(), 0);
      trial.read(one(buffer.local(0, size)), remote);
      trial.finished();
    }
    trial.settle();
    expect_pattern(trial.leads ? "a read" : "a write", buffer.bytes(0, size), size);
    trial.meet();
  }
}

void most_segments(Trial& trial) {
  const DAT_IA_ATTR& limits = trial.adapter.attributes;
  const DAT_COUNT most =
      std::min(limits.max_iov_segments_per_dto, trial.swap(limits.max_iov_segments_per_dto));
  trial.attributes.max_recv_iov = trial.attributes.max_request_iov = limits.max_iov_segments_per_dto;
  trial.attributes.max_rdma_read_iov = limits.max_iov_segments_per_rdma_read;
  const Buffer buffer{trial.adapter, static_cast<size_t>(std::max(most, 1)) * 100};
  trial.connect();
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  for (const size_t each : {size_t{2}, size_t{100}}) {  // The first is inline.
    std::vector pieces = pieces_of(buffer, static_cast<size_t>(std::max(most, 1)), each);
    const size_t size = pieces.size() * each;
    if (trial.leads) fill_pattern(buffer.bytes(0, size), each);
    pass(trial, pieces, size);
    expect_pattern("a send", buffer.bytes(0, size), each);
    trial.meet();
    if (trial.leads) {
      pieces.resize(std::min(pieces.size(), static_cast<size_t>(limits.max_iov_segments_per_rdma_read)));
      fill_solid(buffer.bytes(), 0);
      trial.read(pieces, remote);
      trial.read(pieces, remote);
      trial.finished();
      compare("a read", pattern_of(size, each), buffer.bytes(0, pieces.size() * each));
      trial.finished();
    }
    trial.meet();
  }
}

// Every place in the device's queues first holds work with a segment, which must not be used again.
void empty_work(Trial& trial) {
  constexpr int places = 40;
  trial.attributes.max_recv_dtos = trial.attributes.max_request_dtos = 2;
  const Buffer buffer{trial.adapter, 100};
  trial.connect();
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  pass(trial, one(buffer.local()), 100);
  for (int place = 0; trial.leads && place < places; ++place) {
    trial.write(one(buffer.local()), remote);
    trial.finished();
  }
  trial.settle();
  fill_pattern(buffer.bytes(), trial.leads ? 1 : 2);
  trial.meet();
  for (int place = 0; trial.leads && place < places; ++place) {
    place % 2 == 0 ? trial.read({}, remote) : trial.write({}, remote);
    trial.finished();
  }
  trial.settle();
  expect_pattern("an earlier buffer", buffer.bytes(), trial.leads ? 1 : 2);
}

void order_after_reads(Trial& trial) {
  const Buffer buffer{trial.adapter, sizes.back()};
  const Buffer other{trial.adapter, 8};
  trial.connect();
  if (!trial.leads) fill_pattern(buffer.bytes(), 1);
  const auto [remote, beside] = trial.swap(std::array{buffer.remote(), other.remote()});
  if (trial.leads) {
    trial.read(one(buffer.local()), remote);
    trial.write(one(other.local()), beside);
    trial.read(one(other.local()), beside, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    const DAT_EVENT first = expect_event(trial.requests.get(), DAT_DTO_COMPLETION_EVENT, Trial::patience);
    Trial::require(first.event_data.dto_completion_event_data.operation == DAT_DTO_RDMA_READ,
                   "a write completed before an earlier read");
    expect_pattern("a read that has completed", buffer.bytes(), 1);
    trial.finished();
    trial.finished();
  }
  trial.meet();
}

void deep_queues(Trial& trial) {
  const DAT_IA_ATTR& limits = trial.adapter.attributes;
  const DAT_COUNT depth = std::min(limits.max_dto_per_ep, 4200);
  trial.attributes.max_recv_dtos = trial.attributes.max_request_dtos = depth;
  trial.attributes.max_request_iov = limits.max_iov_segments_per_dto;
  const Buffer buffer{trial.adapter, 8};
  trial.connect();
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  for (DAT_COUNT left = depth; trial.leads && left != 0; --left) {
    fill_pattern(buffer.bytes(), static_cast<uint64_t>(left));
    trial.write(one(buffer.local()), remote, left == 1 ? 0 : suppressed);
  }
  if (trial.leads) trial.finished();
  trial.settle();
  expect_pattern("the last write", buffer.bytes(), 1);
}

// ---- Memory ----

void read_only_memory(Trial& trial) {
  const Buffer buffer{trial.adapter, page};
  const Buffer fixed{trial.adapter, page};
  fill_pattern(fixed.bytes(), 1);
  if (mprotect(fixed.bytes().data(), page, PROT_READ) != 0) throw_errno("mprotect");
  const Region region{
      trial.adapter.ia.get(), trial.adapter.pz.get(), fixed.bytes(),
      static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG)};
  trial.connect();
  pass(trial, one(trial.leads ? region.local(0, page) : buffer.local()), page);
  const DAT_RMR_TRIPLET remote = trial.swap(region.remote(0, page));
  if (trial.leads) {
    trial.read(one(buffer.local()), remote);
    trial.finished();
  }
  trial.meet();
  expect_pattern(trial.leads ? "a read" : "a send", buffer.bytes(), 1);
}

void least_rights_for_a_read(Trial& trial) {
  const Buffer buffer{trial.adapter, page};
  unsigned rights = DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
  if (trial.adapter.provider.rdma_write_for_rdma_read_req == DAT_TRUE)
    rights |= DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
  const Region sink{trial.adapter.ia.get(), trial.adapter.pz.get(), buffer.bytes(),
                    static_cast<DAT_MEM_PRIV_FLAGS>(rights)};
  trial.connect();
  if (!trial.leads) fill_pattern(buffer.bytes(), 1);
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  if (trial.leads) {
    trial.read(one(sink.local(0, page)), remote);
    trial.finished();
  }
  trial.meet();
  expect_pattern("a read", buffer.bytes(), 1);
}

void zero_based_memory(Trial& trial) {
  Trial::require_feature(trial.adapter.attributes.zb_supported == DAT_TRUE);
  const Buffer buffer{trial.adapter, page};
  Region region;
  check(dat_lmr_create(trial.adapter.ia.get(), DAT_MEM_TYPE_VIRTUAL, {.for_va = buffer.bytes().data()}, page,
                       trial.adapter.pz.get(), DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, region.lmr.out(),
                       &region.lmr_context, &region.rmr_context, nullptr, nullptr),
        "dat_lmr_create");
  trial.connect();
  const DAT_RMR_CONTEXT key = trial.swap(region.rmr_context);
  const auto word = [&](DAT_VADDR offset) { return one({offset, 8, region.lmr_context}); };
  if (trial.leads) fill_pattern(buffer.bytes(8, 8), 1);
  pass(trial, word(8), 8);
  if (trial.leads) {
    trial.write(word(8), {16, 8, key});
    trial.read(word(16), {16, 8, key});
    trial.finished();
    trial.finished();
  }
  trial.settle();
  expect_pattern("a send", buffer.bytes(8, 8), 1);
  expect_pattern(trial.leads ? "a read" : "a write", buffer.bytes(16, 8), 1);
}

void wrong_key(Trial& trial) {
  const Buffer buffer{trial.adapter, page};
  trial.connect();
  const Region closed{trial.adapter.ia.get(), trial.adapter.pz.get(), buffer.bytes(),
                      DAT_MEM_PRIV_LOCAL_WRITE_FLAG};
  expect_refusal(trial, buffer, trial.swap(closed.remote(0, page)));
}

void windows(Trial& trial, bool invalidating) {
  Trial::require_feature(invalidating ? trial.adapter.provider.rmr_scope_supported != DAT_RMR_SCOPE_PZ
                                      : trial.adapter.attributes.max_rmrs > 0);
  const Buffer buffer{trial.adapter, page};
  const Region region{trial.adapter.ia.get(), trial.adapter.pz.get(), buffer.bytes(),
                      DAT_MEM_PRIV_LOCAL_WRITE_FLAG};
  trial.connect();
  trial.settle();  // On iWARP the active side speaks first.
  Rmr rmr;
  check((invalidating ? dat_rmr_create_for_ep : dat_rmr_create)(trial.adapter.pz.get(), rmr.out()),
        "dat_rmr_create");
  const DAT_RMR_TRIPLET window = trial.swap(bind(trial, rmr, region, DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
  if (trial.leads) {
    fill_pattern(buffer.bytes(), 1);
    trial.write(one(buffer.local()), window);
    trial.finished();
  }
  trial.settle();
  expect_pattern("a write", buffer.bytes(), 1);

  if (!trial.leads) invalidating ? trial.receive({}) : rmr.reset();
  trial.meet();
  if (invalidating && trial.leads) {
    check(dat_ep_post_send_with_invalidate(trial.ep.get(), 0, nullptr, cookie(0), DAT_COMPLETION_DEFAULT_FLAG,
                                           DAT_TRUE, window.rmr_context),
          "dat_ep_post_send_with_invalidate");
    trial.finished();
  } else if (invalidating) {
    trial.received(0);
  }
  expect_refusal(trial, buffer, window);
}

void forked_child(Trial& trial) {
  trial.connect();
  trial.settle();
  Child child{"datinfo", [] {
                std::vector<std::vector<std::byte>> blocks;
                for (size_t size = 16; size < 64 * page; size += size / 8)
                  blocks.push_back(pattern_of(size, 1));
                return 0;
              }};
  Trial::require(child.wait() == 0, "the child could not use its heap");
}

// ---- Optional features ----

void immediate_data(Trial& trial) {
  Trial::require_feature(trial.adapter.attributes.extension_supported == DAT_EXTENSION_IB);
  constexpr uint32_t value = 0x01020304;
  const Buffer buffer{trial.adapter, page};
  trial.connect();
  trial.leads ? fill_pattern(buffer.bytes(), 1) : trial.receive({});
  const DAT_RMR_TRIPLET remote = trial.swap(buffer.remote());
  if (trial.leads) {
    const DAT_LMR_TRIPLET data = buffer.local();
    check(dat_ib_post_rdma_write_immed(trial.ep.get(), 1, &data, cookie(0), &remote, value, 0),
          "dat_ib_post_rdma_write_immed");
    return trial.finished(extension_event);
  }
  const uint32_t got = extension_of(trial.received(page, extension_event)).val.immed.data;
  Trial::require(got == value, format("the immediate data is %#x instead of %#x", got, value));
  expect_pattern("a write", buffer.bytes(), 1);
}

void atomics(Trial& trial) {
  Trial::require_feature(trial.says(DAT_IB_ATTR_FETCH_AND_ADD) && trial.says(DAT_IB_ATTR_CMP_AND_SWAP));
  const Buffer buffer{trial.adapter, 8};
  const Region region{
      trial.adapter.ia.get(), trial.adapter.pz.get(), buffer.bytes(),
      static_cast<DAT_MEM_PRIV_FLAGS>(unsigned{DAT_MEM_PRIV_ALL_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)};
  const auto expect_word = [&](const char* what, const uint64_t wanted) {
    compare(what, buffer.bytes(), std::as_bytes(std::span{&wanted, 1}));
  };
  trial.connect();
  const DAT_RMR_TRIPLET remote = trial.swap(region.remote(0, 8));
  if (trial.leads) {
    const DAT_LMR_TRIPLET old = buffer.local();
    for (const uint64_t before : {0U, 0xffU}) {
      check(dat_ib_post_fetch_and_add(trial.ep.get(), 0xff, &old, cookie(0), &remote, 0),
            "dat_ib_post_fetch_and_add");
      trial.finished(extension_event);
      expect_word("the word before an addition", before);
    }
    check(dat_ib_post_cmp_and_swap(trial.ep.get(), 0x1fe, 7, &old, cookie(0), &remote, 0),
          "dat_ib_post_cmp_and_swap");
    trial.finished(extension_event);
  }
  trial.settle();
  trial.leads ? expect_word("the word before a swap", 0x1fe) : expect_word("the word after a swap", 7);
}

void shared_receive_queue(Trial& trial) {
  Trial::require_feature(trial.adapter.provider.srq_supported == DAT_TRUE);
  const Buffer buffer{trial.adapter, 100};
  DAT_SRQ_ATTR shape{4, 1, DAT_SRQ_LW_DEFAULT};
  check(dat_srq_create(trial.adapter.ia.get(), trial.adapter.pz.get(), &shape, trial.shared_queue.out()),
        "dat_srq_create");
  DAT_SRQ_HANDLE shared = trial.shared_queue.get();
  DAT_LMR_TRIPLET place = buffer.local();
  for (int count = 0; count < 3; ++count)
    check(dat_srq_post_recv(shared, 1, &place, cookie(0)), "dat_srq_post_recv");
  check(dat_srq_set_lw(shared, 2), "dat_srq_set_lw");
  trial.connect(shared);
  if (trial.leads) fill_pattern(buffer.bytes(), 1);
  for (int count = 0; count < 3; ++count) {
    if (trial.leads) trial.send(one(place));
    trial.leads ? trial.finished() : static_cast<void>(trial.received(100));
  }
  expect_pattern("a send", buffer.bytes(), 1);
  if (!trial.leads) expect_event(trial.adapter.async_evd, DAT_ASYNC_ERROR_EP_BROKEN, Trial::patience);
}

void datagrams(Trial& trial) {
  Trial::require_feature(trial.says("DAT_IB_UD"));
  constexpr size_t routing_header = 40;
  const Buffer buffer{trial.adapter, routing_header + 200};
  trial.attributes.service_type = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
  trial.create_endpoint();
  trial.call();
  if (!trial.leads) {
    check(dat_cr_accept(trial.next_request(static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_REQUEST_EVENT)),
                        trial.ep.get(), 0, nullptr),
          "dat_cr_accept");
    trial.receive(one(buffer.local()));
  }
  DAT_IB_ADDR_HANDLE peer =
      extension_of(trial.expect(static_cast<DAT_EVENT_NUMBER>(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)))
          .remote_ah;
  trial.meet();
  if (trial.leads) {
    fill_pattern(buffer.bytes(routing_header, 200), 1);
    const DAT_LMR_TRIPLET data = buffer.local(routing_header, 200);
    check(dat_ib_post_send_ud(trial.ep.get(), 1, &data, &peer, cookie(0), 0), "dat_ib_post_send_ud");
    return trial.finished(extension_event);
  }
  trial.received(buffer.bytes().size(), extension_event);
  expect_pattern("a datagram", buffer.bytes(routing_header, 200), 1);
}

// ---- Connecting and disconnecting ----

void private_data(Trial& trial, bool rejecting) {
  const DAT_COUNT most = trial.adapter.provider.max_private_data_size;
  const auto expect_data = [&](const void* data, DAT_COUNT size, uint64_t seed) {
    Trial::require(size >= most, format("%d bytes of private data arrived instead of %d", size, most));
    expect_pattern("private data", {static_cast<const std::byte*>(data), static_cast<size_t>(most)}, seed);
  };
  trial.create_endpoint();
  trial.call(pattern_of(static_cast<size_t>(most), 1));
  if (trial.leads) {
    const DAT_CONNECTION_EVENT_DATA answer =
        trial.expect(rejecting ? DAT_CONNECTION_EVENT_PEER_REJECTED : DAT_CONNECTION_EVENT_ESTABLISHED)
            .event_data.connect_event_data;
    return expect_data(answer.private_data, answer.private_data_size, 2);
  }
  DAT_CR_HANDLE request = trial.next_request();
  DAT_CR_PARAM asked{};
  check(dat_cr_query(request, DAT_CR_FIELD_ALL, &asked), "dat_cr_query");
  expect_data(asked.private_data, asked.private_data_size, 1);
  std::vector answer = pattern_of(static_cast<size_t>(most), 2);
  if (rejecting) return check(dat_cr_reject(request, most, answer.data()), "dat_cr_reject");
  check(dat_cr_accept(request, trial.ep.get(), most, answer.data()), "dat_cr_accept");
  trial.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

// The shortest limit of an iWARP driver's own is 10 seconds.
void connect_timeout(Trial& trial) {
  trial.create_endpoint();
  trial.call({}, 200'000);
  if (trial.leads) {
    const auto start = std::chrono::steady_clock::now();
    trial.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    Trial::require(taken.count() < 9, format("a timeout of 0.2 s took %.1f s", taken.count()));
  }
  trial.meet();
  trial.adapter.ia.reset();  // That refuses the request, which the leader's driver may be waiting for.
}

void delivered_sends(Trial& trial, bool leader_disconnects) {
  const Buffer buffer{trial.adapter, 100};
  trial.connect();
  for (int count = 0; count < (trial.leads ? 1 : 3); ++count) trial.receive(one(buffer.local()));
  trial.meet();
  // The answer follows the acknowledgements.
  if (trial.leads) {
    for (int count = 0; count < 3; ++count) trial.send(one(buffer.local()), suppressed);
    trial.received(0);
  } else {
    for (int count = 0; count < 3; ++count) trial.received(100);
    trial.send({});
    trial.finished();
  }
  trial.meet();
  if (trial.leads == leader_disconnects)
    check(dat_ep_disconnect(trial.ep.get(), DAT_CLOSE_ABRUPT_FLAG), "dat_ep_disconnect");
  trial.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  DAT_EVENT event{};
  Trial::require(dat_evd_dequeue(trial.requests.get(), &event) != DAT_SUCCESS,
                 "a send that had arrived was reported as " +
                     name_of(event.event_data.dto_completion_event_data.status));
}

void last_send(Trial& trial) {
  const Buffer buffer{trial.adapter, sizes.back()};
  trial.connect();
  if (trial.leads) fill_pattern(buffer.bytes(), 1);
  pass(trial, one(buffer.local()), sizes.back());
  if (trial.leads) check(dat_ep_disconnect(trial.ep.get(), DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
  trial.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_pattern("a send", buffer.bytes(), 1);
}

constexpr std::array all{
    Case{"accept with the most private data", [](Trial& trial) { private_data(trial, false); }},
    Case{"reject with the most private data", [](Trial& trial) { private_data(trial, true); }},
    Case{"a connect times out when asked to", connect_timeout},
    Case{"sends of 1 byte to 256 KiB", sends},
    Case{"writes and reads of 1 byte to 256 KiB", writes_and_reads},
    Case{"the most segments", most_segments},
    Case{"work of no bytes moves none", empty_work},
    Case{"later work completes after a read", order_after_reads},
    Case{"a deep queue with the most segments", deep_queues},
    Case{"read-only memory", read_only_memory},
    Case{"a read with the least rights", least_rights_for_a_read},
    Case{"zero-based memory", zero_based_memory},
    Case{"a write without the right is refused", wrong_key},
    Case{"a window opens, and closes when freed", [](Trial& trial) { windows(trial, false); }},
    Case{"a window closes when a send invalidates it", [](Trial& trial) { windows(trial, true); }},
    Case{"a forked child keeps its heap", forked_child},
    Case{"immediate data", immediate_data},
    Case{"atomics", atomics},
    Case{"a shared receive queue and its watermark", shared_receive_queue},
    Case{"datagrams", datagrams},
    Case{"our disconnect flushes no delivered send", [](Trial& trial) { delivered_sends(trial, true); }},
    Case{"the peer's flushes no delivered send", [](Trial& trial) { delivered_sends(trial, false); }},
    Case{"a completed send survives a disconnect", last_send},
};

}  // namespace

std::span<const Case> cases() { return all; }

}  // namespace dapple::datinfo
