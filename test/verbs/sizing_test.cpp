// Decisions for devices that no test can have, as functions of what they report.
#include "providers/verbs/sizing.h"

#include <gtest/gtest.h>

#include <bit>

namespace dapple::verbs {
namespace {

const Family& connect_x5 = identify(0x02c9, 4119);

// The arithmetic of mlx5_calc_sq_size, for a reliable queue pair that can bind windows.
int create_on_mlx5(const QueueSizes& sizes, uint32_t segments) {
  constexpr uint32_t for_a_bind = 192;
  constexpr uint32_t block = 64;
  const uint32_t payload = std::max(16 * segments, (4 + sizes.inline_size + 15) / 16 * 16);
  const uint32_t blocks = (for_a_bind + payload + block - 1) / block;
  return blocks * block <= 512 && std::bit_ceil((sizes.requests + 2) * blocks) <= 32768 ? 0 : EINVAL;
}

TEST(Sizing, Mlx5GetsAShorterSendQueueAndKeepsItsInlineData) {
  QueueSizes sizes{4096, 32768, 64};
  EXPECT_EQ(negotiate(sizes, [](const QueueSizes& asked) { return create_on_mlx5(asked, 17); }), 0);
  EXPECT_EQ(sizes.requests, 2048U);
  EXPECT_EQ(sizes.receives, 32768U);
  EXPECT_EQ(sizes.inline_size, 64U);
}

TEST(Sizing, TooMuchInlineDataCostsNoDepth) {
  QueueSizes sizes{1024, 1024, 4096};
  EXPECT_EQ(negotiate(sizes, [](const QueueSizes& asked) { return create_on_mlx5(asked, 4); }), 0);
  EXPECT_EQ(sizes.requests, 1024U);
  EXPECT_EQ(sizes.receives, 1024U);
  EXPECT_EQ(sizes.inline_size, 256U);
}

TEST(Sizing, AReceiveQueueThatIsTooLongCostsNothingElse) {
  QueueSizes sizes{1024, 32768, 64};
  EXPECT_EQ(negotiate(sizes, [](const QueueSizes& asked) { return asked.receives > 10000 ? EINVAL : 0; }), 0);
  EXPECT_EQ(sizes.requests, 1024U);
  EXPECT_EQ(sizes.receives, 8192U);
  EXPECT_EQ(sizes.inline_size, 64U);
}

TEST(Sizing, OtherRefusalsAreFinal) {
  QueueSizes sizes{1024, 1024, 64};
  EXPECT_EQ(negotiate(sizes, [](const QueueSizes&) { return ENOMEM; }), ENOMEM);
  EXPECT_EQ(sizes.requests, 1024U);
  EXPECT_EQ(negotiate(sizes, [](const QueueSizes&) { return EINVAL; }), EINVAL);
}

TEST(Sizing, Mlx5ReportsTheMostSegmentsThatItCanHave) {
  ibv_device_attr reported{};
  reported.max_sge = 30;
  reported.max_srq = 1000;
  reported.max_srq_sge = 31;
  const uint32_t limit = segment_limit(reported, connect_x5.quirks);
  EXPECT_EQ(create_on_mlx5({16, 16, 64}, limit), 0);
  EXPECT_EQ(create_on_mlx5({16, 16, 64}, limit + 1), EINVAL);
  EXPECT_EQ(segment_limit(reported, Quirks{}), 30U);
}

TEST(Sizing, EveryRequestIsSignalledWhereAMarkerCannotFollowAnError) {
  const Hca& bnxt_re = identify(0x14e4, 0x16d7).hca;
  const Hca& cxgb4 = identify(0x1425, 0x6408).hca;
  EXPECT_EQ(signal_interval(bnxt_re, IBV_TRANSPORT_IB, IBV_QPT_RC, 256), 1U);
  EXPECT_EQ(signal_interval(cxgb4, IBV_TRANSPORT_IWARP, IBV_QPT_RC, 256), 1U);
  EXPECT_EQ(signal_interval(connect_x5.hca, IBV_TRANSPORT_IB, IBV_QPT_UD, 256), 1U);
  EXPECT_EQ(signal_interval(connect_x5.hca, IBV_TRANSPORT_IB, IBV_QPT_RC, 256), 32U);
}

}  // namespace
}  // namespace dapple::verbs
