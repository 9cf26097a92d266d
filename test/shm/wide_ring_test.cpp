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
  void carry_a_round() {
    const Endpoint& client = pair.client;
    const Endpoint& server = pair.server;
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
    eventually([&] { return carry_a_round(), done(); }, where);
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
    carry_a_round();
    EXPECT_FALSE(was_wide());
    carry_until(was_wide);
    EXPECT_EQ(wide_rings_mapped(), 2U);
    for (size_t carried = 0; carried < size_t{2} * shm::wide_bulk_size; carried += ours.size) carry_a_round();
    if (spell == 0) eventually([] { return wide_rings_mapped() == 0; });
  }
  ok(dat_ep_free(pair.client.handle));
  ok(dat_ep_free(pair.server.handle));
  eventually([] { return wide_rings_mapped() == 0; });
}

class LowFileSizeLimit {
 public:
  LowFileSizeLimit() {
    require(getrlimit(RLIMIT_FSIZE, &usual_) == 0, "the limit can be read");
    const rlimit low{shm::wide_bulk_size - 1, usual_.rlim_max};
    require(setrlimit(RLIMIT_FSIZE, &low) == 0, "it can be lowered");
  }
  ~LowFileSizeLimit() { setrlimit(RLIMIT_FSIZE, &usual_); }

 private:
  rlimit usual_{};
};

TEST_F(WideRings, AreDoneWithoutIfTheyCannotBeMade) {
  const LowFileSizeLimit limit;
  carry_until([&] { return log.contains("does without a wide ring"); });
  EXPECT_EQ(wide_rings_mapped(), 0U);
  carry_a_round();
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
  const Buffer sink = side.buffer(4096);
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

// The roles are swapped: the scripted peer is the target, and consumes writes without looking at them.
class WideRingAnswers : public WideRingOffers {
 protected:
  // Returns whether it went through a wide ring.
  bool post_a_write() {
    ok(target.write(sink, {.virtual_address = 4096, .segment_length = 4096, .rmr_context = 1}, 1));
    return lane().slot(lane().channel.consumed).body.fragment.in_wide_ring != 0;
  }
  void consume() {
    ++lane().channel.consumed;
    // One doorbell at a time, or they could fill the socket.
    initiator.rings_doorbell = initiator.to_victim().channel.target_rung.exchange(1) == 0;
    initiator.ring(false);
    require(status_of(poll_event(target.requests)) == DAT_DTO_SUCCESS, "the write completes");
  }
  bool write() {
    const bool wide = post_a_write();
    consume();
    return wide;
  }
  uint32_t write_until_offered() {
    for (size_t carried = 0; carried <= shm::tuning::bytes_before_widening; carried += sink.size) write();
    return await(Type::ring_offer).key;
  }

  shm::Message await(Type type) {
    shm::Received received;
    while (received.message.type != type)
      require(hear(initiator.socket(), received) == shm::Reading::message, "the connection lasts");
    return received.message;
  }
  // It returns once the answer has been read, since a query behind it has been too.
  void answer(Type type, uint32_t serial) {
    require(shm::send_message(initiator.socket(), {.type = type, .key = serial}) == 0 &&
                shm::send_message(initiator.socket(), {.type = Type::map_query}) == 0,
            "they are sent");
    await(Type::map_reply);
  }

 private:
  [[nodiscard]] shm::Lane lane() const { return initiator.from_victim(); }
};

TEST_F(WideRingAnswers, CountOnlyOnceAndForTheOfferThatStands) {
  answer(Type::ring_accepted, 0);
  const uint32_t serial = write_until_offered();
  answer(Type::ring_accepted, serial - 1);
  EXPECT_FALSE(write());
  answer(Type::ring_declined, serial);
  EXPECT_EQ(wide_rings_mapped(), 0U);
  answer(Type::ring_accepted, serial);
  EXPECT_FALSE(write());
}

TEST_F(WideRingAnswers, RingStaysWhileWorkIsInItAndGoesAfterwards) {
  const uint32_t serial = write_until_offered();
  answer(Type::ring_accepted, serial);
  EXPECT_TRUE(post_a_write());
  // Long enough for the link to be found idle.
  const auto end = std::chrono::steady_clock::now() + 2.5 * shm::tuning::idle_period;
  eventually([&] { return wide_rings_mapped() != 1 || std::chrono::steady_clock::now() > end; });
  EXPECT_EQ(wide_rings_mapped(), 1U);
  consume();
  await(Type::ring_withdrawn);
  EXPECT_EQ(wide_rings_mapped(), 0U);
  answer(Type::ring_accepted, serial);
  EXPECT_FALSE(write());
}

}  // namespace
}  // namespace dapple::test
