// With DAPPLE_TEST_POLLED, the harness takes an ordinary test through the fast paths. Otherwise that run of
// the conformance suite would only repeat the plain one.
#include <gtest/gtest.h>

#include "test/shm/copy_watch.h"
#include "test/shm/wiretap.h"
#include "test/support/peer.h"
#include "test/support/polling.h"

namespace dapple::test {
namespace {

// A pair and one post, as a conformance test makes them.
bool first_post_takes_the_fast_paths(Op op, size_t length, shm::Kind kind) {
  Pair pair;
  const Wiretap wire;
  const Buffer source = pair.client_side.filled(length, 1);
  const Buffer sink = pair.server_side.buffer(length);
  ok(pair.server.receive(sink, 1));

  const uint32_t first = wire.consumed();
  const uint32_t rescues = wire.channel().rescues;
  const CopyWatch copies;
  ok(op == Op::send ? pair.client.send(source, 1) : pair.client.write(source, sink.remote(), 1));
  const std::vector<Wiretap::Seen> slots = wire.since(first);
  const bool served_by_a_poll = !slots.empty() && slots.front().kind == kind && wire.waiting().empty() &&
                                copies.bytes() == 0 && wire.channel().rescues == rescues;
  const bool biased =
      is_biased_to_this_thread(pair.client.requests) && is_biased_to_this_thread(pair.server.receives);
  pair.client.expect_request(1);
  return first > writes_for_trust && served_by_a_poll && (biased || !enable_remote_fences());
}

// Finding the connection takes long enough for a link to stop streaming, so here that comes first.
bool warming_up_makes_a_link_stream() {
  const TwoSides sides;
  const Endpoint client = sides.client_side.endpoint();
  const Endpoint server = sides.server_side.endpoint();
  const Listener listener = sides.server_side.listen();
  ok(client.connect(listener.address));
  ok(server.accept(listener.next_request()));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  const Wiretap wire;
  warm_up_connection(client, server, {});
  return wire.channel().target_bell_flags == shm::streaming || !enable_remote_fences();
}

// A host that pauses the process spoils an attempt.
DAPPLE_ROLE(polled_harness) {
  eventually([] { return first_post_takes_the_fast_paths(Op::send, 8, shm::Kind::small_send); });
  eventually([] { return first_post_takes_the_fast_paths(Op::send, 1000, shm::Kind::fragment); });
  eventually([] { return first_post_takes_the_fast_paths(Op::write, 8, shm::Kind::small_write); });
  eventually([] { return first_post_takes_the_fast_paths(Op::write, 10'000, shm::Kind::rdma_fragment); });
  if (!sanitized) eventually(warming_up_makes_a_link_stream);
}

TEST(PolledRun, PostsWithTheBiasToATargetThatPollsAndStreams) {
  Peer{"polled_harness", {.environment = {"DAPPLE_TEST_POLLED=1"}}}.expect_success();
}

}  // namespace
}  // namespace dapple::test
