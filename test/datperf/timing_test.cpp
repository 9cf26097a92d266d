#include "dtest/datperf/timing.h"

#include <gtest/gtest.h>

#include <numeric>

namespace dapple::tool {
namespace {

TEST(Percentile, IsTheNearestRank) {
  std::vector<float> values(200);
  std::iota(values.rbegin(), values.rend(), 1.0F);
  EXPECT_EQ(percentile(values, 50), 100);
  EXPECT_EQ(percentile(values, 99), 198);
}

TEST(Percentile, OfFewValuesKeepsTheOutlier) {
  std::vector<float> values{900, 1, 2};
  EXPECT_EQ(percentile(values, 50), 2);
  EXPECT_EQ(percentile(values, 99), 900);
}

TEST(Laps, ShareOutTheTimeThatPassed) {
  Laps laps{1};
  const Stopwatch outer;
  laps.start();
  const Stopwatch inner;
  while (inner.seconds() < 1e-3) {
  }
  laps.lap();
  const Latency latency = laps.finish(2);

  EXPECT_GE(latency.mean, 500);
  EXPECT_LE(latency.mean, outer.microseconds() / 2);
  EXPECT_DOUBLE_EQ(latency.median, latency.mean);
}

}  // namespace
}  // namespace dapple::tool
