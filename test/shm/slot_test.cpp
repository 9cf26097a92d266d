// What a target makes of each kind of slot. The initiator is scripted, so it can get a slot wrong, or stay in
// the middle of its copy.
#include <gtest/gtest.h>

#include "dapl/transport/fault.h"
#include "providers/shm/tickets.h"
#include "providers/shm/tuning.h"
#include "test/shm/scripted_peer.h"
#include "test/support/environment.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

using shm::Kind;

void publish_write(ScriptedPeer& peer, const Buffer& to) {
  shm::SmallWrite& write = peer.next_slot().write;
  write.address = address_of(to.data);
  write.key = to.remote_key;
  write.payload.fill(std::byte{0xFE});
  peer.publish(Kind::small_write, static_cast<uint8_t>(to.size));
}

void publish_fragment(ScriptedPeer& peer, Kind kind, Op op, const Buffer& to, uint32_t bulk_offset = 0) {
  shm::Fragment fragment{};
  fragment.remote_address = address_of(to.data);
  fragment.key = to.remote_key;
  fragment.total = fragment.length = static_cast<uint32_t>(to.size);
  fragment.bulk_offset = bulk_offset;
  fragment.op = op;
  peer.next_slot().body.fragment = fragment;
  std::fill_n(peer.to_victim().bulk, to.size, std::byte{0xFE});
  peer.publish(kind);
}

shm::Placement& publish_placement(ScriptedPeer& peer, shm::Placement::State state, uint32_t length) {
  shm::Placement& placement = peer.next_slot().body.placement;
  placement.state = state;
  placement.length = length;
  peer.publish(Kind::placement);
  return placement;
}

const shm::Share& publish_share(ScriptedPeer& peer, Op op, const Buffer& initiators, const Buffer& targets,
                                uint32_t from, uint32_t to) {
  shm::Share& share = peer.next_slot().body.share;
  share = {.initiator_address = address_of(initiators.data),
           .target_address = address_of(targets.data),
           .initiator_key = initiators.local_key,
           .target_key = targets.remote_key,
           .from = from,
           .to = to,
           .op = op,
           .copied = 0};
  peer.publish(Kind::share);
  return share;
}

TEST(CorruptPeer, BreaksOnlyItsOwnConnection) {
  const CapturedLog log;
  Pair pair;
  const Listener listener = pair.server_side.listen();
  const Buffer sink = pair.server_side.buffer(4096);
  ScriptedPeer peer;
  const std::vector<std::function<void()>> mistakes{
      [&] { peer.publish(Kind{0}); },
      [&] { peer.publish(Kind{200}); },
      [&] { peer.publish(Kind::small_send, shm::small_send_size + 1); },
      [&] { publish_fragment(peer, Kind::fragment, Op::send, sink, shm::bulk_size - 8); },
      [&] { publish_fragment(peer, Kind::fragment, Op::write, sink); },
      [&] { publish_fragment(peer, Kind::rdma_fragment, Op::send, sink); },
      [&] { publish_fragment(peer, Kind::rdma_fragment, Op::write, sink, shm::bulk_size - 8); },
      [&] { publish_placement(peer, shm::Placement::landed, 4097); },
      [&] { publish_write(peer, sink.first(shm::small_write_size + 1)); },
      [&] { publish_share(peer, Op::write, sink, sink, 8, 8); },
      [&] { publish_share(peer, Op::write, sink, sink, 0, shm::tuning::longest_hold + 1); },
      [&] { publish_share(peer, Op::fetch_add, sink, sink, 0, 8); },
      [&] {
        peer.to_victim().channel.ticket = 1U << 20;
        publish_write(peer, sink.first(8));
      }};
  for (const std::function<void()>& make_mistake : mistakes) {
    SCOPED_TRACE(&make_mistake - mistakes.data());
    const Endpoint victim = pair.server_side.endpoint({.receives = pair.server.receives});
    ok(victim.receive(sink, 1));
    peer.connect(listener, victim);
    make_mistake();
    victim.expect(DAT_CONNECTION_EVENT_BROKEN);
    victim.expect_failed_receive(1);
    EXPECT_TRUE(sink.is_clear());
    pair.expect_healthy();
  }
  EXPECT_TRUE(log.contains("closing a connection whose peer left"));
}

class Slots : public testing::Test {
 protected:
  Slots() { initiator.connect(side.listen(), target); }

  [[nodiscard]] shm::Channel& channel() const { return initiator.to_victim().channel; }
  void expect_consumed(uint32_t count, Where where = {}) const {
    eventually([&] { return channel().consumed == count; }, where);
  }

  Side side;
  const Endpoint target = side.endpoint();
  const Buffer sink = side.buffer(200'003);
  ScriptedPeer initiator;
};

TEST_F(Slots, PlacementCompletesOnlyOnceItHasLanded) {
  ok(target.receive(sink, 1));
  initiator.publish(Kind::ping);
  publish_placement(initiator, shm::Placement::abandoned, 1);
  shm::Placement& placement = publish_placement(initiator, shm::Placement::copying, 200'000);
  expect_quiet(target.receives);

  placement.state = shm::Placement::landed;
  initiator.hang_up();
  target.expect_receive(1, 200'000);
}

TEST_F(Slots, OneThatWasTakenBackHoldsUpTheNextUntilItHasLandedAndIsThenSkipped) {
  ok(target.receive(Buffer{}, 1));
  shm::Tickets tickets{channel().ticket};
  ASSERT_TRUE(tickets.take_back());
  publish_write(initiator, sink.first(8));
  publish_fragment(initiator, Kind::rdma_fragment, Op::write, sink.slice(8, 100));
  initiator.publish(Kind::small_send);
  expect_quiet(target.receives);
  EXPECT_TRUE(sink.is_clear());

  tickets.landed();
  tickets.advance();
  initiator.ring();
  target.expect_receive(1, 0);
  EXPECT_TRUE(sink.first(8).is_clear());
  EXPECT_EQ(sink.byte(107), 0xFE);
  EXPECT_FALSE(tickets.take_back());
}

TEST_F(Slots, OneThatWasTakenBackAndThenLeftIsCarriedOut) {
  shm::Tickets tickets{channel().ticket};
  ASSERT_TRUE(tickets.take_back());
  publish_write(initiator, sink.first(8));
  expect_quiet(target.receives);
  tickets.leave_to_target();
  initiator.ring();
  expect_consumed(1);
  EXPECT_EQ(sink.byte(7), 0xFE);
}

TEST_F(Slots, OneThatWasTakenBackAndFoundUnreachableIsRefused) {
  shm::Tickets tickets{channel().ticket};
  ASSERT_TRUE(tickets.take_back());
  tickets.found_unreachable();
  publish_write(initiator, sink.first(8));
  target.expect(DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_EQ(Fault{channel().fault.load()}, Fault::remote_key);
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(Slots, InitiatorThatDiesWhileItHasTakenOneBackHoldsNothingUp) {
  ok(target.receive(sink, 1));
  ASSERT_TRUE(shm::Tickets{channel().ticket}.take_back());
  publish_write(initiator, sink.first(8));
  initiator.hang_up();
  target.expect_end();
  target.expect_failed_receive(1);
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(Slots, ShareIsCopiedOnlyWithinTheGrantsOfBothSides) {
  const Buffer source = side.filled(4096, 1);
  const Buffer unlisted = side.filled(4096, 1);
  const Buffer read_only = side.buffer(4096, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  initiator.copy_key(source.local_key);
  const std::array declined{&publish_share(initiator, Op::write, unlisted, sink, 0, 4096),
                            &publish_share(initiator, Op::write, source, sink, 0, 4097),
                            &publish_share(initiator, Op::write, source, read_only, 0, 4096),
                            &publish_share(initiator, Op::write, source, sink.from(200'000), 0, 4096),
                            &publish_share(initiator, Op::send, source, sink, 0, 4096)};
  expect_consumed(declined.size());
  for (const shm::Share* share : declined) EXPECT_EQ(share->copied, 0);
  EXPECT_TRUE(sink.is_clear() && read_only.is_clear());

  const shm::Share& sound = publish_share(initiator, Op::write, source, sink, 1000, 3000);
  expect_consumed(declined.size() + 1);
  const bool direct = side.named_attribute("DAPPLE_SHM_COPY") == "direct";
  EXPECT_EQ(sound.copied != 0, direct);
  EXPECT_EQ(sink.slice(1000, 2000).holds(1, 1000), direct);
  EXPECT_TRUE(sink.first(1000).is_clear() && sink.from(3000).is_clear());
  EXPECT_EQ(channel().share_access.holder, 0U);
}

// One of a peer's threads may send its count of consumed slots while another is still about to store it.
TEST_F(Slots, CountThatRidesAheadOfTheStoredOneBreaksNothing) {
  const DAT_RMR_TRIPLET remote{.virtual_address = 4096, .segment_length = 8, .rmr_context = 1};
  ok(target.write(sink.first(8), remote, 1));
  initiator.riding_count = 1;
  initiator.publish(Kind::ping);
  expect_consumed(1);
  ok(target.write(sink.first(8), remote, 2));
  target.expect_request(1);
  expect_quiet(target.requests);

  initiator.from_victim().channel.consumed = 2;
  initiator.ring(false);
  target.expect_request(2);
}

// The peer's words are as it leaves them if it disconnects between the sender's store and its ring.
TEST(ClosedPeer, GotTheSendThatItConsumedAndNoOther) {
  for (const Attendance attendance : {Attendance::absent, Attendance::polling}) {
    for (const uint32_t consumed : {0U, 1U}) {
      Side side;
      const Endpoint sender = side.endpoint();
      ScriptedPeer peer;
      peer.connect(side.listen(), sender);
      peer.adapter().boards[peer.greeting.inbound.board].attendance = attendance;
      shm::Channel& channel = peer.from_victim().channel;
      channel.credit = to_word(shm::Credit{.receives = 1, .shortest = 8});
      channel.consumed = consumed;
      channel.target_bell_flags = shm::closed;
      ok(sender.send(Buffer{}, 1));
      peer.hang_up();
      sender.expect_request(1, consumed != 0 ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
    }
  }
}

// A thread that waits for a page in the middle of its copy is asleep, and goes on copying when it wakes.
TEST(Revocation, WaitsForAWriterThatIsAsleep) {
  Side side;
  const Buffer target = side.buffer(4096);
  ScriptedPeer writer;
  writer.connect(side.listen(), side.endpoint());
  shm::Access& access = writer.to_victim().channel.access;
  DAT_EVD_HANDLE page = side.evd(DAT_EVD_SOFTWARE_FLAG);
  const Thread copier{[&] {
    access.remote[0] = address_of(target.data);
    access.remote[1] = target.size;
    access.holder = static_cast<uint64_t>(gettid());
    next_event(page);
    access.holder = 0;
  }};
  eventually([&] { return access.holder != 0; });
  copier.wait_until_asleep();

  const Thread owner{[&] { ok(dat_lmr_free(target.lmr)); }};
  eventually([&] { return access.remote[0] == 0; });
  for (int moments = 0; moments < 50; ++moments) expect_quiet(side.async);
  EXPECT_FALSE(owner.finished());
  const DAT_EVENT arrival{
      .event_number = DAT_SOFTWARE_EVENT, .evd_handle = page, .event_data = {}, .event_extension_data = {}};
  ok(dat_evd_post_se(page, &arrival));
}

// Each message is as long as its place in the order.
TEST(Turns, AreServedInOrderAcrossLinksThoughTheyWrapOrLeaveGaps) {
  Side side;
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_DTO_FLAG);
  const Listener listener = side.listen();
  const Buffer sink = side.buffer(shm::small_send_size);
  std::array<ScriptedPeer, 3> links;
  for (ScriptedPeer& link : links) {
    const Endpoint target = side.endpoint({.receives = evd});
    for (int receives = 0; receives < 8; ++receives) ok(target.receive(sink, 0));
    link.connect(listener, target);
    link.rings_doorbell = false;
  }

  const std::array<size_t, 9> order{2, 2, 0, 1, 2, 1, 1, 0, 2};
  links[2].publish(Kind::ping);  // It takes no turn, and hides the earliest.
  uint32_t turn = UINT32_MAX - 4;
  for (size_t place = 0; place < order.size(); ++place) {
    links[order[place]].turn = turn += place % 2 == 0 ? 1 : 2;
    links[order[place]].publish(Kind::small_send, static_cast<uint8_t>(place));
  }
  for (size_t place = 0; place < order.size(); ++place)
    EXPECT_EQ(poll_event(evd).event_data.dto_completion_event_data.transfered_length, place);
}

// Takes `taken` messages of a backlog that alternates between two links, and then makes no further call on
// the EVD. Returns whether the sender had yet to be told of some.
bool leaves_a_backlog_untold(uint32_t taken, uint8_t flags = 0) {
  constexpr uint32_t sends = 24;  // On each link.
  Side side;
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_DTO_FLAG);
  const Listener listener = side.listen();
  const std::array targets{side.endpoint({.receives = evd}), side.endpoint({.receives = evd})};
  std::array<ScriptedPeer, 2> links;
  for (size_t link = 0; link < links.size(); ++link) {
    for (uint32_t id = 0; id < sends; ++id) ok(targets[link].receive(Buffer{}, id));
    links[link].connect(listener, targets[link]);
    links[link].rings_doorbell = false;
    links[link].flags = flags;
  }
  const auto send_on_each = [&](uint32_t round) {
    for (uint32_t link = 0; link < links.size(); ++link) {
      links[link].turn = 2 * round + link;
      links[link].publish(Kind::small_send);
    }
  };
  const auto told = [&](size_t link) { return links[link].to_victim().channel.consumed.load(); };
  const auto credit = [&](size_t link) {
    return std::bit_cast<shm::Credit>(links[link].to_victim().channel.credit.load()).receives;
  };

  eventually([&] {
    expect_empty(evd);
    return links[0].victims_board(true).attendance == Attendance::polling;
  });
  for (uint32_t round = 0; round < sends; ++round) send_on_each(round);
  for (uint32_t message = 0; message < taken; ++message) EXPECT_EQ(cookie_of(poll_event(evd)), message / 2);
  const bool untold = told(0) + told(1) < taken;
  for (const Endpoint& target : targets) ok(target.receive(Buffer{}, sends));
  if (links[0].victims_board(true).attendance != Attendance::polling) {
    links[0].rings_doorbell = true;
    links[0].ring();
  }
  eventually([&] { return told(0) == sends && told(1) == sends; });
  eventually([&] { return credit(0) == sends + 1 && credit(1) == sends + 1; });
  return untold;
}

// A pause of the host makes the consumer count as absent, and it then tells at once.
TEST(Turns, BacklogIsAcknowledgedLateButInFullThoughTheConsumerLeaves) {
  for (const uint32_t taken : {5U, 12U, 30U}) eventually([&] { return leaves_a_backlog_untold(taken); });
}

// Otherwise the answer to such a send could arrive before its completion.
TEST(Turns, BacklogOfUnfinishedSendsIsAcknowledgedAtOnce) {
  for (const uint32_t taken : {5U, 12U, 30U})
    EXPECT_FALSE(leaves_a_backlog_untold(taken, shm::ends_work_flag));
}

// Otherwise the initiator could not take the writes back.
TEST_F(Slots, SendBeforeABacklogOfWritesIsAcknowledgedAtOnce) {
  initiator.rings_doorbell = false;
  for (uint64_t id = 0; id < 2; ++id) ok(target.receive(Buffer{}, id));
  eventually([&] {
    expect_empty(target.receives);
    return initiator.victims_board(true).attendance == Attendance::polling;
  });
  initiator.publish(Kind::small_send);
  poll_event(target.receives);
  initiator.publish(Kind::small_send);
  for (int writes = 0; writes < 16; ++writes) publish_write(initiator, sink.first(8));
  poll_event(target.receives);
  EXPECT_GE(channel().consumed, 2U);
}

}  // namespace
}  // namespace dapple::test
