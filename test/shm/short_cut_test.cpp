// Small sends take their shortest path once their regions have been used, the receiver polls, the locks are
// biased and the link streams. The polled run of the conformance suite brings about all but the first, as its
// tests register fresh buffers. These reach the checks that a region which has been used skips or repeats.
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>

#include "providers/shm/layout.h"
#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class ShortCuts : public testing::Test, public Pair {
 protected:
  ShortCuts() { warm_up(); }

  // The effect lasts only milliseconds, and only for this thread.
  void warm_up() const {
    for (int message = 0; message < 1100; ++message) {
      ok(server.receive(sink.first(8), 0));
      expect_empty(server.receives);
      ok(client.send(source.first(8), 0, DAT_COMPLETION_SUPPRESS_FLAG));
      require(status_of(poll_event(server.receives)) == DAT_DTO_SUCCESS, "the message arrives");
    }
    sink.clear();
  }

  // Both poll, which waiting might not.
  void expect_sent(uint64_t id, size_t length, Where where = {}) const {
    expect_done(client, client.requests, id, length, DAT_DTO_SEND, where);
  }
  void expect_received(uint64_t id, size_t length, Where where = {}) const {
    expect_done(server, server.receives, id, length, DAT_DTO_RECEIVE, where);
  }

  // The receive that has been posted as number 1 cannot take a message of eight bytes.
  void expect_bad_receive(DAT_DTO_COMPLETION_STATUS status, Where where = {}) const {
    ok(client.send(source.first(8), 1), where);
    require(status_of(poll_event(server.receives, where)) == status, "the receive fails", where);
    client.expect_request(1, DAT_DTO_ERR_REMOTE_RESPONDER, where);
    require(sink.is_clear(), "nothing lands", where);
  }

  const Buffer source = client_side.filled(256, 1);
  const Buffer sink = server_side.buffer(256);

  static void expect_done(const Endpoint& endpoint, DAT_EVD_HANDLE evd, uint64_t id, size_t length,
                          DAT_DTOS operation, Where where) {
    const DAT_EVENT event = poll_event(evd, where);
    const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
    if (event.event_number != DAT_DTO_COMPLETION_EVENT || done.ep_handle != endpoint.handle ||
        done.user_cookie.as_64 != id || done.status != DAT_DTO_SUCCESS || done.transfered_length != length ||
        done.operation != operation) {
      fail("unexpected " + describe(event), where);
    }
  }
};

TEST_F(ShortCuts, EverySizeAndAlignmentMovesExactlyItsBytes) {
  for (size_t length = 0; length <= shm::small_send_size + 8; ++length) {
    for (const size_t from : {0U, 3U}) {
      for (const size_t to : {8U, 13U}) {
        ok(server.receive(sink.from(to), length));
        ok(client.send(source.slice(from, length), length));
        expect_received(length, length);
        expect_sent(length, length);
        ASSERT_TRUE(sink.slice(to, length).holds(1, from)) << length << " from " << from << " to " << to;
        sink.slice(to, length).clear();
        ASSERT_TRUE(sink.is_clear()) << length << " from " << from << " to " << to;
      }
    }
  }
}

TEST_F(ShortCuts, MessageMaySpanTheSegmentsOfItsReceive) {
  std::array segments{sink.first(8).local(), sink.slice(16, 8).local()};
  ok(dat_ep_post_recv(server.handle, 2, segments.data(), cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
  ok(client.send(source.first(16), 1));
  expect_received(1, 16);
  EXPECT_TRUE(sink.first(8).holds(1) && sink.slice(8, 8).is_clear() && sink.slice(16, 8).holds(1, 8));
}

TEST_F(ShortCuts, ShortReceiveIsRefused) {
  ok(server.receive(sink.first(7), 1));
  expect_bad_receive(DAT_DTO_ERR_LOCAL_LENGTH);
}

TEST_F(ShortCuts, ReceiveOutsideItsRegionIsRefused) {
  Buffer overhanging = sink.first(8);
  overhanging.data += sink.size - 4;
  ok(server.receive(overhanging, 1));
  expect_bad_receive(DAT_DTO_ERR_LOCAL_PROTECTION);
}

TEST_F(ShortCuts, ReceiveWhoseRegionWasFreedIsRefused) {
  ok(server.receive(sink, 1));
  ok(dat_lmr_free(sink.lmr));
  expect_bad_receive(DAT_DTO_ERR_LOCAL_PROTECTION);
}

TEST_F(ShortCuts, SendWaitsForItsReceiveAndLaterOnesWaitBehindIt) {
  ok(client.send(source.first(8), 1));
  expect_empty(client.requests);
  ok(server.receive(sink, 1));
  ok(server.receive(sink, 2));
  ok(client.send(source.first(16), 2));
  expect_received(1, 8);
  expect_received(2, 16);
  expect_sent(1, 8);
  expect_sent(2, 16);
}

TEST_F(ShortCuts, SendComesAfterAnEarlierWrite) {
  ok(server.receive(sink.first(8), 2));
  ok(client.write(source.first(64), sink.from(64).remote(), 1));
  ok(client.send(source.first(8), 2));
  expect_received(2, 8);
  EXPECT_TRUE(sink.slice(64, 64).holds(1));
  client.expect_request(1);
  expect_sent(2, 8);
}

TEST_F(ShortCuts, WriteMovesItsBytesWithinItsGrantOnly) {
  ok(client.write(source.first(100), sink.slice(3, 100).remote(), 1));
  expect_done(client, client.requests, 1, 100, DAT_DTO_RDMA_WRITE, {});
  EXPECT_TRUE(sink.slice(3, 100).holds(1) && sink.first(3).is_clear() && sink.from(103).is_clear());

  sink.clear();
  ok(client.write(source.first(100), sink.from(sink.size - 99).remote(), 2));
  client.expect_request(2, DAT_DTO_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(ShortCuts, FlagsAndStatesAreStillChecked) {
  ok(server.receive(sink, 1));
  bad_argument(client.send(source.first(8), 1, 0x100), 5);
  ok(client.disconnect());
  ok(client.send(source.first(8), 1));
  client.expect_request(1, DAT_DTO_ERR_FLUSHED);
  server.expect_failed_receive(1);
}

TEST_F(ShortCuts, OnlyASolicitedSendTriggersItsReceiver) {
  DAT_EP_ATTR attributes = usual_attributes();
  attributes.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  reconnect({}, {.attributes = attributes});
  warm_up();
  DAT_CNO_HANDLE cno = server_side.cno();
  ok(dat_evd_modify_cno(server.receives, cno));
  DAT_EVD_HANDLE triggered = DAT_HANDLE_NULL;
  for (const unsigned flags : {0U, unsigned{DAT_COMPLETION_SOLICITED_WAIT_FLAG}}) {
    ok(server.receive(sink, 1));
    ok(client.send(source.first(8), 1, flags));
    expect_received(1, 8);
    refused(dat_cno_wait(cno, 0, &triggered), flags != 0 ? DAT_SUCCESS : DAT_QUEUE_EMPTY);
  }
}

TEST_F(ShortCuts, SendWakesAThreadThatWaitsForItsCompletion) {
  const Thread sleeper{[&] { client.expect_request(1); }};
  sleeper.wait_until_asleep();
  warm_up();
  ok(server.receive(sink, 1));
  ok(client.send(source.first(8), 1));
}

// The first thread keeps regaining the bias of the lock, and the second keeps taking it away.
TEST_F(ShortCuts, SecondThreadMaySendAtAnyMoment) {
  std::atomic<bool> over{false};
  std::atomic<uint64_t> sent{0};
  uint64_t intrusions = 0;
  uint64_t received = 0;
  const auto receive = [&] {
    expect_received(1, 8);
    ok(server.receive(sink, 1));
    ++received;
  };
  for (int receives = 0; receives < 64; ++receives) ok(server.receive(sink, 1));
  Thread intruder{[&] {
    for (uint64_t last = 0; !over; usleep(20)) {
      if (sent < last + 1200) continue;
      last = sent;
      if (client.send(source.first(8), 0, DAT_COMPLETION_SUPPRESS_FLAG) == DAT_SUCCESS) ++intrusions;
    }
  }};
  const auto own = static_cast<uint64_t>(scaled(20'000, 4000));
  for (; sent < own; receive()) {
    if (client.send(source.first(8), 0, DAT_COMPLETION_SUPPRESS_FLAG) == DAT_SUCCESS) ++sent;
  }
  over = true;
  intruder.join();
  while (received < own + intrusions) receive();
  expect_quiet(server.receives);
}

// The sender of a streaming link makes no fence between its message and its look at the receiver's state.
TEST_F(ShortCuts, EverySendThatSucceedsArrivesThoughTheReceiverDisconnects) {
  for (int round = 0; round < rounds(10, 2000); ++round) {
    for (int receives = 0; receives < 64; ++receives) ok(server.receive(sink, 1));
    Thread receiver{[&] {
      expect_received(1, 8);
      ok(server.disconnect());
    }};
    uint64_t sent = 0;
    for (;; ++sent) {
      ok(client.send(source.first(8), 1));
      if (status_of(poll_event(client.requests)) != DAT_DTO_SUCCESS) break;
      sched_yield();
    }
    receiver.join();
    uint64_t received = 1;
    for (int left = 63; left != 0; --left) received += status_of(poll_event(server.receives)) == 0 ? 1 : 0;
    ASSERT_GE(received, sent);
    reconnect();
    warm_up();
  }
}

}  // namespace
}  // namespace dapple::test
