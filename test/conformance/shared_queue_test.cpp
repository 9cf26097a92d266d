// Shared receive queues and watermarks.
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "test/support/side.h"

namespace dapple::test {
namespace {

constexpr size_t slot = 256;

class SharedQueue : public testing::Test, public TwoSides {
 protected:
  struct Link {
    Endpoint client;
    Endpoint server;
  };

  [[nodiscard]] Link join(const EndpointOptions& options = {}) const {
    EndpointOptions shared = options;
    shared.srq = srq;
    const Link made{client_side.endpoint(), server_side.endpoint(shared)};
    connect(made.client, server_side, made.server);
    return made;
  }

  // Buffers are numbered in posting order.
  DAT_RETURN offer() {
    DAT_LMR_TRIPLET segment = slots.slot(offered, slot).local();
    const DAT_RETURN code = dat_srq_post_recv(srq, 1, &segment, cookie(offered));
    if (code == DAT_SUCCESS) ++offered;
    return code;
  }
  void offer(int count, Where where = {}) {
    for (; count > 0; --count) ok(offer(), where);
  }

  void send(const Link& over, uint64_t pattern, Where where = {}) const {
    sources.slot(pattern, slot).fill(pattern);
    ok(over.client.send(sources.slot(pattern, slot), pattern), where);
  }
  void deliver(const Link& over, uint64_t pattern, Where where = {}) const {
    send(over, pattern, where);
    over.client.expect_request(pattern, DAT_DTO_SUCCESS, where);
  }

  // Any buffer may be used, but each only once.
  void expect_message(const Link& over, uint64_t pattern, Where where = {}) {
    const DAT_EVENT event = expect_event(over.server.receives, DAT_DTO_COMPLETION_EVENT, where);
    const DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    if (data.status != DAT_DTO_SUCCESS) fail("unexpected " + describe(event), where);
    require(data.ep_handle == over.server.handle, "the completion names the endpoint", where);
    require(data.transfered_length == slot && slots.slot(cookie_of(event), slot).holds(pattern),
            "the message is intact", where);
    require(used.insert(cookie_of(event)).second, "a buffer is used once", where);
  }

  [[nodiscard]] DAT_SRQ_PARAM query() const {
    DAT_SRQ_PARAM parameters{};
    ok(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters));
    return parameters;
  }
  [[nodiscard]] std::pair<int, int> counts() const {
    return {query().available_dto_count, query().outstanding_dto_count};
  }

  void expect_async(DAT_HANDLE object, int reason, Where where = {}) const {
    const DAT_ASYNCH_ERROR_EVENT_DATA data =
        expect_event(server_side.async, DAT_ASYNC_ERROR_EP_BROKEN, where).event_data.asynch_error_event_data;
    require(data.dat_handle == object && data.reason == reason, "the event names its object and reason",
            where);
  }

  DAT_SRQ_HANDLE srq = server_side.srq(8);
  Buffer slots = server_side.buffer(256 * slot);
  Buffer sources = client_side.buffer(256 * slot);
  uint64_t offered = 0;
  std::set<uint64_t> used;
  Link link = join();
};

TEST_F(SharedQueue, QueryFollowsABufferThroughItsLife) {
  const DAT_SRQ_PARAM found = query();
  EXPECT_EQ(found.ia_handle, server_side.ia);
  EXPECT_EQ(found.pz_handle, server_side.pz);
  EXPECT_EQ(found.srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_GE(found.max_recv_dtos, 8);
  EXPECT_GE(found.max_recv_iov, 2);
  EXPECT_EQ(found.low_watermark, 0);
  EXPECT_EQ(link.server.query().srq_handle, srq);

  offer(3);
  EXPECT_EQ(counts(), std::pair(3, 3));
  deliver(link, 1);
  eventually([&] { return counts().first == 2; });
  EXPECT_EQ(counts(), std::pair(2, 3));
  expect_message(link, 1);
  EXPECT_EQ(counts(), std::pair(2, 2));
}

TEST_F(SharedQueue, ConnectionsShareBuffersAndKeepTheirOwnOrder) {
  const std::array links{link, join(), join()};
  for (uint64_t round = 0; round < static_cast<uint64_t>(scaled(30, 3)); ++round) {
    offer(6);
    for (uint64_t message = 0; message < 6; ++message) send(links.at(message % 3), round * 6 + message);
    for (uint64_t message = 0; message < 6; ++message) {
      expect_message(links.at(message % 3), round * 6 + message);
      links.at(message % 3).client.expect_request(round * 6 + message);
    }
  }
  EXPECT_EQ(counts(), std::pair(0, 0));
  expect_delivery(server_side, link.server, client_side, link.client);
}

TEST_F(SharedQueue, SendersWaitWhileItIsEmpty) {
  const Link other = join();
  send(link, 1);
  send(other, 2);
  send(link, 3);
  expect_quiet(link.client.requests);
  offer(3);
  link.client.expect_request(1);  // Although the server makes no further call.
  link.client.expect_request(3);
  other.client.expect_request(2);
  expect_message(other, 2);
  expect_message(link, 1);
  expect_message(link, 3);
}

TEST_F(SharedQueue, LargeScatteredEmptyAndImmediateMessages) {
  constexpr size_t size = 150'000;
  const Buffer sink = server_side.buffer(size);
  std::array segments{sink.first(70'001).local(), sink.from(70'001).local()};
  ok(dat_srq_post_recv(srq, 2, segments.data(), cookie(1)));
  ok(link.client.send(client_side.filled(size, 1), 1));
  link.server.expect_receive(1, size);
  EXPECT_TRUE(sink.holds(1));

  ok(dat_srq_post_recv(srq, 0, nullptr, cookie(2)));
  ok(link.client.send(Buffer{}, 2));
  link.server.expect_receive(2, 0);

  ok(dat_srq_post_recv(srq, 0, nullptr, cookie(3)));
  ok(link.client.write_immediate(client_side.filled(100, 3), sink.remote(), 42, 3));
  EXPECT_EQ(extension_data(link.server.expect_receive(3, 100)).val.immed.data, 42U);
  EXPECT_TRUE(sink.first(100).holds(3));
}

TEST_F(SharedQueue, DisconnectLeavesUntakenBuffersAndResetKeepsTheLink) {
  offer(4);
  deliver(link, 1);
  ok(link.client.disconnect());
  link.client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  link.server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_message(link, 1);
  expect_empty(link.server.receives);
  EXPECT_EQ(counts(), std::pair(3, 3));
  // dtestsrq blocks until this comes.
  const DAT_EVENT event = expect_event(server_side.async, DAT_ASYNC_ERROR_EP_BROKEN);
  EXPECT_EQ(event.event_data.asynch_error_event_data.dat_handle, link.server.handle);
  expect_quiet(server_side.async);

  ok(dat_ep_reset(link.client.handle));
  ok(dat_ep_reset(link.server.handle));
  connect(link.client, server_side, link.server);
  deliver(link, 2);
  expect_message(link, 2);
}

TEST_F(SharedQueue, OversizedMessageBreaksOnlyItsConnection) {
  const Link other = join();
  offer(2);
  ok(link.client.send(sources.first(slot + 1), 1));
  EXPECT_EQ(status_name(status_of(next_event(link.server.receives))), "LOCAL_LENGTH");
  link.server.expect(DAT_CONNECTION_EVENT_BROKEN);
  link.client.expect_request(1, DAT_DTO_ERR_REMOTE_RESPONDER);
  deliver(other, 2);
  expect_message(other, 2);
}

TEST_F(SharedQueue, BuffersBelongToTheQueuesZone) {
  if (server_side.provider.srq_ep_pz_difference_supported == DAT_FALSE) {
    const DAT_EP_ATTR attributes = usual_attributes();
    DAT_EP_HANDLE made = DAT_HANDLE_NULL;
    EXPECT_NE(dat_ep_create_with_srq(server_side.ia, server_side.zone(), link.server.receives,
                                     link.server.requests, link.server.connection, srq, &attributes, &made),
              DAT_SUCCESS);
    return;
  }
  const Link elsewhere = join({.pz = server_side.zone()});
  offer(1);
  deliver(elsewhere, 1);
  expect_message(elsewhere, 1);
}

TEST_F(SharedQueue, MisuseIsRefused) {
  refused(link.server.receive(slots, 0), DAT_INVALID_STATE);
  refused(dat_srq_free(srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
  DAT_HANDLE made = DAT_HANDLE_NULL;
  for (DAT_SRQ_ATTR attributes : {DAT_SRQ_ATTR{0, 1, 0}, {-1, 1, 0}, {8, -1, 0}, {8, 1, -1}}) {
    refused(dat_srq_create(server_side.ia, server_side.pz, &attributes, &made), DAT_INVALID_PARAMETER);
  }
  DAT_SRQ_ATTR huge{INT32_MAX, 1, 0};
  for (const DAT_RETURN code :
       {dat_srq_create(server_side.ia, server_side.pz, &huge, &made), dat_srq_resize(srq, INT32_MAX)}) {
    EXPECT_TRUE(has_type(code, DAT_INVALID_PARAMETER) || has_type(code, DAT_INSUFFICIENT_RESOURCES))
        << code_name(code);
  }
  std::vector<DAT_LMR_TRIPLET> segments(static_cast<size_t>(query().max_recv_iov) + 1,
                                        slots.first(1).local());
  for (const DAT_COUNT count : {-1, query().max_recv_iov + 1}) {
    refused(dat_srq_post_recv(srq, count, segments.data(), {}), DAT_INVALID_PARAMETER);
  }
  for (const DAT_COUNT depth : {0, -1}) refused(dat_srq_resize(srq, depth), DAT_INVALID_PARAMETER);
  for (const DAT_COUNT mark : {-5, query().max_recv_dtos + 1})
    refused(dat_srq_set_lw(srq, mark), DAT_INVALID_PARAMETER);
  refused(dat_ep_set_watermark(link.server.handle, -5, DAT_WATERMARK_INFINITE), DAT_INVALID_PARAMETER);
  refused(dat_ep_set_watermark(link.server.handle, DAT_WATERMARK_INFINITE, -5), DAT_INVALID_PARAMETER);

  offer(query().max_recv_dtos);
  refused(offer(), DAT_INSUFFICIENT_RESOURCES);
  deliver(link, 1);
  ok(dat_ep_free(link.server.handle));
  ok(dat_srq_free(srq));
  DAT_EVENT event{};
  (void)dat_evd_dequeue(link.server.receives, &event);  // A completion may outlive its queue.
}

TEST_F(SharedQueue, ResizeLosesNoBuffer) {
  offer(8);
  refused(dat_srq_resize(srq, 7), DAT_INVALID_STATE);
  deliver(link, 0);
  ok(dat_srq_resize(srq, 100));
  EXPECT_GE(query().max_recv_dtos, 100);
  offer(92);
  expect_message(link, 0);
  for (uint64_t pattern = 1; pattern < 100; ++pattern) {  // The server's program takes no part.
    deliver(link, pattern);
  }
  for (uint64_t pattern = 1; pattern < 100; ++pattern) expect_message(link, pattern);

  ok(dat_srq_set_lw(srq, 20));
  refused(dat_srq_resize(srq, 19), DAT_INVALID_STATE);
  ok(dat_srq_resize(srq, 20));
}

TEST_F(SharedQueue, LowWatermarkFiresOnceForEachArming) {
  offer(4);
  ok(dat_srq_set_lw(srq, 3));
  EXPECT_EQ(query().low_watermark, 3);
  deliver(link, 1);
  expect_quiet(server_side.async);
  deliver(link, 2);
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);  // Although nobody looks at the receive EVD.
  deliver(link, 3);
  expect_quiet(server_side.async);

  ok(dat_srq_set_lw(srq, 3));  // The count is below it already.
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  ok(dat_srq_set_lw(srq, 1));
  ok(dat_srq_set_lw(srq, 0));
  deliver(link, 4);
  expect_quiet(server_side.async);
}

// A device signals its limit as the message starts, long before the completion.
TEST_F(SharedQueue, LowWatermarkFiresForALongMessage) {
  const Buffer landing = server_side.buffer(1U << 19U);
  DAT_LMR_TRIPLET segment = landing.local();
  ok(dat_srq_post_recv(srq, 1, &segment, cookie(0)));
  ok(dat_srq_set_lw(srq, 1));
  ok(link.client.send(client_side.buffer(landing.size), 1));
  link.client.expect_request(1);
  expect_async(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

TEST_F(SharedQueue, IdleEndpointHoldsNoBuffers) {
  offer(4);
  deliver(link, 1);
  expect_message(link, 1);
  DAT_COUNT held = -1;
  DAT_COUNT span = -1;
  ok(dat_ep_recv_query(link.server.handle, &held, &span));
  EXPECT_EQ(held, 0);
  EXPECT_EQ(span, 0);
}

// An endpoint without a shared queue holds every receive that was posted to it.
class Watermarks : public SharedQueue {
 protected:
  Watermarks() { connect(client, server_side, server); }

  Endpoint client = client_side.endpoint();
  Endpoint server = server_side.endpoint();
};

TEST_F(Watermarks, QueryCountsHeldReceives) {
  for (uint64_t id = 0; id < 3; ++id) ok(server.receive(Buffer{}, id));
  ok(client.send(Buffer{}, 0));
  server.expect_receive(0, 0);
  DAT_COUNT held = -1;
  DAT_COUNT span = -1;
  ok(dat_ep_recv_query(server.handle, &held, nullptr));
  ok(dat_ep_recv_query(server.handle, nullptr, &span));
  EXPECT_EQ(held, 2);
  EXPECT_EQ(span, 2);
}

TEST_F(Watermarks, SoftOneFiresOnceForEachArming) {
  ok(dat_ep_set_watermark(server.handle, 2, DAT_WATERMARK_INFINITE));
  EXPECT_EQ(server.query().ep_attr.srq_soft_hw, 2);
  for (uint64_t id = 0; id < 2; ++id) ok(server.receive(Buffer{}, id));
  expect_quiet(server_side.async);
  for (uint64_t id = 2; id < 5; ++id) ok(server.receive(Buffer{}, id));
  expect_async(server.handle, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  expect_quiet(server_side.async);
  ok(dat_ep_set_watermark(server.handle, 4, DAT_WATERMARK_INFINITE));
  expect_async(server.handle, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  EXPECT_EQ(server.state(), DAT_EP_STATE_CONNECTED);
}

TEST_F(Watermarks, HardOneBreaksTheConnection) {
  ok(dat_ep_set_watermark(server.handle, DAT_WATERMARK_INFINITE, 2));
  for (uint64_t id = 0; id < 2; ++id) ok(server.receive(Buffer{}, id));
  expect_quiet(server.connection);
  ok(server.receive(Buffer{}, 2));
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
  for (uint64_t id = 0; id < 3; ++id) server.expect_failed_receive(id);
  client.expect_end();
}

}  // namespace
}  // namespace dapple::test
