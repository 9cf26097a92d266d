// A ring's counters wrap after 2^32 messages, which is minutes of traffic. What was recorded long ago then
// seems to lie just ahead.
#include <gtest/gtest.h>

#include "providers/shm/mapping.h"
#include "providers/shm/ring_writer.h"

namespace dapple::shm {
namespace {

class Wrapping : public testing::Test {
 protected:
  Mapping mapping{create_memory_file("ring", sizeof(ConnectionSegment)), sizeof(ConnectionSegment)};
  Lane lane{mapping.as<ConnectionSegment>(), 0};
  Channel& channel = lane.channel;
  Riders riders;
  RingWriter ring{lane, riders, false};
};

TEST_F(Wrapping, CreditThatRodeOnAnAncientMessageIsNotTakenForANewOne) {
  riders.their_credit = to_word(Credit{.receives = 2 * descriptor_count, .shortest = 8});
  for (uint32_t published = 1; published <= 3 * descriptor_count; ++published) {
    ASSERT_FALSE(ring.has_credit()) << published;
    channel.credit = to_word(Credit{.receives = published, .shortest = 8});
    ASSERT_TRUE(ring.has_credit());
    ring.use_credit();
  }
  riders.their_credit = to_word(Credit{.receives = 3 * descriptor_count + 1, .shortest = 8});
  EXPECT_TRUE(ring.has_credit());
}

TEST_F(Wrapping, AncientSlotCountsAsConsumed) {
  for (int slot = 0; slot < 3; ++slot) ring.publish(Kind::small_send);
  channel.consumed = 1;
  ASSERT_TRUE(ring.refresh_consumed());
  for (const uint32_t age : {0U, 1U, 1U << 30, (1U << 31) + 1, 3U << 30}) {
    EXPECT_TRUE(ring.has_consumed(1 - age)) << age;
  }
  EXPECT_FALSE(ring.has_consumed(2));
  EXPECT_FALSE(ring.has_consumed(3));
}

TEST_F(Wrapping, CountThatRodeOnAnOldMessageIsIgnored) {
  for (int slot = 0; slot < 3; ++slot) ring.publish(Kind::small_write);
  channel.consumed = 2;
  ASSERT_TRUE(ring.refresh_consumed());
  for (const auto& [ridden, believed] : {std::pair{1U, 2U}, {4U, 2U}, {3U, 3U}}) {
    riders.their_consumed = ridden;
    ring.hear_consumed();
    EXPECT_EQ(ring.consumed(), believed) << ridden;
  }
}

TEST_F(Wrapping, CountInASlotThatStaysUnservedIsOverheardOnce) {
  const Lane opposite{mapping.as<ConnectionSegment>(), 1};
  opposite.slot(0).header = to_word(Header{1, Kind::small_send, 0, 0, 0});
  opposite.slot(0).body.credit = 2;
  for (int slot = 0; slot < 3; ++slot) {
    EXPECT_FALSE(ring.overhear_consumed(opposite.slots, true)) << slot;
    ring.publish(Kind::small_send);
  }
  opposite.slot(1).header = to_word(Header{2, Kind::small_send, 0, 0, 0});
  opposite.slot(1).body.credit = 2;
  riders.own_consumed = 1;
  EXPECT_TRUE(ring.overhear_consumed(opposite.slots, true));
}

TEST_F(Wrapping, OnlyACountOfSlotsThatWereNeverSentIsAFault) {
  for (int slot = 0; slot < 3; ++slot) ring.publish(Kind::small_write);
  riders.their_consumed = 2;
  ring.hear_consumed();
  for (const auto& [stored, sound] : {std::pair{UINT32_MAX, true}, {1U, true}, {2U, true}, {4U, false}}) {
    channel.consumed = stored;
    EXPECT_EQ(ring.refresh_consumed(), sound) << stored;
    EXPECT_EQ(ring.consumed(), 2U) << stored;
  }
}

}  // namespace
}  // namespace dapple::shm
