// One object serves a local and a remote connection together. It needs DAPPLE_TEST_PEERS=mixed.
#include <gtest/gtest.h>

#include <array>

#include "test/support/environment.h"
#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class Joint : public testing::Test {
 protected:
  struct Link {
    Endpoint client;
    Endpoint server;
  };

  // Of two connections in a row, one takes each route.
  std::array<Link, 2> link_both_ways(EndpointOptions options = {}) {
    options.receives = arrivals;
    std::array<Link, 2> links;
    for (Link& link : links) {
      link = {client_side.endpoint(), server_side.endpoint(options)};
      connect(link.client, server_side, link.server);
    }
    require(log.contains("shm connection") &&
                (log.contains("tcp connection") || log.contains("verbs connection")),
            "both routes are in use");
    return links;
  }

  const CapturedLog log;
  Side client_side;
  Side server_side;
  DAT_EVD_HANDLE arrivals = server_side.evd(DAT_EVD_DTO_FLAG);
  const Buffer source = client_side.filled(100, 1);
};

TEST_F(Joint, AWindowThatEitherLinkBindsServesBothUntilItIsFreed) {
  for (size_t binder = 0; binder < 2; ++binder) {
    const std::array links = link_both_ways();
    const Buffer window = server_side.buffer(100, local_rights);
    DAT_RMR_HANDLE rmr = server_side.rmr();
    const DAT_RMR_TRIPLET remote = links[binder].server.bind(rmr, window, remote_rights, 1);
    links[binder].server.expect_request(1);
    for (const Link& link : links) {
      ok(link.client.write(source, remote, 2));
      link.client.expect_request(2);
      EXPECT_TRUE(window.holds(1));
      window.clear();
    }
    ok(dat_rmr_free(rmr));
    for (const Link& link : links) {
      ok(link.client.write(source, remote, 3));
      link.client.expect_request(3, DAT_DTO_ERR_REMOTE_ACCESS);
    }
    EXPECT_TRUE(window.is_clear());
  }
}

TEST_F(Joint, AtomicsFromBothExcludeEachOther) {
  const std::array links = link_both_ways();
  const Buffer counter = server_side.buffer(8);
  const auto additions = static_cast<uint64_t>(scaled(2000, 100));
  const auto add = [&](const Link& link) {
    const Buffer old = client_side.buffer(8);
    for (uint64_t done = 0; done < additions; ++done) {
      ok(link.client.fetch_add(old, counter.remote(), 1, done));
      link.client.expect_request(done);
    }
  };
  Thread other{[&] { add(links[0]); }};
  add(links[1]);
  other.join();
  EXPECT_EQ(counter.word(), 2 * additions);
}

// There is never a buffer to spare, so one that either side kept for itself would stall the other.
TEST_F(Joint, ASharedQueuesOnlyBufferGoesToWhicheverLinkNeedsIt) {
  DAT_SRQ_HANDLE srq = server_side.srq(4);
  const std::array links = link_both_ways({.srq = srq});
  const Buffer sink = server_side.buffer(100);
  DAT_LMR_TRIPLET segment = sink.local();
  for (uint64_t round = 0; round < 8; ++round) {
    const Link& link = links[round % 2];
    const bool message_first = round % 4 < 2;
    if (message_first) ok(link.client.send(source, round));
    expect_quiet(arrivals);
    ok(dat_srq_post_recv(srq, 1, &segment, cookie(round)));
    if (!message_first) ok(link.client.send(source, round));
    EXPECT_EQ(expect_completion(arrivals, round).event_data.dto_completion_event_data.ep_handle,
              link.server.handle);
    link.client.expect_request(round);
    EXPECT_TRUE(sink.holds(1));
    sink.clear();
  }
}

TEST_F(Joint, EitherLinkReachesAPollerASleeperAndACno) {
  const std::array links = link_both_ways();
  DAT_CNO_HANDLE cno = server_side.cno();
  const Buffer sink = server_side.buffer(100);
  for (const Link& link : links) {
    for (uint64_t id = 0; id < 3; ++id) ok(link.server.receive(sink, id));
    for (int polls = 0; polls < 2000; ++polls) expect_empty(arrivals);
    ok(link.client.send(source, 0));
    EXPECT_EQ(cookie_of(poll_event(arrivals)), 0U);

    Thread sleeper{[&] { expect_completion(arrivals, 1); }};
    sleeper.wait_until_asleep();
    ok(link.client.send(source, 1));
    sleeper.join();

    ok(dat_evd_modify_cno(arrivals, cno));
    ok(link.client.send(source, 2));
    DAT_EVD_HANDLE triggered = DAT_HANDLE_NULL;
    ok(dat_cno_wait(cno, patient_timeout(), &triggered));
    expect_completion(triggered, 2);
    ok(dat_evd_modify_cno(arrivals, DAT_HANDLE_NULL));
  }
}

}  // namespace
}  // namespace dapple::test
