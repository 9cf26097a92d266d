// The edges of the network protocol on either carrier, which a suite for every provider has no reason to
// visit.
#include <sys/mman.h>

#include <cstdlib>

#include "providers/net/wire.h"
#include "test/net/network.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using net::most_bulk;
using net::most_inline;
using Protocol = OwnNetwork;

// Pieces of a buffer that together are the whole of it, the last one a single byte.
std::vector<DAT_LMR_TRIPLET> cut(const Buffer& buffer, size_t count, Random& random) {
  std::vector<DAT_LMR_TRIPLET> segments;
  size_t start = 0;
  for (size_t left = count; left != 0; --left) {
    const size_t rest = buffer.size - start;
    const size_t length =
        left <= 2 ? rest - (left - 1) : 1 + random.below(static_cast<uint32_t>(rest / left));
    segments.push_back(buffer.slice(start, length).local());
    start += length;
  }
  return segments;
}

TEST_F(Protocol, SizesAroundEveryLimitArriveWholeInAnyNumberOfSegments) {
  Pair pair;
  EndpointOptions options;
  options.attributes.max_recv_iov = options.attributes.max_request_iov = 32;
  options.attributes.max_rdma_read_iov = options.attributes.max_rdma_write_iov = 32;
  pair.reconnect(options, options);
  const Buffer sources = pair.client_side.filled(2 * most_bulk + 64, 1);
  const Buffer copies = pair.client_side.buffer(sources.size);
  const Buffer sinks = pair.server_side.buffer(sources.size);
  Random random{seed()};
  for (const size_t size :
       {most_inline - 1, most_inline, most_inline + 1, most_bulk + 7, most_bulk + 8, most_bulk + 9,
        most_bulk + most_inline, most_bulk + most_inline + 1, 2 * most_bulk + 8}) {
    for (const auto& [gathered, scattered] : {std::pair{1, 1}, {4, 5}, {32, 2}, {1, 32}}) {
      SCOPED_TRACE(std::to_string(size) + " bytes in " + std::to_string(gathered) + " to " +
                   std::to_string(scattered));
      const Buffer sink = sinks.first(size);
      const Buffer copy = copies.first(size);
      sink.clear();
      copy.clear();
      auto from = cut(sources.first(size), static_cast<size_t>(gathered), random);
      auto to = cut(sink, static_cast<size_t>(scattered), random);
      auto back = cut(copy, static_cast<size_t>(scattered), random);
      const DAT_RMR_TRIPLET remote = sink.remote();
      constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;
      ok(dat_ep_post_recv(pair.server.handle, scattered, to.data(), cookie(0), flags));
      ok(dat_ep_post_send(pair.client.handle, gathered, from.data(), cookie(1), flags));
      ok(dat_ep_post_rdma_read(pair.client.handle, scattered, back.data(), cookie(2), &remote, flags));
      pair.server.expect_receive(0, size);
      pair.client.expect_request(1);
      pair.client.expect_request(2);
      ASSERT_TRUE(copy.holds(1));
      ASSERT_TRUE(sinks.slice(size, 32).is_clear() && copies.slice(size, 32).is_clear());
    }
  }
}

// The server's read is answered only after the client's send has been turned away.
TEST_F(Protocol, WorkBehindASendThatWasTurnedAwayRunsOnceAndInOrder) {
  Pair pair;
  constexpr size_t size = 3 * most_bulk;
  const Buffer source = pair.client_side.filled(size, 1);
  const Buffer old = pair.client_side.buffer(16);
  const Buffer sink = pair.server_side.buffer(size);
  const Buffer counter = pair.server_side.buffer(8);
  const Buffer probe = pair.server_side.buffer(8);
  for (uint64_t round = 0; round < 4; ++round) {
    const Buffer message = source.first(round % 2 == 0 ? size : 100);
    ok(pair.client.fetch_add(old.slot(0, 8), counter.remote(), 1, 1));
    ok(pair.client.send(message, 2));
    ok(pair.client.fetch_add(old.slot(1, 8), counter.remote(), 1, 3));
    ok(pair.server.read(probe, source.remote(), 4));
    pair.server.expect_request(4);
    pair.client.expect_request(1);
    EXPECT_EQ(counter.word(), 2 * round + 1);
    expect_empty(pair.client.requests);

    sink.clear();
    ok(pair.server.receive(sink, 5));
    pair.server.expect_receive(5, message.size);
    pair.client.expect_request(2);
    pair.client.expect_request(3);
    EXPECT_TRUE(sink.first(message.size).holds(1));
    EXPECT_EQ(old.word(8), 2 * round + 1);
    EXPECT_EQ(counter.word(), 2 * round + 2);
  }
}

TEST_F(Protocol, ThousandsOfMessagesCompleteWhileTheReceiverMakesNoCall) {
  Pair pair;
  constexpr uint64_t count = 3000;
  EndpointOptions options;
  options.attributes.max_recv_dtos = options.attributes.max_request_dtos = count;
  pair.reconnect(options, options);
  const Buffer source = pair.client_side.filled(8, 1);
  const Buffer sink = pair.server_side.buffer(8);
  for (uint64_t id = 0; id < count; ++id) ok(pair.server.receive(sink, id));
  for (uint64_t id = 0; id < count; ++id) ok(pair.client.send(source, id));
  for (uint64_t id = 0; id < count; ++id) pair.client.expect_request(id);
  for (uint64_t id = 0; id < count; ++id) pair.server.expect_receive(id, 8);
}

// While the link is stalled, the start of the transfer is in the target and its end is still in the source.
TEST_F(Protocol, ALongPayloadIsNotCopiedAtEitherEnd) {
  run("ip link set lo mtu 1500 gso_max_segs 1 && echo 4096 16384 65536 >/proc/sys/net/ipv4/tcp_wmem");
  Pair pair;
  const Buffer source = pair.client_side.filled(most_bulk, 1);
  const Buffer target = pair.server_side.buffer(most_bulk);
  filter("meta length > 1000 quota over 100 kbytes drop");
  ok(pair.client.write(source, target.remote(), 1));
  eventually([&] { return target.byte(0) != 0; });

  constexpr size_t late = most_bulk - 4096;
  source.slice(late, 64).fill(2);
  stop_filtering();
  pair.client.expect_request(1);
  EXPECT_TRUE(target.slice(late, 64).holds(2));
}

// By then its posts wait for its next poll.
TEST_F(Protocol, TheEndOfAStreamOfLongWritesLandsIfItsPosterMakesNoMoreCalls) {
  Pair pair;
  constexpr size_t size = 2 * most_inline;
  constexpr uint64_t run = 7;
  const Buffer source = pair.client_side.filled(size, 1);
  const Buffer targets = pair.server_side.buffer(run * size);
  for (int round = 1; round <= 60; ++round) {
    targets.clear();
    for (uint64_t id = 0; id < run; ++id) ok(pair.client.write(source, targets.slot(id, size).remote(), id));
    if (round % 20 == 0) eventually([&] { return targets.byte(targets.size - 1) != 0; });
    for (uint64_t id = 0; id < run; ++id) {
      const DAT_EVENT event = poll_event(pair.client.requests);
      ASSERT_TRUE(cookie_of(event) == id && status_of(event) == DAT_DTO_SUCCESS);
      ASSERT_TRUE(targets.slot(id, size).holds(1));
    }
  }
}

// Enough for acknowledgements to wait for the reply that would carry them.
constexpr uint64_t exchanges = 300;

void converse(const Endpoint& endpoint, const Buffer& buffer, bool speaks_first) {
  for (uint64_t id = 0; id < exchanges; ++id) {
    ok(endpoint.receive(buffer.slot(0, 8), id));
    if (speaks_first) ok(endpoint.send(buffer.slot(1, 8), id, DAT_COMPLETION_SUPPRESS_FLAG));
    require(status_of(poll_event(endpoint.receives)) == DAT_DTO_SUCCESS, "the message arrives");
    if (!speaks_first) ok(endpoint.send(buffer.slot(1, 8), id, DAT_COMPLETION_SUPPRESS_FLAG));
  }
}

TEST_F(Protocol, EveryRequestCompletesWhenRepliesTakeAnotherConnection) {
  Pair pair;
  const Endpoint client_in = pair.client;
  const Endpoint server_out = pair.server;
  pair.reconnect();
  const Buffer question = pair.client_side.buffer(16);
  const Buffer reply = pair.server_side.buffer(16);
  const auto completes = [](DAT_EVD_HANDLE evd, uint64_t id) {
    const DAT_EVENT event = poll_event(evd);
    return cookie_of(event) == id && status_of(event) == DAT_DTO_SUCCESS;
  };
  for (uint64_t id = 0; id < exchanges; ++id) {
    ok(pair.server.receive(reply.slot(0, 8), id));
    ok(client_in.receive(question.slot(0, 8), id));
    ok(pair.client.send(question.slot(1, 8), id));
    ASSERT_TRUE(completes(pair.server.receives, id));
    ok(server_out.send(reply.slot(1, 8), id));
    ASSERT_TRUE(completes(client_in.receives, id) && completes(pair.client.requests, id));
    ASSERT_TRUE(id == 0 || completes(server_out.requests, id - 1));
  }
  server_out.expect_request(exchanges - 1);
}

DAPPLE_ROLE(hears_the_last_word) {
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  const Buffer buffer = side.buffer(16);
  const bool exits = parent.get<bool>();
  converse(endpoint, buffer, false);
  ok(endpoint.receive(buffer, 0));
  (void)poll_event(endpoint.receives);
  if (exits) std::exit(0);
  parent.await_close();
}

TEST_F(Protocol, TheLastMessageOfAConversationCompletesIfItsReceiverFallsSilentOrExits) {
  for (const bool exits : {false, true}) {
    Peer peer{"hears_the_last_word"};
    Side side;
    const Endpoint endpoint = accept_from(peer, side);
    const Buffer buffer = side.buffer(16);
    peer.put(exits);
    converse(endpoint, buffer, true);
    ok(endpoint.send(buffer, 7));
    endpoint.expect_request(7);
    peer.expect_success();
  }
}

TEST_F(Protocol, APageThatWasJustWrittenAndThenProtectedFailsTheNextWrite) {
  for (const int protection : {PROT_NONE, PROT_READ}) {
    Pair pair;
    const Buffer source = pair.client_side.filled(8, 1);
    const Buffer target = pair.server_side.buffer(8);
    const auto write = [&] {
      ok(pair.client.write(source, target.remote(), 1));
      DAT_EVENT event{};
      eventually([&] {
        expect_empty(pair.server.receives);  // Polls the target.
        return dat_evd_dequeue(pair.client.requests, &event) == DAT_SUCCESS;
      });
      return status_of(event);
    };
    for (int round = 0; round < 100; ++round) ASSERT_EQ(write(), DAT_DTO_SUCCESS);
    ASSERT_EQ(mprotect(target.data, 8, protection), 0);
    EXPECT_EQ(write(), DAT_DTO_ERR_REMOTE_ACCESS);
  }
}

}  // namespace
}  // namespace dapple::test
