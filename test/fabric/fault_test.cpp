// All of an adapter's connections share one libfabric endpoint. These show how far one peer's trouble
// reaches.
#include "test/net/network.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using SharedEndpoint = OwnNetwork;

constexpr size_t region_size = 8 << 20;
constexpr DAT_COUNT deep = 5000;

EndpointOptions deep_queues() {
  EndpointOptions options;
  options.attributes.max_request_dtos = deep;
  return options;
}

DAPPLE_ROLE(lends_memory) {
  Side side;
  (void)connect_to(parent, side);
  parent.put(side.buffer(region_size).remote());
  parent.await_close();
}

// One adapter with two connections: to a stopped process, and to a bystander.
struct Crowd : Pair {
  Crowd() { peer.stop(); }

  Peer peer{"lends_memory"};
  Endpoint to_peer = accept_from(peer, server_side, deep_queues());
  DAT_RMR_TRIPLET target = peer.get<DAT_RMR_TRIPLET>();
  Buffer source = server_side.buffer(region_size);
};

TEST_F(SharedEndpoint, APeerThatIsKilledDuringALongTransferTakesOnlyItsOwnConnection) {
  Crowd crowd;
  ok(crowd.to_peer.write(crowd.source, crowd.target, 1));
  ok(crowd.to_peer.read(crowd.source.first(8), crowd.target, 2));
  crowd.peer.kill();
  crowd.to_peer.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  crowd.to_peer.expect_request(1, DAT_DTO_ERR_FLUSHED);
  crowd.to_peer.expect_request(2, DAT_DTO_ERR_FLUSHED);
  ok(dat_lmr_free(crowd.source.lmr));

  crowd.expect_healthy();
  const Buffer sink = crowd.client_side.buffer(region_size);
  ok(crowd.server.write(crowd.server_side.filled(region_size, 3), sink.remote(), 3));
  crowd.server.expect_request(3);
  EXPECT_TRUE(sink.holds(3));
}

// That is more requests than the provider's queue holds.
TEST_F(SharedEndpoint, APeerThatDoesNotReadFillsOnlyItsOwnQueue) {
  Crowd crowd;
  for (uint64_t id = 0; id < deep; ++id) ok(crowd.to_peer.write(crowd.source.first(8000), crowd.target, id));
  refused(crowd.to_peer.write(crowd.source.first(8), crowd.target, deep), DAT_INSUFFICIENT_RESOURCES);
  crowd.expect_healthy();
  expect_empty(crowd.to_peer.requests);

  crowd.peer.resume();
  for (uint64_t id = 0; id < deep; ++id) crowd.to_peer.expect_request(id);
}

TEST_F(SharedEndpoint, TakingMemoryBackFromAStalledTransferBreaksAllButTheAdapterRecovers) {
  const CapturedLog log;
  Crowd crowd;
  ok(crowd.to_peer.write(crowd.source, crowd.target, 1));
  ok(dat_lmr_free(crowd.source.lmr));
  crowd.to_peer.expect(DAT_CONNECTION_EVENT_BROKEN);
  crowd.to_peer.expect_request(1, DAT_DTO_ERR_TRANSPORT);
  crowd.server.expect(DAT_CONNECTION_EVENT_BROKEN);
  crowd.client.expect_end();
  EXPECT_TRUE(log.contains("breaks all connections of this adapter"));

  crowd.reconnect();
  crowd.expect_healthy();
}

// Each closing side waits for a bulk that only the other, or the same adapter, can receive.
TEST_F(SharedEndpoint, EndingAConnectionInTheMiddleOfLongTransfersDisturbsNoOther) {
  Pair pair;
  const Buffer source = pair.server_side.filled(region_size, 1);
  Random random{seed()};
  for (int round = 0; round < scaled(40, 8); ++round) {
    Side& other_side = round % 2 == 0 ? pair.client_side : pair.server_side;
    const Endpoint one = pair.server_side.endpoint();
    const Endpoint other = other_side.endpoint();
    connect(other, pair.server_side, one);
    const Buffer far = other_side.buffer(region_size);
    const Buffer near = pair.server_side.buffer(region_size);
    ok(one.write(source, far.remote(), 1));
    ok(round % 4 < 2 ? other.write(far, near.remote(), 2) : other.send(far, 2));
    for (uint32_t polls = random.below(50); polls != 0; --polls) expect_empty(other.receives);
    ok(dat_ep_free(one.handle));
    ok(dat_lmr_free(near.lmr));
    near.clear();
    other.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    pair.expect_healthy();
    ASSERT_TRUE(near.is_clear());
    ok(dat_lmr_free(far.lmr));
  }
}

}  // namespace
}  // namespace dapple::test
