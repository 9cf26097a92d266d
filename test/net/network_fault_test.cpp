// Peers that die or stop, and links that lose packets or are cut.
#include <chrono>
#include <thread>

#include "test/net/network.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using NetworkFaults = OwnNetwork;

// More than the kernel buffers for a connection.
constexpr size_t huge = 48 << 20;

DAPPLE_ROLE(offers_memory) {
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  (void)endpoint;
  parent.put(side.buffer(huge).remote());
  parent.await_close();
}

TEST_F(NetworkFaults, AKilledPeerIsReportedWithoutWaitingForSilence) {
  setenv("DAPPLE_NET_TIMEOUT", "600", 1);
  Peer peer{"offers_memory"};
  Side side;
  const Endpoint endpoint = accept_from(peer, side);
  const auto target = peer.get<DAT_RMR_TRIPLET>();
  const Buffer buffer = side.buffer(huge);
  peer.stop();
  ok(endpoint.receive(buffer.first(8), 0));
  ok(endpoint.write(buffer, target, 1));
  ok(endpoint.read(buffer.first(8), target, 2));
  peer.kill();

  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  endpoint.expect_failed_receive(0);
  endpoint.expect_request(1, DAT_DTO_ERR_FLUSHED);
  endpoint.expect_request(2, DAT_DTO_ERR_FLUSHED);
}

// One wait serves all: the limit cannot be set below three seconds.
TEST_F(NetworkFaults, ACutLinkBreaksAndFlushesButAStoppedPeerDoesNot) {
  setenv("DAPPLE_NET_TIMEOUT", "3", 1);
  Peer peer{"offers_memory"};
  Pair busy;
  Side& side = busy.server_side;
  const Endpoint to_stopped = accept_from(peer, side);
  const auto stopped_target = peer.get<DAT_RMR_TRIPLET>();
  peer.stop();
  ok(to_stopped.write(side.buffer(huge), stopped_target, 9));
  Pair spared;

  const Listener listener = side.listen();
  const Endpoint idle_client = busy.client_side.endpoint();
  const Endpoint idle_server = side.endpoint();
  connect(idle_client, listener, idle_server);
  busy.client = busy.client_side.endpoint();
  busy.server = side.endpoint();
  connect(busy.client, listener, busy.server);
  const Buffer source = busy.client_side.buffer(100'000);
  const Buffer sink = side.buffer(100'000);

  const std::string port = std::to_string(listener.address.qualifier);
  filter("tcp dport " + port + " drop");
  filter("tcp sport " + port + " drop");
  const Clock::time_point cut = Clock::now();
  const Endpoint too_late = busy.client_side.endpoint();
  ok(too_late.connect(listener.address));
  ok(busy.server.receive(sink, 0));
  ok(busy.client.send(source.first(8), 1));
  ok(busy.client.write(source, sink.remote(), 2, DAT_COMPLETION_SUPPRESS_FLAG));

  for (const Endpoint& endpoint : {busy.client, busy.server, idle_client, idle_server}) {
    endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
  }
  too_late.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  EXPECT_LT(Clock::now() - cut, 20s) << "the setting, and not the default, applies";
  busy.client.expect_request(1, DAT_DTO_ERR_TRANSPORT);
  busy.client.expect_request(2, DAT_DTO_ERR_FLUSHED);
  busy.server.expect_failed_receive(0);

  std::this_thread::sleep_until(cut + 4s);
  spared.expect_healthy();
  peer.resume();
  to_stopped.expect_request(9);
  stop_filtering();
  busy.reconnect();
  busy.expect_healthy();
}

TEST_F(NetworkFaults, DataArrivesIntactWhenOnePacketInAHundredIsLost) {
  run("ip link set lo mtu 1500 gso_max_segs 1");
  filter("numgen random mod 100 0 counter drop");
  Pair pair;
  Random random{seed()};
  constexpr uint32_t largest = 150'000;
  constexpr uint64_t batch = 8;
  const Buffer sources = pair.client_side.buffer(batch * largest);
  const Buffer copies = pair.client_side.buffer(batch * largest);
  const Buffer targets = pair.server_side.buffer(batch * largest);
  const Buffer sinks = pair.server_side.buffer(batch * largest);

  for (uint64_t round = 0; filtered_packets() < 60; ++round) {
    std::array<size_t, batch> sizes{};
    for (uint64_t id = 0; id < batch; ++id) {
      sizes[id] = 1 + random.below(id % 2 == 0 ? largest : 200);
      const Buffer source = sources.slot(id, largest).first(sizes[id]);
      source.fill(round * batch + id);
      const DAT_RMR_TRIPLET target = targets.slot(id, largest).remote();
      ok(pair.server.receive(sinks.slot(id, largest), id));
      ok(pair.client.write(source, target, id, DAT_COMPLETION_SUPPRESS_FLAG));
      ok(pair.client.read(copies.slot(id, largest).first(sizes[id]), target, id,
                          DAT_COMPLETION_SUPPRESS_FLAG));
      ok(pair.client.send(source, id));
    }
    for (uint64_t id = 0; id < batch; ++id) {
      pair.server.expect_receive(id, sizes[id]);
      pair.client.expect_request(id);
      for (const Buffer& buffers : {targets, copies, sinks}) {
        ASSERT_TRUE(buffers.slot(id, largest).first(sizes[id]).holds(round * batch + id));
      }
    }
  }
  ok(pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  pair.client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  pair.server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// The quota lets the start of a bulk through, and the rest only after the region has gone.
TEST_F(NetworkFaults, FreeingARegionInTheMiddleOfAStalledBulkTakesItBack) {
  run("ip link set lo mtu 1500 gso_max_segs 1");
  Pair pair;
  constexpr size_t size = 1 << 20;
  const Buffer source = pair.client_side.filled(size, 1);
  const Buffer target = pair.server_side.buffer(size);
  filter("meta length > 1000 quota over 100 kbytes drop");
  ok(pair.client.write(source, target.remote(), 1));
  eventually([&] { return target.byte(0) != 0; });

  ok(dat_lmr_free(target.lmr));
  target.clear();
  stop_filtering();
  pair.server.expect(DAT_CONNECTION_EVENT_BROKEN);
  pair.client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS);
  pair.client.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_TRUE(target.is_clear());
}

}  // namespace
}  // namespace dapple::test
