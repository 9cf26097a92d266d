// Sends, receives and RDMA that succeed, their flags, and flushing.
#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// Both sides of the sizes at which transports change their method.
constexpr std::array<size_t, 18> boundary_sizes{1,  7,   8,    9,    40,   41,    56,    57,    64,
                                                65, 255, 1024, 4096, 4097, 16385, 65536, 65543, 300001};
constexpr size_t largest_size = boundary_sizes.back();

DAT_DTO_COMPLETION_EVENT_DATA transfer(const DAT_EVENT& event) {
  EXPECT_EQ(event.event_number, DAT_DTO_COMPLETION_EVENT);
  return event.event_data.dto_completion_event_data;
}

class Transfer : public testing::Test, public Pair {
 protected:
  // The transfer moved pattern `seed` to offset 3 of `arena`, and touched nothing around it.
  static void expect_placed(const Buffer& arena, size_t size, uint64_t seed, Where where = {}) {
    require(arena.slice(3, size).holds(seed), "the data is placed", where);
    require(arena.first(3).is_clear() && arena.slice(3 + size, 61).is_clear(), "its neighbours are untouched",
            where);
    arena.slice(3, size).clear();
  }

  // Three pieces of `arena`, out of address order and with an empty one between, that total 1100 bytes.
  static std::array<DAT_LMR_TRIPLET, 4> scattered(const Buffer& arena) {
    return {arena.slice(3000, 1).local(), arena.slice(1001, 999).local(), DAT_LMR_TRIPLET{0xBAD, 0, 0xBAD},
            arena.slice(7, 100).local()};
  }
  static void fill_scattered(const Buffer& arena, uint64_t seed) {
    arena.slice(3000, 1).fill(seed);
    arena.slice(1001, 999).fill(seed, 1);
    arena.slice(7, 100).fill(seed, 1000);
  }
  static bool holds_scattered(const Buffer& arena, uint64_t seed) {
    return arena.slice(3000, 1).holds(seed) && arena.slice(1001, 999).holds(seed, 1) &&
           arena.slice(7, 100).holds(seed, 1000) && arena.slice(107, 894).is_clear();
  }
};

TEST_F(Transfer, SendsOfEverySize) {
  const Buffer source = client_side.buffer(largest_size + 64);
  const Buffer sink = server_side.buffer(largest_size + 64);
  for (const size_t size : boundary_sizes) {
    SCOPED_TRACE(size);
    source.slice(5, size).fill(size);
    ok(server.receive(sink.from(3), size));
    ok(client.send(source.slice(5, size), ~size));
    const DAT_DTO_COMPLETION_EVENT_DATA sent = transfer(client.expect_request(~size));
    EXPECT_EQ(sent.operation, DAT_DTO_SEND);
    EXPECT_EQ(sent.transfered_length, size);
    EXPECT_EQ(transfer(server.expect_receive(size, size)).operation, DAT_DTO_RECEIVE);
    expect_placed(sink, size, size);
  }
}

TEST_F(Transfer, SendsOfEverySizeToAReceiverThatPolls) {
  const Buffer source = server_side.buffer(largest_size);
  const Buffer sink = client_side.buffer(largest_size + 64);
  for (const size_t size : boundary_sizes) {
    SCOPED_TRACE(size);
    source.first(size).fill(size);
    ok(client.receive(sink.slice(3, size), size));
    for (int polls = 0; polls < 100; ++polls) expect_empty(client.receives);
    ok(server.send(source.first(size), size));
    const DAT_EVENT event = poll_event(client.receives);
    EXPECT_EQ(describe(event), "DTO_COMPLETION of " + std::to_string(size) + ", SUCCESS");
    EXPECT_EQ(transfer(event).transfered_length, size);
    expect_placed(sink, size, size);
    EXPECT_EQ(status_of(poll_event(server.requests)), DAT_DTO_SUCCESS);
  }
}

TEST_F(Transfer, WritesAndReadsOfEverySize) {
  const Buffer source = client_side.buffer(largest_size + 64);
  const Buffer target = server_side.buffer(largest_size + 64);
  const Buffer sink = client_side.buffer(largest_size + 64);
  ok(server.receive(Buffer{}, 0));
  for (const size_t size : boundary_sizes) {
    SCOPED_TRACE(size);
    source.slice(5, size).fill(size);
    ok(client.write(source.slice(5, size), target.slice(3, size).remote(), 1));
    ok(client.read(sink.slice(3, size), target.slice(3, size).remote(), 2));
    const DAT_DTO_COMPLETION_EVENT_DATA written = transfer(client.expect_request(1));
    EXPECT_EQ(written.operation, DAT_DTO_RDMA_WRITE);
    EXPECT_EQ(written.transfered_length, size);
    const DAT_DTO_COMPLETION_EVENT_DATA read = transfer(client.expect_request(2));
    EXPECT_EQ(read.operation, DAT_DTO_RDMA_READ);
    EXPECT_EQ(read.transfered_length, size);
    expect_placed(target, size, size);
    expect_placed(sink, size, size);
  }
  expect_empty(server.receives);
  expect_empty(server.requests);
}

TEST_F(Transfer, MegabytesMoveWhole) {
  const size_t size = static_cast<size_t>(scaled(5, 1)) * 1024 * 1024 + 11;
  const Buffer source = client_side.filled(size, 1);
  const Buffer received = server_side.buffer(size);
  const Buffer written = client_side.buffer(size);
  const Buffer read = server_side.buffer(size);
  ok(server.receive(received, 1));
  ok(client.send(source, 1));
  server.expect_receive(1, size);
  ok(server.write(received, written.remote(), 2));
  ok(server.read(read, written.remote(), 3));
  server.expect_request(2);
  server.expect_request(3);
  EXPECT_TRUE(read.holds(1));
}

TEST_F(Transfer, EmptyMessagesConsumeAReceive) {
  const Buffer sink = server_side.buffer(64);
  DAT_LMR_TRIPLET garbage{0xDEAD, 0, 0xBEEF};
  ok(server.receive(Buffer{}, 1));
  ok(server.receive(sink, 2));
  ok(dat_ep_post_recv(server.handle, 1, &garbage, cookie(3), DAT_COMPLETION_DEFAULT_FLAG));
  ok(client.send(Buffer{}, 1));
  ok(client.send(Buffer{}, 2));
  ok(dat_ep_post_send(client.handle, 1, &garbage, cookie(3), DAT_COMPLETION_DEFAULT_FLAG));
  for (uint64_t id = 1; id <= 3; ++id) {
    client.expect_request(id);
    server.expect_receive(id, 0);
  }
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(Transfer, EmptyRdmaChecksNoKey) {
  const DAT_RMR_TRIPLET garbage{0xDEAD, 0, 0xBEEF};
  ok(client.write(Buffer{}, garbage, 1));
  ok(client.read(Buffer{}, garbage, 2));
  client.expect_request(1);
  client.expect_request(2);
  expect_healthy();
}

TEST_F(Transfer, SegmentsAreGatheredAndFilledInOrder) {
  const Buffer source = client_side.buffer(4096);
  const Buffer sink = server_side.buffer(4096);
  for (const size_t size : {size_t{20}, size_t{1100}}) {
    SCOPED_TRACE(size);
    sink.clear();
    fill_scattered(source, size);
    std::array from = scattered(source);
    if (size == 20) from[1].segment_length = 19;
    std::array into{sink.slice(2000, 5).local(), sink.slice(500, 1200).local(), sink.slice(0, 100).local()};
    ok(dat_ep_post_recv(server.handle, 3, into.data(), cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
    ok(dat_ep_post_send(client.handle, size == 20 ? 3 : 4, from.data(), cookie(2),
                        DAT_COMPLETION_DEFAULT_FLAG));
    client.expect_request(2);
    server.expect_receive(1, size);
    EXPECT_TRUE(sink.slice(2000, 5).holds(size));
    EXPECT_TRUE(sink.slice(500, size - 5).holds(size, 5));
    EXPECT_TRUE(sink.first(500).is_clear());
    EXPECT_TRUE(sink.slice(495 + size, 1505 - size).is_clear());
  }
}

TEST_F(Transfer, RdmaGathersAndScatters) {
  const Buffer source = client_side.buffer(4096);
  const Buffer sink = client_side.buffer(4096);
  const Buffer target = server_side.buffer(1100);
  fill_scattered(source, 5);
  std::array from = scattered(source);
  std::array into = scattered(sink);
  const DAT_RMR_TRIPLET remote = target.remote();
  ok(dat_ep_post_rdma_write(client.handle, 4, from.data(), cookie(1), &remote, DAT_COMPLETION_DEFAULT_FLAG));
  ok(dat_ep_post_rdma_read(client.handle, 4, into.data(), cookie(2), &remote, DAT_COMPLETION_DEFAULT_FLAG));
  client.expect_request(1);
  client.expect_request(2);
  EXPECT_TRUE(target.holds(5));
  EXPECT_TRUE(holds_scattered(sink, 5));
}

TEST_F(Transfer, LargeSegmentsNeedNotLineUp) {
  constexpr size_t size = 400'000;
  const Buffer source = client_side.filled(size, 9);
  const Buffer sink = server_side.buffer(size);
  std::array from{source.first(70'001).local(), source.slice(70'001, 3).local(), source.from(70'004).local()};
  std::array into{sink.first(200'003).local(), sink.slice(200'003, 199'990).local(),
                  sink.from(399'993).local()};
  ok(dat_ep_post_recv(server.handle, 3, into.data(), cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
  expect_empty(server.receives);
  ok(dat_ep_post_send(client.handle, 3, from.data(), cookie(2), DAT_COMPLETION_DEFAULT_FLAG));
  EXPECT_EQ(transfer(poll_event(server.receives)).transfered_length, size);
  EXPECT_TRUE(sink.holds(9));
  client.expect_request(2);
}

TEST_F(Transfer, TripletsAndSmallPayloadsAreCopiedAtThePost) {
  const Buffer source = client_side.filled(4096, 1);
  const Buffer sink = server_side.buffer(8192);
  std::array<uint8_t, 64> unregistered{};
  const Buffer small{unregistered.data(), unregistered.size(), DAT_HANDLE_NULL, 0xBAD};
  small.fill(2);

  DAT_LMR_TRIPLET from = source.local();
  DAT_RMR_TRIPLET to = sink.from(4096).remote();
  ok(dat_ep_post_send(client.handle, 1, &from, cookie(1),
                      DAT_COMPLETION_DEFAULT_FLAG));  // Holds the rest back.
  from.segment_length = 1000;
  ok(dat_ep_post_rdma_write(client.handle, 1, &from, cookie(2), &to, DAT_COMPLETION_DEFAULT_FLAG));
  ok(client.write(small, sink.from(6000).remote(), 3));
  ok(client.send(small, 4));
  from = {};
  to = {};
  small.clear();

  ok(server.receive(sink.first(4096), 1));
  ok(server.receive(sink.from(7000), 2));
  for (uint64_t id = 1; id <= 4; ++id) client.expect_request(id);
  server.expect_receive(1, 4096);
  server.expect_receive(2, 64);
  EXPECT_TRUE(sink.first(4096).holds(1));
  EXPECT_TRUE(sink.slice(4096, 1000).holds(1));
  EXPECT_TRUE(sink.slice(6000, 64).holds(2));
  EXPECT_TRUE(sink.slice(7000, 64).holds(2));
}

TEST_F(Transfer, RemoteLengthAndSizeAttributesAreNotEnforced) {
  EndpointOptions sizeless;
  sizeless.attributes.max_message_size = sizeless.attributes.max_rdma_size = 0;
  reconnect(sizeless, sizeless);
  expect_healthy();

  const Buffer source = client_side.filled(1000, 1);
  const Buffer sink = client_side.buffer(1000);
  const Buffer target = server_side.buffer(4096);
  ok(client.write(source, target.first(1).remote(), 1));
  ok(client.read(sink.first(500), target.remote(), 2));
  client.expect_request(1);
  EXPECT_EQ(transfer(client.expect_request(2)).transfered_length, 500U);
  EXPECT_TRUE(target.first(1000).holds(1));
  EXPECT_TRUE(sink.first(500).holds(1));
  EXPECT_TRUE(sink.from(500).is_clear());
}

TEST_F(Transfer, ReceivesPostedBeforeConnectingAreUsed) {
  client = client_side.endpoint();
  server = server_side.endpoint();
  const Buffer client_sink = client_side.buffer(100);
  const Buffer server_sink = server_side.buffer(100);
  ok(client.receive(client_sink, 1));
  ok(server.receive(server_sink, 2));
  connect(client, server_side, server);
  ok(server.send(server_side.filled(100, 1), 1));
  ok(client.send(client_side.filled(100, 2), 2));
  client.expect_receive(1, 100);
  server.expect_receive(2, 100);
  EXPECT_TRUE(client_sink.holds(1));
  EXPECT_TRUE(server_sink.holds(2));
}

// Sends `count` messages of random sizes and checks as many coming back, with a window of 16 each way.
void stream(Side& side, const Endpoint& endpoint, uint64_t count, bool polled) {
  constexpr uint64_t window = 16;
  constexpr size_t slot = 20'000;
  const auto size_of = [](uint64_t id) {
    Random random{id + seed()};
    return random.below(8) == 0 ? random.below(slot) : random.below(100);
  };
  const Buffer sources = side.buffer(window * slot);
  const Buffer sinks = side.buffer(window * slot);
  const auto take = [&](DAT_EVD_HANDLE evd, uint64_t id) {
    const DAT_EVENT event = polled ? poll_event(evd) : next_event(evd);
    if (cookie_of(event) != id || status_of(event) != DAT_DTO_SUCCESS) fail("unexpected " + describe(event));
    return event.event_data.dto_completion_event_data.transfered_length;
  };
  for (uint64_t id = 0; id < count + window; ++id) {
    if (id >= window) {
      const uint64_t old = id - window;
      require(take(endpoint.receives, old) == size_of(old), "a message has its length");
      require(sinks.slot(old % window, slot).first(size_of(old)).holds(old), "a message has its content");
      take(endpoint.requests, old);
    }
    if (id >= count) continue;
    const Buffer source = sources.slot(id % window, slot).first(size_of(id));
    source.fill(id);
    ok(endpoint.receive(sinks.slot(id % window, slot), id));
    ok(endpoint.send(source, id));
  }
}

TEST_F(Transfer, StreamsInBothDirectionsKeepTheirOrder) {
  const auto count = static_cast<uint64_t>(scaled(2000, 50));
  for (const bool polled : {false, true}) {
    const Thread other{[&] { stream(server_side, server, count, polled); }};
    stream(client_side, client, count, polled);
  }
}

TEST_F(Transfer, ReadsBeyondTheDepthWaitTheirTurn) {
  constexpr size_t count = 40;
  const Buffer target = server_side.filled(count * 1000, 3);
  const Buffer sink = client_side.buffer(count * 1000);
  for (size_t id = 0; id < count; ++id)
    ok(client.read(sink.slot(id, 1000), target.slot(id, 1000).remote(), id));
  for (size_t id = 0; id < count; ++id) client.expect_request(id);
  EXPECT_TRUE(sink.holds(3));
}

TEST_F(Transfer, ReadDepthsNeedNotMatch) {
  EndpointOptions shallow;
  shallow.attributes.max_rdma_read_in = 1;
  reconnect({}, shallow);
  const Buffer target = server_side.filled(8000, 3);
  const Buffer sink = client_side.buffer(8000);
  for (size_t id = 0; id < 8; ++id) ok(client.read(sink.slot(id, 1000), target.slot(id, 1000).remote(), id));
  for (size_t id = 0; id < 8; ++id) client.expect_request(id);
  EXPECT_TRUE(sink.holds(3));
}

TEST_F(Transfer, FenceHoldsAWriteUntilEarlierReadsFinish) {
  constexpr size_t size = 200'000;
  const Buffer target = server_side.buffer(size);
  const Buffer sink = client_side.buffer(size);
  const Buffer replacement = client_side.filled(size, 100);
  for (uint64_t round = 0; round < static_cast<uint64_t>(scaled(4)); ++round) {
    target.fill(round);
    ok(client.read(sink, target.remote(), 1));
    ok(client.write(replacement.from(size - 500), target.from(size - 500).remote(), 2,
                    DAT_COMPLETION_BARRIER_FENCE_FLAG));
    client.expect_request(1);
    client.expect_request(2);
    EXPECT_TRUE(sink.holds(round));
  }
}

TEST_F(Transfer, FencedSendCarriesWhatWasJustRead) {
  const Buffer original = server_side.filled(50'000, 4);
  const Buffer relay = client_side.buffer(50'000);
  const Buffer returned = server_side.buffer(50'000);
  ok(server.receive(returned, 1));
  ok(client.read(relay, original.remote(), 1));
  ok(client.send(relay, 2, DAT_COMPLETION_BARRIER_FENCE_FLAG));
  server.expect_receive(1, 50'000);
  EXPECT_TRUE(returned.holds(4));
}

// The send finds no receive, so the others wait behind it and all finish together.
TEST_F(Transfer, FreeingAnEndpointMayDropItsLastCompletionsButLeavesNoGap) {
  const Buffer source = client_side.filled(1000, 1);
  const Buffer target = server_side.buffer(1000);
  ok(client.send(source, 0));
  ok(client.read(client_side.buffer(1000), target.remote(), 1));
  ok(client.write(source, target.remote(), 2));
  ok(server.receive(server_side.buffer(1000), 0));
  eventually([&] { return target.holds(1); });
  expect_quiet(server.requests);
  ok(dat_ep_free(client.handle));
  DAT_EVENT event;
  for (uint64_t id = 0; dat_evd_dequeue(client.requests, &event) == DAT_SUCCESS; ++id)
    EXPECT_EQ(cookie_of(event), id);
}

TEST_F(Transfer, SuppressedRequestsGiveNoEventAndFreeTheirSlots) {
  const Buffer source = client_side.filled(100, 1);
  const Buffer target = server_side.buffer(200);
  for (uint64_t round = 0; round < static_cast<uint64_t>(scaled(30, 8)); ++round) {
    for (int count = 0; count < 10; ++count) {
      ok(server.receive(target.from(100), round));
      ok(client.send(source, 1000, DAT_COMPLETION_SUPPRESS_FLAG));
      ok(client.write(source, target.remote(), 1001, DAT_COMPLETION_SUPPRESS_FLAG));
    }
    ok(client.read(client_side.enroll(source.data, 100), target.remote(), round));
    client.expect_request(round);
    for (int count = 0; count < 10; ++count) server.expect_receive(round, 100);
  }
  expect_empty(client.requests);
}

// An extra wake-up is harmless, so all that can be asked is that no event is lost.
TEST_F(Transfer, UnsignalledCompletionsAreStillQueued) {
  EndpointOptions unsignalled;
  unsignalled.attributes.recv_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
  unsignalled.attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
  reconnect(unsignalled, unsignalled);
  ok(server.receive(Buffer{}, 1, DAT_COMPLETION_UNSIGNALLED_FLAG));
  ok(client.send(Buffer{}, 2, DAT_COMPLETION_UNSIGNALLED_FLAG));
  EXPECT_EQ(describe(poll_event(server.receives)), "DTO_COMPLETION of 1, SUCCESS");
  EXPECT_EQ(describe(poll_event(client.requests)), "DTO_COMPLETION of 2, SUCCESS");
  expect_healthy();
}

TEST_F(Transfer, SolicitedSendWakesASolicitedWaiter) {
  EndpointOptions solicited;
  solicited.attributes.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  reconnect({}, solicited);
  ok(server.receive(Buffer{}, 1));
  ok(server.receive(Buffer{}, 2));
  const Thread waiter{[&] {
    server.expect_receive(1, 0);
    server.expect_receive(2, 0);
  }};
  waiter.wait_until_asleep();
  ok(client.send(Buffer{}, 1));
  ok(client.send(Buffer{}, 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG));
}

TEST_F(Transfer, EndpointsWithoutEvdsStillMoveData) {
  reconnect({.requests = DAT_HANDLE_NULL}, {.receives = DAT_HANDLE_NULL});
  const Buffer source = client_side.buffer(100);
  const Buffer sink = server_side.buffer(100);
  // More messages than the queues hold, so slots must come back although nobody dequeues.
  for (uint64_t id = 0; id < 200; ++id) {
    source.fill(id);
    ok(server.receive(sink, id));
    ok(client.send(source, id));
    eventually([&] { return sink.holds(id); });
  }
}

TEST_F(Transfer, StatusSaysWhichQueuesAreIdle) {
  const auto idle = [&](const Endpoint& endpoint) {
    DAT_BOOLEAN receives = DAT_FALSE;
    DAT_BOOLEAN requests = DAT_FALSE;
    DAT_EP_STATE state{};
    ok(dat_ep_get_status(endpoint.handle, &state, &receives, &requests));
    return std::pair{receives == DAT_TRUE, requests == DAT_TRUE};
  };
  ok(dat_ep_get_status(client.handle, nullptr, nullptr, nullptr));
  EXPECT_EQ(idle(client), std::pair(true, true));
  ok(client.send(Buffer{}, 1));
  EXPECT_EQ(idle(client), std::pair(true, false));
  ok(client.receive(Buffer{}, 2));
  EXPECT_EQ(idle(client), std::pair(false, false));
  ok(server.receive(Buffer{}, 1));
  client.expect_request(1);
  EXPECT_EQ(idle(client), std::pair(false, true));
}

TEST_F(Transfer, EndpointsSharingAnEvdAreToldApart) {
  const auto count = static_cast<size_t>(scaled(70, 4));
  DAT_EVD_HANDLE shared = server_side.evd(DAT_EVD_DTO_FLAG);
  const Listener listener = server_side.listen();
  const Buffer sinks = server_side.buffer(count * 8);
  const Buffer sources = client_side.buffer(count * 8);
  std::vector<std::pair<Endpoint, Endpoint>> pairs;
  for (size_t index = 0; index < count; ++index) {
    pairs.emplace_back(client_side.endpoint(),
                       server_side.endpoint({.receives = shared, .requests = shared}));
    connect(pairs[index].first, listener, pairs[index].second);
    ok(pairs[index].second.receive(sinks.slot(index, 8), index));
  }
  for (size_t index = count; index-- > 0;) {
    sources.slot(index, 8).fill(index);
    ok(pairs[index].first.send(sources.slot(index, 8), 0));
  }
  for (size_t seen = 0; seen < count; ++seen) {
    const DAT_DTO_COMPLETION_EVENT_DATA event = transfer(poll_event(shared));
    const size_t index = event.user_cookie.as_64;
    EXPECT_EQ(event.ep_handle, std::exchange(pairs.at(index).second.handle, DAT_HANDLE_NULL));
    EXPECT_TRUE(sinks.slot(index, 8).holds(index));
  }
}

using Flushing = Transfer;

TEST_F(Flushing, AbruptDisconnectFlushesBothSidesInOrder) {
  const Buffer buffer = client_side.buffer(1000);
  const Buffer target = server_side.buffer(1000);
  for (uint64_t id = 0; id < 3; ++id) ok(client.receive(buffer, id));
  ok(client.send(buffer, 10));
  ok(client.write(client_side.filled(1000, 1), target.remote(), 11, DAT_COMPLETION_SUPPRESS_FLAG));
  ok(client.read(buffer, target.remote(), 12));

  ok(client.disconnect());
  for (uint64_t id = 0; id < 3; ++id) {  // Receives are flushed before the call returns.
    DAT_EVENT event{};
    ok(dat_evd_dequeue(client.receives, &event));
    EXPECT_EQ(describe(event), "DTO_COMPLETION of " + std::to_string(id) + ", FLUSHED");
  }
  for (uint64_t id = 10; id < 13; ++id) client.expect_request(id, DAT_DTO_ERR_FLUSHED);
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_TRUE(target.is_clear());
  expect_empty(client.requests);
  expect_empty(client_side.async);
}

TEST_F(Flushing, ThePeersDisconnectFlushesWaitingWork) {
  ok(server.receive(server_side.buffer(100), 1));
  ok(server.send(server_side.buffer(100), 2));
  ok(client.disconnect());
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  server.expect_failed_receive(1);
  server.expect_request(2, DAT_DTO_ERR_FLUSHED);
}

TEST_F(Flushing, ASharedEvdShowsEstablishedThenCompletionsThenDisconnected) {
  DAT_EVD_HANDLE all = server_side.evd(transfer_streams | DAT_EVD_CONNECTION_FLAG);
  const Listener listener = server_side.listen();
  const Buffer source = client_side.filled(100, 1);
  const Buffer sink = server_side.buffer(100);
  for (int round = 0; round < scaled(20, 2); ++round) {
    client = client_side.endpoint();
    server = server_side.endpoint({.receives = all, .requests = all, .connection = all});
    for (uint64_t id = 0; id < 4; ++id) ok(server.receive(sink, id));
    ok(client.connect(listener.address));
    ok(server.accept(listener.next_request()));
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    ok(client.send(source.first(8), 0));
    ok(client.send(source, 1));
    client.expect_request(0);
    client.expect_request(1);
    ok(round % 2 == 0 ? client.disconnect() : dat_ep_free(client.handle));

    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.expect_receive(0, 8);
    server.expect_receive(1, 100);
    server.expect_failed_receive(2);
    server.expect_failed_receive(3);
    server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

TEST_F(Flushing, GracefulDisconnectDrainsRequests) {
  constexpr size_t size = 100'000;
  const Buffer source = client_side.filled(size, 1);
  const Buffer sinks = server_side.buffer(4 * size);
  const Buffer reply = client_side.buffer(100);
  ok(client.receive(reply, 1));
  ok(client.receive(reply, 2));
  for (size_t id = 0; id < 3; ++id) ok(client.send(source, id));
  ok(client.write(source, sinks.slot(3, size).remote(), 3, DAT_COMPLETION_SUPPRESS_FLAG));
  ok(client.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  expect_quiet(client.connection);
  EXPECT_EQ(client.state(), DAT_EP_STATE_DISCONNECT_PENDING);

  ok(server.send(server_side.filled(100, 2), 1));  // Receives can still be consumed.
  client.expect_receive(1, 100);
  for (size_t id = 0; id < 3; ++id) ok(server.receive(sinks.slot(id, size), id));

  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);  // Although the client makes no call.
  for (size_t id = 0; id < 3; ++id) server.expect_receive(id, size);
  for (size_t id = 0; id < 4; ++id) EXPECT_TRUE(sinks.slot(id, size).holds(1));
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (size_t id = 0; id < 3; ++id) client.expect_request(id);
  expect_empty(client.requests);
  client.expect_failed_receive(2);
}

TEST_F(Flushing, NothingLandsInAFlushedReceive) {
  constexpr size_t size = 200'000;
  const Buffer source = client_side.filled(size, 1);
  const Buffer sink = server_side.buffer(size);
  for (int round = 0; round < scaled(10, 2); ++round) {
    for (uint64_t id = 0; id < 8; ++id) ok(server.receive(sink, id));
    {
      const Thread sender{[&] {
        for (uint64_t id = 0; id < 8; ++id) (void)client.send(source, id);
      }};
      server.expect_receive(0, size);
      ok(server.disconnect());
      for (uint64_t id = 1; id < 8; ++id) EXPECT_EQ(cookie_of(next_event(server.receives)), id);
      sink.clear();
    }
    client.expect_end();
    EXPECT_TRUE(sink.is_clear());
    reconnect();
  }
}

TEST_F(Flushing, FreeingAnEndpointLeavesItsEvdsUsable) {
  const Buffer buffer = server_side.buffer(100);
  for (uint64_t id = 0; id < 4; ++id) ok(server.receive(buffer, id));
  ok(client.send(Buffer{}, 0));
  client.expect_request(0);
  ok(dat_ep_free(server.handle));

  // The freed endpoint's completions may be dropped, but those that remain are in order.
  DAT_EVENT event{};
  for (uint64_t least = 0; dat_evd_dequeue(server.receives, &event) == DAT_SUCCESS;
       least = cookie_of(event) + 1) {
    EXPECT_GE(cookie_of(event), least);
  }
  reconnect({}, {.receives = server.receives, .requests = server.requests, .connection = server.connection});
  expect_healthy();
}

}  // namespace
}  // namespace dapple::test
