// Each limit that an adapter reports, just below and just above.
#include <gtest/gtest.h>

#include <array>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class ReportedLimits : public testing::Test, public Pair {
 protected:
  DAT_RETURN create_endpoint(DAT_COUNT DAT_EP_ATTR::*field, DAT_COUNT wanted, DAT_COUNT& granted) const {
    DAT_EP_ATTR attributes = usual_attributes();
    attributes.*field = wanted;
    Endpoint made;
    const DAT_RETURN code = dat_ep_create(client_side.ia, client_side.pz, client.receives, client.requests,
                                          client.connection, &attributes, &made.handle);
    if (code != DAT_SUCCESS) return code;
    granted = made.query().ep_attr.*field;
    return dat_ep_free(made.handle);
  }

  const DAT_IA_ATTR& limits = client_side.limits;
};

TEST_F(ReportedLimits, TransferAboveTheLargestIsRefusedAtOnce) {
  const Buffer local = client_side.buffer(64);
  const DAT_RMR_TRIPLET remote = server_side.buffer(64).remote();
  const uint32_t too_long = limits.max_message_size + 1;
  ASSERT_EQ(limits.max_rdma_size, limits.max_message_size);
  for (const DAT_COUNT count : {1, 2}) {
    std::array<DAT_LMR_TRIPLET, 2> segments{local.local(), local.local()};
    segments[0].segment_length = too_long - (count == 1 ? 0 : segments[1].segment_length);
    constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;
    refused(dat_ep_post_send(client.handle, count, segments.data(), {}, flags), DAT_LENGTH_ERROR);
    refused(dat_ep_post_rdma_write(client.handle, count, segments.data(), {}, &remote, flags),
            DAT_LENGTH_ERROR);
    refused(dat_ep_post_rdma_read(client.handle, count, segments.data(), {}, &remote, flags),
            DAT_LENGTH_ERROR);
    refused(dat_ib_post_rdma_write_immed(client.handle, count, segments.data(), cookie(0), &remote, 1, flags),
            DAT_LENGTH_ERROR);
  }
  expect_empty(client.requests);
  expect_healthy();
}

// Unless the run is a full one, the transfer is shorter, but in as many segments.
TEST_F(ReportedLimits, LargestTransferArrivesInTheMostSegments) {
  const DAT_COUNT count = limits.max_iov_segments_per_dto;
  const size_t total = is_full_run() ? limits.max_message_size : 200'000;
  EndpointOptions options;
  options.attributes.max_request_iov = options.attributes.max_rdma_write_iov = count;
  options.attributes.max_recv_dtos = options.attributes.max_request_dtos = 4;
  reconnect(options);
  const size_t each = (total + static_cast<size_t>(count) - 1) / static_cast<size_t>(count);
  const Buffer source = client_side.filled(each, 1);
  const Buffer sink = server_side.buffer(total);
  std::vector<DAT_LMR_TRIPLET> segments(static_cast<size_t>(count) + 1, source.local());
  segments[0].segment_length -= static_cast<uint32_t>(each * static_cast<size_t>(count) - total);
  constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;
  refused(dat_ep_post_send(client.handle, count + 1, segments.data(), {}, flags), DAT_INVALID_PARAMETER);

  const DAT_RMR_TRIPLET remote = sink.remote();
  ok(server.receive(sink, 1));
  ok(dat_ep_post_send(client.handle, count, segments.data(), cookie(1), flags));
  server.expect_receive(1, total);
  client.expect_request(1);
  EXPECT_TRUE(sink.from(total - each).holds(1));
  sink.from(total - each).clear();
  ok(dat_ep_post_rdma_write(client.handle, count, segments.data(), cookie(2), &remote, flags));
  client.expect_request(2);
  EXPECT_TRUE(sink.from(total - each).holds(1));
  const Buffer back = client_side.buffer(total);
  ok(client.read(back, remote, 3));
  client.expect_request(3);
  EXPECT_TRUE(back.from(total - each).holds(1));
}

TEST_F(ReportedLimits, EndpointGetsEachMaximumAndNoMore) {
  using Field = DAT_COUNT DAT_EP_ATTR::*;
  for (const auto& [field, most] :
       {std::pair<Field, DAT_COUNT>{&DAT_EP_ATTR::max_recv_dtos, limits.max_dto_per_ep},
        {&DAT_EP_ATTR::max_request_dtos, limits.max_dto_per_ep},
        {&DAT_EP_ATTR::max_recv_iov, limits.max_iov_segments_per_dto},
        {&DAT_EP_ATTR::max_request_iov, limits.max_iov_segments_per_dto},
        {&DAT_EP_ATTR::max_rdma_read_in, limits.max_rdma_read_per_ep_in},
        {&DAT_EP_ATTR::max_rdma_read_out, limits.max_rdma_read_per_ep_out}}) {
    SCOPED_TRACE(most);
    DAT_COUNT granted = 0;
    ok(create_endpoint(field, most, granted));
    EXPECT_EQ(granted, most);
    const DAT_RETURN code = create_endpoint(field, most + 1, granted);
    if (code != DAT_SUCCESS) refused(code, DAT_INVALID_PARAMETER);
    EXPECT_EQ(granted, most);
  }
}

TEST_F(ReportedLimits, DeepestQueuesFillAndDeliverInOrder) {
  const auto depth = static_cast<uint64_t>(scaled(limits.max_dto_per_ep, 100));
  EndpointOptions options;
  options.attributes.max_recv_dtos = options.attributes.max_request_dtos = static_cast<DAT_COUNT>(depth);
  reconnect(options, options);
  for (uint64_t id = 0; id < depth; ++id) ok(client.receive(Buffer{}, id));
  refused(client.receive(Buffer{}, depth), DAT_INSUFFICIENT_RESOURCES);
  for (uint64_t id = 0; id < depth; ++id) ok(client.send(Buffer{}, id));
  refused(client.send(Buffer{}, depth), DAT_INSUFFICIENT_RESOURCES);
  for (uint64_t id = 0; id < depth; ++id) ok(server.receive(Buffer{}, id));
  for (uint64_t id = 0; id < depth; ++id) server.expect_receive(id, 0);
  for (uint64_t id = 0; id < depth; ++id) client.expect_request(id);
}

TEST_F(ReportedLimits, DeepestSharedQueueFills) {
  DAT_SRQ_ATTR attributes{limits.max_recv_per_srq + 1, 1, DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  refused(dat_srq_create(client_side.ia, client_side.pz, &attributes, &srq), DAT_INVALID_PARAMETER);
  const DAT_COUNT depth = scaled(limits.max_recv_per_srq, 100);
  srq = client_side.srq(depth);
  for (DAT_COUNT count = 0; count < depth; ++count) ok(dat_srq_post_recv(srq, 0, nullptr, {}));
  refused(dat_srq_post_recv(srq, 0, nullptr, {}), DAT_INSUFFICIENT_RESOURCES);
}

TEST_F(ReportedLimits, LongestEvdFills) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  refused(
      dat_evd_create(client_side.ia, limits.max_evd_qlen + 1, DAT_HANDLE_NULL, DAT_EVD_SOFTWARE_FLAG, &evd),
      DAT_INSUFFICIENT_RESOURCES);
  const DAT_COUNT length = rounds(10'000, limits.max_evd_qlen);
  evd = client_side.evd(DAT_EVD_SOFTWARE_FLAG, length);
  const DAT_EVENT event{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}, {}};
  for (DAT_COUNT count = 0; count < length; ++count) ok(dat_evd_post_se(evd, &event));
  refused(dat_evd_post_se(evd, &event), DAT_QUEUE_FULL);
}

TEST_F(ReportedLimits, LateEvdsWorkAsTheFirstDo) {
  for (int count = 0; count < (is_own_transport() ? 600 : 10); ++count) {
    for (const Side* side : {&client_side, &server_side}) side->evd(DAT_EVD_DTO_FLAG, 1);
  }
  expect_healthy();
  reconnect();
  ok(server.receive(Buffer{}, 1));
  {
    const Thread sleeper{[&] { server.expect_receive(1, 0); }};
    sleeper.wait_until_asleep();
    ok(client.send(Buffer{}, 1));
  }
  client.expect_request(1);
  expect_healthy();
}

// The rule is the core's, and an emulator would take long over it.
TEST(SharedMemoryOnly, AsyncEvdThatIsNeverEmptiedStopsGrowing) {
  const Side side;
  DAT_EVD_PARAM queue{};
  ok(dat_evd_query(side.async, DAT_EVD_FIELD_ALL, &queue));
  const DAT_COUNT most = queue.evd_qlen + 65'536;
  const Endpoint endpoint = side.endpoint();
  ok(endpoint.receive(Buffer{}, 1));
  for (DAT_COUNT count = 0; count < most + 10; ++count)
    ok(dat_ep_set_watermark(endpoint.handle, 0, DAT_WATERMARK_INFINITE));
  DAT_COUNT kept = 0;
  for (DAT_EVENT event{}; dat_evd_dequeue(side.async, &event) == DAT_SUCCESS;) ++kept;
  EXPECT_EQ(kept, most);
}

TEST_F(ReportedLimits, AnyQualifierLiesInItsRange) {
  for (int count = 0; count < scaled(50, 5); ++count) {
    const DAT_CONN_QUAL qualifier = server_side.listen().address.qualifier;
    EXPECT_TRUE(qualifier >= 12000 && qualifier <= 30999) << qualifier;
  }
}

// Makes that many on an adapter of its own, and then one more after freeing one. Only a full run goes to
// limits above 2^18, and none to a device's, which other programs share.
void expect_most(DAT_COUNT DAT_IA_ATTR::*limit, DAT_RETURN (*free)(DAT_HANDLE),
                 const std::function<DAT_RETURN(Side&, DAT_HANDLE*)>& create, DAT_COUNT present = 0) {
  Side side;
  const DAT_COUNT most = side.limits.*limit;
  const bool goes_to_limit = is_own_transport() && most <= rounds(1 << 18, INT32_MAX);
  DAT_HANDLE last = DAT_HANDLE_NULL;
  for (DAT_COUNT count = present; count < (goes_to_limit ? most : std::min(most, 100)); ++count)
    ok(create(side, &last));
  if (goes_to_limit) refused(create(side, &last), DAT_INSUFFICIENT_RESOURCES);
  ok(free(last));
  ok(create(side, &last));
}

TEST(ReportedCounts, Zones) {
  expect_most(
      &DAT_IA_ATTR::max_pzs, dat_pz_free,
      [](Side& side, DAT_HANDLE* made) { return dat_pz_create(side.ia, made); }, 1);
}

TEST(ReportedCounts, Regions) {
  static std::array<uint8_t, 8> memory{};
  expect_most(&DAT_IA_ATTR::max_lmrs, dat_lmr_free, [](Side& side, DAT_HANDLE* made) {
    return dat_lmr_create(side.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, memory.size(), side.pz,
                          DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, made, nullptr, nullptr, nullptr, nullptr);
  });
}

TEST(ReportedCounts, Windows) {
  expect_most(&DAT_IA_ATTR::max_rmrs, dat_rmr_free,
              [](Side& side, DAT_HANDLE* made) { return dat_rmr_create(side.pz, made); });
}

TEST(ReportedCounts, Evds) {
  expect_most(&DAT_IA_ATTR::max_evds, dat_evd_free, [](Side& side, DAT_HANDLE* made) {
    return dat_evd_create(side.ia, 1, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, made);
  });
}

TEST(ReportedCounts, SharedQueues) {
  expect_most(&DAT_IA_ATTR::max_srqs, dat_srq_free, [](Side& side, DAT_HANDLE* made) {
    DAT_SRQ_ATTR attributes{1, 1, DAT_SRQ_LW_DEFAULT};
    return dat_srq_create(side.ia, side.pz, &attributes, made);
  });
}

TEST(ReportedCounts, Endpoints) {
  expect_most(&DAT_IA_ATTR::max_eps, dat_ep_free, [](Side& side, DAT_HANDLE* made) {
    DAT_EP_ATTR attributes = usual_attributes();
    attributes.max_recv_dtos = attributes.max_request_dtos = 1;
    return dat_ep_create(side.ia, side.pz, DAT_HANDLE_NULL, DAT_HANDLE_NULL, DAT_HANDLE_NULL, &attributes,
                         made);
  });
}

}  // namespace
}  // namespace dapple::test
