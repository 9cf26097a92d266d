// Without a device, any connection of a zone may invalidate that zone's windows.
#include <gtest/gtest.h>

#include "test/support/peer.h"

namespace dapple::test {
namespace {

constexpr size_t stalling_size = size_t{32} << 20;  // More than a connection holds.

DAPPLE_ROLE(stalling_reader) {
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  const Buffer sink = side.buffer(stalling_size);
  ok(endpoint.read(sink, parent.get<DAT_RMR_TRIPLET>(), 1));
  parent.notify();
  parent.await();
  next_event(endpoint.requests);
  EXPECT_TRUE(sink.is_clear());
}

TEST(Invalidation, EndsAReadThatAnotherConnectionHasUnderWay) {
  Pair pair;
  Peer reader{"stalling_reader"};
  const Endpoint to_reader = accept_from(reader, pair.server_side);
  const Buffer window = pair.server_side.buffer(stalling_size);
  DAT_RMR_HANDLE rmr = pair.server_side.rmr();
  const DAT_RMR_TRIPLET remote = to_reader.bind(rmr, window, remote_rights, 1);
  to_reader.expect_request(1);
  reader.put(remote);
  reader.await();
  reader.stop();
  for (int moments = 0; moments < 20; ++moments) expect_quiet(to_reader.requests);

  ok(pair.server.receive(Buffer{}, 2));
  ok(dat_ep_post_send_with_invalidate(pair.client.handle, 0, nullptr, cookie(2), DAT_COMPLETION_DEFAULT_FLAG,
                                      DAT_TRUE, remote.rmr_context));
  pair.server.expect_receive(2, 0);
  ok(dat_rmr_free(rmr));
  window.fill(1);
  reader.resume();
  reader.notify();
  reader.expect_success();
}

}  // namespace
}  // namespace dapple::test
