// The larger bulk ring of a busy link: see providers/shm/wide_ring.h.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include "providers/shm/tuning.h"
#include "test/shm/process.h"
#include "test/shm/scripted_peer.h"
#include "test/shm/wiretap.h"

namespace dapple::test {
namespace {

size_t wide_rings_mapped() { return mappings_with("dapple-wide-ring").size(); }

// All of it goes through the ring.
class WideRings : public testing::Test {
 protected:
  // A send, a write and a read are under way together, and together overflow the usual ring.
  void carry_a_round(const Endpoint& client, const Endpoint& server) {
    ours.first(2 * length).fill(++round_);
    theirs.from(2 * length).fill(round_);
    ok(server.receive(theirs.first(length), 1));
    ok(client.send(ours.first(length), 1));
    ok(client.write(ours.slice(length, length), theirs.slice(length, length).remote(), 2));
    ok(client.read(ours.from(2 * length), theirs.from(2 * length).remote(), 3));
    for (const uint64_t cookie : {1U, 2U, 3U}) client.expect_request(cookie);
    server.expect_receive(1, length);
    require(theirs.first(2 * length).holds(round_) && ours.from(2 * length).holds(round_),
            "the data is in place");
  }

  void carry_until(const std::function<bool()>& done, Where where = {}) {
    eventually([&] { return carry_a_round(pair.client, pair.server), done(); }, where);
  }

  static constexpr uint32_t length = 300'007;
  const ScopedVariable path{"DAPPLE_SHM_COPY", "staged"};
  const CapturedLog log;
  Pair pair;
  const Buffer ours = pair.client_side.buffer(3 * length);
  const Buffer theirs = pair.server_side.buffer(3 * length);

 private:
  uint64_t round_ = 0;
};

TEST_F(WideRings, CarryABusyLinksDataAndGoWhenItIsIdle) {
  const Wiretap wire;
  const auto was_wide = [&] {
    return wire.since(wire.consumed() - 1).front().slot->body.fragment.in_wide_ring != 0;
  };
  for (int spell = 0; spell < 2; ++spell) {
    carry_a_round(pair.client, pair.server);
    EXPECT_FALSE(was_wide());
    carry_until(was_wide);
    EXPECT_EQ(wide_rings_mapped(), 2U);
    for (size_t carried = 0; carried < size_t{2} * shm::wide_bulk_size; carried += ours.size)
      carry_a_round(pair.client, pair.server);
    if (spell == 0) eventually([] { return wide_rings_mapped() == 0; });
  }
  ok(dat_ep_free(pair.client.handle));
  ok(dat_ep_free(pair.server.handle));
  eventually([] { return wide_rings_mapped() == 0; });
}

TEST_F(WideRings, AreDoneWithoutIfTheyCannotBeMade) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit low{shm::wide_bulk_size - 1, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  carry_until([&] { return log.contains("does without a wide ring"); });
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  EXPECT_EQ(wide_rings_mapped(), 0U);
  carry_a_round(pair.client, pair.server);
}

class WideRingOffers : public testing::Test {
 protected:
  using Type = shm::Message::Type;

  WideRingOffers() { initiator.connect(listener, target); }

  static Type answer_to_offer(const ScriptedPeer& peer, std::initializer_list<int> files) {
    constexpr uint32_t serial = 7;
    require(shm::send_message(peer.socket(), {.type = Type::ring_offer, .key = serial}, files) == 0,
            "it is sent");
    shm::Received answer;
    require(hear(peer.socket(), answer) == shm::Reading::message && answer.message.key == serial,
            "the offer is answered");
    return answer.message.type;
  }

  void send_from_wide_ring(uint32_t offset) {
    ok(target.receive(sink, 1));
    shm::Fragment fragment{};
    fragment.total = fragment.length = static_cast<uint32_t>(sink.size);
    fragment.bulk_offset = offset;
    fragment.op = Op::send;
    fragment.in_wide_ring = 1;
    initiator.next_slot().body.fragment = fragment;
    initiator.publish(shm::Kind::fragment);
  }

  void expect_broken() const {
    target.expect(DAT_CONNECTION_EVENT_BROKEN);
    target.expect_failed_receive(1);
  }

  const CapturedLog log;
  Side side;
  const Listener listener = side.listen();
  const Endpoint target = side.endpoint();
  const Buffer sink = side.buffer(1000);
  const Fd file = shm::create_memory_file("scripted-ring", shm::wide_bulk_size);
  ScriptedPeer initiator;
};

TEST_F(WideRingOffers, GiveARingThatIsReadToItsEndAndNoFurther) {
  const shm::Mapping ring{file, shm::wide_bulk_size};
  const auto last = static_cast<uint32_t>(ring.size() - sink.size);
  sink.fill(5);
  std::memcpy(ring.start() + last, sink.data, sink.size);
  sink.clear();
  ASSERT_EQ(answer_to_offer(initiator, {file.get()}), Type::ring_accepted);
  send_from_wide_ring(last);
  target.expect_receive(1, sink.size);
  EXPECT_TRUE(sink.holds(5));
  send_from_wide_ring(last + 1);
  expect_broken();
}

TEST_F(WideRingOffers, AreDeclinedWithoutAFitFileAndEndTheEarlierRing) {
  ASSERT_EQ(answer_to_offer(initiator, {file.get()}), Type::ring_accepted);
  EXPECT_EQ(answer_to_offer(initiator, {}), Type::ring_declined);
  EXPECT_EQ(answer_to_offer(initiator, {shm::create_memory_file("short", shm::bulk_size).get()}),
            Type::ring_declined);
  send_from_wide_ring(0);
  expect_broken();
}

TEST_F(WideRingOffers, AreDeclinedWhileTheAdapterHasEnough) {
  std::array<ScriptedPeer, shm::tuning::most_wide_rings> others;
  for (ScriptedPeer& other : others) {
    other.connect(listener, side.endpoint());
    ASSERT_EQ(answer_to_offer(other, {file.get()}), Type::ring_accepted);
  }
  EXPECT_EQ(answer_to_offer(initiator, {file.get()}), Type::ring_declined);
  ASSERT_EQ(shm::send_message(others.front().socket(), {.type = Type::ring_withdrawn}), 0);
  eventually([&] { return answer_to_offer(initiator, {file.get()}) == Type::ring_accepted; });
}

TEST_F(WideRingOffers, ThatWereNeverMadeCannotBeAccepted) {
  for (const uint32_t serial : {0U, 1U})
    ASSERT_EQ(shm::send_message(initiator.socket(), {.type = Type::ring_accepted, .key = serial}), 0);
  EXPECT_EQ(answer_to_offer(initiator, {file.get()}), Type::ring_accepted);
}

}  // namespace
}  // namespace dapple::test
