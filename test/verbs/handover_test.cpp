// A thread that keeps polling an EVD gets completions straight from the CQ. The conformance suite's
// connections are mostly too fresh for that, so order and contents are checked again here.
#include <gtest/gtest.h>

#include "test/verbs/environment.h"
#include "test/verbs/loop.h"

namespace dapple::test {
namespace {

// The parameter is a row, and so a way of polling.
class Handover : public testing::TestWithParam<const char*> {
 protected:
  // Biases both locks to this thread.
  void warm_up() const {
    DAT_EVENT event;
    for (int poll = 0; poll < 1100; ++poll) {
      require(dat_evd_dequeue(client.requests, &event) != DAT_SUCCESS &&
                  dat_evd_dequeue(server.receives, &event) != DAT_SUCCESS,
              "no event is left over");
    }
  }

  static void expect_polled(const Endpoint& endpoint, DAT_EVD_HANDLE evd, uint64_t id, size_t length,
                            DAT_DTOS operation, Where where = {}) {
    const DAT_EVENT event = poll_event(evd, where);
    const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
    if (event.event_number != DAT_DTO_COMPLETION_EVENT || event.evd_handle != evd ||
        done.ep_handle != endpoint.handle || done.user_cookie.as_64 != id || done.status != DAT_DTO_SUCCESS ||
        done.transfered_length != length || done.operation != operation) {
      fail("unexpected " + describe(event), where);
    }
  }

  const Setting row{"DAPPLE_HCA", GetParam()};
  Loop loop{cma};
  const Endpoint& client = loop.client;
  const Endpoint& server = loop.server;
  const Buffer source = loop.side.filled(128, 1);
  const Buffer sink = loop.side.buffer(128);
};

TEST_P(Handover, BurstsKeepTheirOrderAndSuppressedSendsStaySilent) {
  for (const uint64_t burst : {1U, 2U, 3U, 16U, 17U, 30U}) {
    for (const uint64_t phase : {0U, 1U}) {
      const auto suppressed = [&](uint64_t id) { return id != burst && id % 2 == phase; };
      warm_up();
      for (uint64_t id = 1; id <= burst; ++id) {
        ok(server.receive(sink, id));
        ok(client.send(source.first(4 * id), id, suppressed(id) ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
      }
      for (uint64_t id = 1; id <= burst; ++id) {
        expect_polled(server, server.receives, id, 4 * id, DAT_DTO_RECEIVE);
        if (!suppressed(id)) expect_polled(client, client.requests, id, 4 * id, DAT_DTO_SEND);
      }
    }
  }
}

TEST_P(Handover, EachOperationKeepsItsName) {
  warm_up();
  ok(client.write(source, sink.remote(), 1));
  expect_polled(client, client.requests, 1, source.size, DAT_DTO_RDMA_WRITE);
  ok(client.read(sink, source.remote(), 2));
  expect_polled(client, client.requests, 2, source.size, DAT_DTO_RDMA_READ);
  warm_up();
  ok(server.receive(Buffer{}, 3));
  ok(client.write_immediate(source, sink.remote(), 77, 3));
  EXPECT_EQ(extension_data(poll_event(server.receives)).type, DAT_IB_RDMA_WRITE_IMMED_DATA);
  EXPECT_EQ(extension_data(poll_event(client.requests)).type, DAT_IB_RDMA_WRITE_IMMED);
}

TEST_P(Handover, FailuresAreNotTakenForSuccesses) {
  warm_up();
  ok(server.receive(sink.first(8), 1));
  ok(client.send(source, 1));
  EXPECT_EQ(status_of(poll_event(server.receives)), DAT_DTO_ERR_LOCAL_LENGTH);
  EXPECT_NE(status_of(poll_event(client.requests)), DAT_DTO_SUCCESS);
}

INSTANTIATE_TEST_SUITE_P(ClassicAndExtended, Handover, testing::Values("rxe", "mlx5"),
                         [](const auto& test) { return std::string{test.param}; });

}  // namespace
}  // namespace dapple::test
