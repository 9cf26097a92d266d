// Long transfers to a target that polls, by each method of providers/shm/copy_trials.h. The first transfers
// of a size try the methods in turn.
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "providers/shm/copy_trials.h"
#include "test/shm/copy_watch.h"
#include "test/shm/polled_pair.h"

namespace dapple::test {
namespace {

using shm::CopyMethod;
using shm::tuning::longest_hold;
using shm::tuning::smallest_direct_send;
using shm::tuning::smallest_long_transfer;

constexpr int trial_count = shm::CopyContest::trials;
constexpr std::array long_ops{Op::send, Op::write, Op::read};

// One transfer at a time, between odd addresses.
class LongTransfer {
 public:
  LongTransfer(Op op, size_t length, Side& client_side, Side& server_side)
      : op_{op},
        surroundings_{(op == Op::read ? client_side : server_side).buffer(length + 2 * margin)},
        source{(op == Op::read ? server_side : client_side).filled(length + 3, 1).from(3)},
        sink{surroundings_.slice(margin, length)} {}

  void post(const Endpoint& client, const Endpoint& server) const {
    if (op_ == Op::send) ok(server.receive(surroundings_.from(margin), 1));
    ok(op_ == Op::send    ? client.send(source, 1)
       : op_ == Op::write ? client.write(source, sink.remote(), 1)
                          : client.read(sink, source.remote(), 1));
  }

  // It clears the sink for the next.
  void expect_in_place(Where where = {}) const {
    require(sink.holds(1, 3), "the data is in place", where);
    require(surroundings_.first(margin).is_clear() && surroundings_.from(margin + sink.size).is_clear(),
            "nothing else changes", where);
    sink.clear();
  }

  // A send may complete while it is in the ring, so it has the target's event.
  void finish(const Endpoint& client, const Endpoint& server, Where where = {}) const {
    const size_t events = op_ == Op::send ? 2 : 1;
    for (size_t taken = 0; taken < events; ++taken) {
      const DAT_EVENT event = next_event(taken == 0 ? client.requests : server.receives, where);
      require(status_of(event) == DAT_DTO_SUCCESS &&
                  event.event_data.dto_completion_event_data.transfered_length == sink.size,
              "all of it is transferred", where);
    }
    expect_in_place(where);
  }

 private:
  static constexpr size_t margin = 4096 + 5;

  Op op_;
  Buffer surroundings_;

 public:
  const Buffer source;
  const Buffer sink;
};

std::string name_of(Op op, size_t length) {
  return (op == Op::send ? "send of " : op == Op::write ? "write of " : "read of ") + std::to_string(length);
}

// ---- Through the ring ----

// With one EVD for both ends, a post that waits for its target also polls for it.
std::set<CopyMethod> ring_methods_served(Op op, size_t length) {
  Side side;
  DAT_EVD_HANDLE evd = side.evd(transfer_streams);
  const Endpoint client = side.endpoint({.receives = evd, .requests = evd});
  const Endpoint server = side.endpoint({.receives = evd, .requests = evd});
  connect(client, side, server);
  const Wiretap wire;
  const LongTransfer transfer{op, length, side, side};
  std::set<CopyMethod> served;
  for (int trial = 0; trial < trial_count && served.size() != 2; ++trial) {
    poll_without_taking(evd);
    const uint32_t first = wire.consumed();
    const CopyWatch copies;
    transfer.post(client, server);
    transfer.finish(client, server);
    const std::vector<Wiretap::Seen> slots = wire.since(first);
    if (slots.empty() || !is_in_bulk(slots.front().kind) || copies.bytes() >= length) continue;
    served.insert(slots.front().slot->body.fragment.in_steps != 0 ? CopyMethod::ring_in_steps
                                                                  : CopyMethod::ring_at_once);
  }
  return served;
}

TEST(LongTransfers, GoThroughTheRingInStepsAndAtOnce) {
  const bool direct = Side{}.named_attribute("DAPPLE_SHM_COPY") == "direct";
  for (const Op op : long_ops) {
    for (const size_t length : {smallest_long_transfer, shm::tuning::largest_unprobed + 1,
                                smallest_direct_send - 1, shm::bulk_size + smallest_direct_send + 7}) {
      // The initiator keeps a short read to itself, and a long send unless the target runs at that moment.
      if (direct && op == Op::read && length <= shm::tuning::largest_unprobed) continue;
      if (direct && op == Op::send && length >= smallest_direct_send) continue;
      SCOPED_TRACE(name_of(op, length));
      std::set<CopyMethod> served;
      eventually([&] {
        served.merge(ring_methods_served(op, length));
        return served.size() == 2;
      });
    }
  }
}

// ---- In halves ----

class DirectHalves : public DirectTest {
 protected:
  // Posts transfers until one is shared. `at_offer` then runs in each round, before the initiator's half.
  // Returns false if none was. Otherwise the caller finishes that one.
  static bool post_until_shared(
      PolledPair& pair, const LongTransfer& transfer, const std::function<void(const shm::Share&)>& at_offer,
      const std::function<void()>& before_each_copy = [] {}) {
    // The trials start again if the ring is widened.
    for (int trial = 0; trial < 2 * trial_count; ++trial) {
      // The other methods are taken back, and the target has to make up for that.
      serve_writes(pair.client, pair.server, writes_for_trust);
      pair.poll_both();
      const shm::Slot* offer = nullptr;
      const CopyWatch copies{[&] {
        before_each_copy();
        const std::vector<Wiretap::Seen> slots = pair.wire.waiting();
        if (slots.empty() || slots.back().kind != shm::Kind::share || slots.back().slot == offer) return;
        offer = slots.back().slot;
        at_offer(offer->body.share);
      }};
      transfer.post(pair.client, pair.server);
      if (offer != nullptr) return true;
      transfer.finish(pair.client, pair.server);
    }
    return false;
  }

  void for_each_op(size_t length, const std::function<bool(PolledPair&, const LongTransfer&, Op)>& attempt) {
    for (const Op op : long_ops) {
      if (op == Op::read && length <= shm::tuning::largest_unprobed) continue;
      SCOPED_TRACE(name_of(op, length));
      insist_afresh([&](PolledPair& pair) {
        return attempt(pair, LongTransfer{op, length, pair.client_side, pair.server_side}, op);
      });
    }
  }

  static constexpr size_t usual_length = 4 * smallest_direct_send + 11;
};

// The longest two take more than one round, and leave either a second share or too little for one.
TEST_F(DirectHalves, AreCopiedByBothSidesAndTheTailComesLast) {
  for (const size_t length : {size_t{smallest_long_transfer}, usual_length, size_t{longest_hold} + 100,
                              size_t{longest_hold} + 2 * smallest_long_transfer}) {
    for_each_op(length, [&](PolledPair& pair, const LongTransfer& transfer, Op) {
      size_t by_target = 0;
      const auto serve = [&](const shm::Share& share) {
        pair.poll_server();
        by_target += share.copied != 0 ? share.to - share.from : 0;
      };
      const auto expect_no_tail = [&] { EXPECT_TRUE(transfer.sink.from(length - tail_size).is_clear()); };
      const bool shared = post_until_shared(pair, transfer, serve, expect_no_tail);
      if (shared) transfer.finish(pair.client, pair.server);
      return by_target >= (length - tail_size) / 2 - (length > longest_hold ? 100 : 0);
    });
  }
}

TEST_F(DirectHalves, AreBothCopiedByTheInitiatorIfTheTargetStopsPolling) {
  for_each_op(usual_length, [&](PolledPair& pair, const LongTransfer& transfer, Op) {
    const shm::Share* offer = nullptr;
    if (!post_until_shared(pair, transfer, [&](const shm::Share& share) { offer = &share; })) return false;
    transfer.finish(pair.client, pair.server);
    pair.poll_server();
    EXPECT_TRUE(pair.wire.waiting().empty() && transfer.sink.is_clear());
    return offer->copied == 0;
  });
}

// The first or last page of either buffer goes just after the keys were checked.
TEST_F(DirectHalves, FaultIsBlamedOnTheSideWhoseMemoryHasGone) {
  const auto page = static_cast<size_t>(getpagesize());
  for (const bool in_sink : {true, false}) {
    for (const size_t offset : {size_t{0}, usual_length - 1}) {
      SCOPED_TRACE((in_sink ? "sink at " : "source at ") + std::to_string(offset));
      for_each_op(usual_length, [&](PolledPair& pair, const LongTransfer& transfer, Op op) {
        const bool shared = post_until_shared(pair, transfer, [&](const shm::Share&) {
          const uint64_t address = address_of((in_sink ? transfer.sink : transfer.source).data + offset);
          require(mprotect(at_address(address - address % page), page, PROT_NONE) == 0,
                  "it can be protected");
          pair.poll_server();
        });
        if (!shared) return false;
        const bool local = in_sink == (op == Op::read);
        pair.client.expect_request(1, local            ? DAT_DTO_ERR_LOCAL_PROTECTION
                                      : op == Op::send ? DAT_DTO_ERR_REMOTE_RESPONDER
                                                       : DAT_DTO_ERR_REMOTE_ACCESS);
        if (op == Op::send)
          pair.server.expect_failed_receive(1, local ? DAT_DTO_ERR_FLUSHED : DAT_DTO_ERR_LOCAL_PROTECTION);
        pair.client.expect_end();
        return true;
      });
    }
  }
}

// ---- With the two sides running at once ----

// There are enough of each for every trial, and then for the winner.
TEST(LongTransfers, AreWholeWhileTheTargetPollsAndPauses) {
  PolledPair pair;
  Poller poller{pair.server.receives};
  for (const Op op : long_ops) {
    for (const size_t length : {shm::tuning::largest_unprobed + 1, 2 * smallest_direct_send + 3,
                                std::max(shm::bulk_size, longest_hold) + smallest_direct_send + 5}) {
      SCOPED_TRACE(name_of(op, length));
      const LongTransfer transfer{op, length, pair.client_side, pair.server_side};
      for (int round = 0; round < (length > longest_hold ? trial_count : rounds(16, 2000)); ++round) {
        transfer.post(pair.client, pair.server);
        ASSERT_EQ(status_of(poll_event(pair.client.requests)), DAT_DTO_SUCCESS);
        if (op == Op::send) poller.expect_receives(1);
        transfer.expect_in_place();
      }
    }
  }
}

}  // namespace
}  // namespace dapple::test
