// Misuse other than bad handles, as a DAT 1.2 program sees it. The rules are the conformance suite's; what is
// checked here is that translation neither trips over the bad value nor loses the verdict.
#include <algorithm>
#include <functional>

#include "test/dat12/fixture.h"

namespace dapple::test12 {
namespace {

struct Misuse : Connected {
  static DAT_DTO_COMPLETION_STATUS next_status(DAT_EVD_HANDLE evd) {
    return expect_event(evd, DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data.status;
  }

  DAT_LMR_TRIPLET segment = client.local(0, 100);
  DAT_RMR_TRIPLET target = server.remote(0, 100);
};

TEST_F(Misuse, BadCountsAndNullListsQueueNothing) {
  DAT_SRQ_ATTR attributes{.max_recv_dtos = 4, .max_recv_iov = 1, .low_watermark = 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  ok(dat_srq_create(client.ia, client.pz, &attributes, &srq));
  DAT_EP_HANDLE ep = client.ep;
  const std::array<std::function<DAT_RETURN(DAT_COUNT, DAT_LMR_TRIPLET*)>, 5> posts{
      [&](auto count, auto* list) { return dat_ep_post_send(ep, count, list, {}, plain); },
      [&](auto count, auto* list) { return dat_ep_post_recv(ep, count, list, {}, plain); },
      [&](auto count, auto* list) { return dat_ep_post_rdma_write(ep, count, list, {}, &target, plain); },
      [&](auto count, auto* list) { return dat_ep_post_rdma_read(ep, count, list, {}, &target, plain); },
      [&](auto count, auto* list) { return dat_srq_post_recv(srq, count, list, {}); }};
  std::vector<DAT_LMR_TRIPLET> segments(33, segment);
  for (const auto& post : posts) {
    for (const DAT_COUNT count : {-1, INT32_MIN, 32, 33, INT32_MAX}) {
      EXPECT_EQ(post(count, segments.data()), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2)) << count;
    }
    EXPECT_EQ(post(1, nullptr), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  }
  for (const auto post : {dat_ep_post_rdma_write, dat_ep_post_rdma_read}) {
    EXPECT_EQ(post(ep, 1, &segment, {}, nullptr, plain), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
  }

  server.receive(server.local(0, 100), 1);
  client.send(segment, 1);
  client.expect_completion(client.requests, 1, 100);
}

TEST_F(Misuse, AnEmptyRegionIsALengthError) {
  for (void* start : {static_cast<void*>(&segment), static_cast<void*>(nullptr)}) {
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    EXPECT_EQ(dat_lmr_create(client.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, 0, client.pz,
                             DAT_MEM_PRIV_ALL_FLAG, &lmr, nullptr, nullptr, nullptr, nullptr),
              error(DAT_LENGTH_ERROR));
  }
}

TEST_F(Misuse, SyncDoesNotReadAListOfImpossibleLength) {
  for (const auto sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
    EXPECT_EQ(sync(client.ia, &segment, ~DAT_VLEN{0}), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  }
}

TEST_F(Misuse, WrongStatesAndObjectsInUseAreNamed) {
  EXPECT_EQ(dat_ep_reset(client.ep), error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED));
  EXPECT_EQ(dat_pz_free(client.pz), error(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE));
  EXPECT_EQ(dat_evd_free(client.requests), error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
  EXPECT_EQ(dat_ia_close(client.ia, DAT_CLOSE_GRACEFUL_FLAG),
            error(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));

  ok(dat_ep_disconnect(client.ep, DAT_CLOSE_ABRUPT_FLAG));
  ok(dat_ep_reset(client.ep));
  EXPECT_EQ(dat_ep_post_send(client.ep, 1, &segment, {}, plain),
            error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED));
  for (const DAT_COUNT size : {-1, 257}) {
    EXPECT_EQ(
        dat_ep_connect(client.ep, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&server.address), server.qualifier,
                       patience, size, client.memory.data(), DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
        error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
  }
}

TEST_F(Misuse, FullQueuesRefuseMore) {
  DAT_EP_PARAM granted{};
  ok(dat_ep_query(client.ep, DAT_EP_FIELD_ALL, &granted));
  for (DAT_COUNT count = 0; count < granted.ep_attr.max_recv_dtos; ++count) client.receive(segment, 1);
  EXPECT_EQ(dat_ep_post_recv(client.ep, 1, &segment, {}, plain),
            error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP));

  DAT_EVD_HANDLE evd = client.evd(DAT_EVD_SOFTWARE_FLAG);
  const DAT_EVENT event{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}};
  for (int count = 0; count < 64; ++count) ok(dat_evd_post_se(evd, &event));
  EXPECT_EQ(dat_evd_post_se(evd, &event), error(DAT_QUEUE_FULL));
}

TEST_F(Misuse, WriteWhoseEndWrapsChangesNothing) {
  target.target_address = ~DAT_VADDR{0} - 10;
  segment = client.holding(0, std::string(100, 'x'));
  ok(dat_ep_post_rdma_write(client.ep, 1, &segment, {}, &target, plain));
  EXPECT_EQ(next_status(client.requests), DAT_DTO_ERR_REMOTE_ACCESS);
  expect_event(client.connection, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_EQ(std::ranges::count(server.memory, 'x'), 0);
}

TEST_F(Misuse, StaleKeyIsRefused) {
  ok(dat_lmr_free(server.lmr));
  ok(dat_ep_post_rdma_read(client.ep, 1, &segment, {}, &target, plain));
  EXPECT_EQ(next_status(client.requests), DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST_F(Misuse, SegmentOutsideItsRegionIsRefused) {
  server.receive(server.local(0, 100), 1);
  client.send(client.local(client.memory.size() - 99, 100), 1);
  EXPECT_EQ(next_status(client.requests), DAT_DTO_ERR_LOCAL_PROTECTION);
}

TEST_F(Misuse, MessageLongerThanItsReceiveFailsAtBothEnds) {
  server.receive(server.local(0, 99), 1);
  client.send(client.holding(0, std::string(100, 'x')), 1);
  EXPECT_EQ(next_status(server.receives), DAT_DTO_ERR_LOCAL_LENGTH);
  EXPECT_EQ(next_status(client.requests), DAT_DTO_ERR_REMOTE_RESPONDER);
  EXPECT_EQ(server.memory[99], '.');
}

}  // namespace
}  // namespace dapple::test12
