// Peers that are killed or stopped.
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <deque>

#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// Enough for the path that each transport has for its longest transfers.
constexpr size_t largest = 140'000;

DAPPLE_ROLE(idle_peer) {
  Side side;
  const Buffer exposed = side.buffer(largest);
  connect_to(parent, side);
  parent.put(exposed.remote());
  parent.await_close();
}

class DyingPeer : public testing::Test {
 protected:
  Peer peer{"idle_peer"};
  Side side;
  Buffer buffer = side.buffer(largest);
  Endpoint endpoint = accept_from(peer, side);
  DAT_RMR_TRIPLET exposed = peer.get<DAT_RMR_TRIPLET>();
};

TEST_F(DyingPeer, IdleSurvivorGetsOneTerminalEventAndItsWorkBack) {
  ok(endpoint.receive(buffer, 1));
  const Thread sleeper{[&] { endpoint.expect_failed_receive(1); }};
  sleeper.wait_until_asleep();
  peer.kill();
  endpoint.expect_end();
  expect_quiet(endpoint.connection);
}

TEST_F(DyingPeer, RequestsToTheDeadFailAsTransportErrorsOrFlushes) {
  peer.kill();
  ok(endpoint.write(buffer, exposed, 1));
  ok(endpoint.read(buffer, exposed, 2));
  const DAT_DTO_COMPLETION_STATUS status = status_of(next_event(endpoint.requests));
  EXPECT_TRUE(status == DAT_DTO_ERR_TRANSPORT || status == DAT_DTO_ERR_FLUSHED) << status_name(status);
  endpoint.expect_request(2, DAT_DTO_ERR_FLUSHED);
  endpoint.expect_end();
  expect_quiet(endpoint.connection);
}

TEST_F(DyingPeer, StoppedPeerCarriesOnWhenContinued) {
  peer.stop();
  buffer.fill(1);
  const Buffer sink = side.buffer(largest);
  ok(endpoint.write(buffer, exposed, 1));
  ok(endpoint.read(sink, exposed, 2));
  expect_quiet(endpoint.connection);
  peer.resume();
  endpoint.expect_request(1);
  endpoint.expect_request(2);
  EXPECT_TRUE(sink.holds(1));
}

TEST_F(DyingPeer, StoppedPeerDoesNotBlockAClose) {
  peer.stop();
  for (uint64_t id = 0; id < 60; ++id) ok(endpoint.write(buffer, exposed, id));
  ok(side.close());
}

// One side of the conversations that are interrupted: connect, send, write and read in both directions,
// disconnect, and start again. It checks that all work completes once, in order, and that each attempt has
// one terminal event.
class Talker {
 public:
  void meet(const Channel& other, bool is_active, uint64_t seed) {
    random_ = Random{seed};
    is_active_ = is_active;
    if (!is_active) listener_ = side_.listen();
    exposed_ = side_.enroll(exposed_.data, largest);
    other.put(exposed_.remote());
    other.put(listener_.address);
    remote_ = other.get<DAT_RMR_TRIPLET>();
    address_ = other.get<Address>();
  }

  // Once the peer is gone.
  void part() {
    if (exposed_.lmr != DAT_HANDLE_NULL) ok(dat_lmr_free(exposed_.lmr));
    if (is_active_) return;
    ok(dat_psp_free(listener_.handle));
    for (DAT_EVENT event{}; dat_evd_dequeue(listener_.evd, &event) == DAT_SUCCESS;) {
      ok(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, nullptr));
    }
    ok(dat_evd_free(listener_.evd));
  }

  // Returns whether the connection was established.
  bool converse() {
    if (!begin()) return false;
    bool was_established = false;
    bool has_ended = false;
    for (Deadline deadline; !has_ended || receives_.is_busy() || requests_.is_busy();) {
      if (peer_is_stopped && !has_ended) walk_away();
      DAT_EVENT event{};
      if (!glance(evd_, event)) {
        require(!deadline.passed(), "a conversation ends");
      } else if (event.event_number == DAT_DTO_COMPLETION_EVENT) {
        account(event);
      } else {
        require(!has_ended, "an attempt has one terminal event");
        has_ended = event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED;
        was_established |= !has_ended;
      }
      if (was_established && !has_ended) talk();
    }
    expect_empty(evd_);
    ok(dat_ep_reset(endpoint_.handle));
    return was_established;
  }

  std::atomic<bool> peer_is_dead{false};
  std::atomic<bool> peer_is_stopped{false};

 private:
  static constexpr uint64_t window = 4;

  struct Ledger {
    uint64_t posted = 0;
    uint64_t completed = 0;
    bool has_failed = false;
    [[nodiscard]] bool is_busy() const { return posted != completed; }
  };

  // Polls for a while first, because transports treat a consumer that polls differently.
  static bool glance(DAT_EVD_HANDLE evd, DAT_EVENT& event) {
    for (int polls = 0; polls < 16; ++polls) {
      if (dat_evd_dequeue(evd, &event) == DAT_SUCCESS) return true;
    }
    DAT_COUNT more = 0;
    return dat_evd_wait(evd, 1000, 1, &event, &more) == DAT_SUCCESS;
  }

  bool begin() {
    DAT_EVENT event{};
    for (const Deadline deadline; !is_active_ && !glance(listener_.evd, event);) {
      if (peer_is_dead || peer_is_stopped) return false;
      require(!deadline.passed(), "the peer connects");
    }
    receives_ = requests_ = {};
    quota_ = 4 + random_.below(20);
    is_leaving_ = false;
    post_receives();
    ok(is_active_ ? endpoint_.connect(address_)
                  : endpoint_.accept(event.event_data.cr_arrival_event_data.cr_handle));
    return true;
  }

  // Cookies are twice the number, plus one for a request.
  void post_receives() {
    for (; !receives_.has_failed && receives_.posted < receives_.completed + window; ++receives_.posted) {
      ok(endpoint_.receive(inbox_.slot(receives_.posted % window, largest), 2 * receives_.posted));
    }
  }

  size_t pick_length() {
    const uint32_t kind = random_.below(8);
    return kind == 0 ? largest - random_.below(100) : random_.below(kind < 4 ? largest / 4 : 100);
  }

  void talk() {
    post_receives();
    while (!is_leaving_ && requests_.posted < requests_.completed + window) {
      if (requests_.posted == quota_) {
        is_leaving_ = true;
        return ok(
            endpoint_.disconnect(random_.below(2) == 0 ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG));
      }
      const size_t length = pick_length();
      const uint64_t id = 2 * requests_.posted + 1;
      const uint32_t kind = random_.below(4);
      const DAT_RETURN code = kind < 2    ? endpoint_.send(source_.first(length), id)
                              : kind == 2 ? endpoint_.write(source_.first(length), remote_, id)
                                          : endpoint_.read(sink_.first(length), remote_, id);
      if (has_type(code, DAT_INVALID_STATE) && endpoint_.state() != DAT_EP_STATE_CONNECTED) return;
      ok(code);
      ++requests_.posted;
    }
  }

  void account(const DAT_EVENT& event) {
    const bool is_receive = cookie_of(event) % 2 == 0;
    Ledger& ledger = is_receive ? receives_ : requests_;
    require(ledger.is_busy() && cookie_of(event) / 2 == ledger.completed, "work completes once, in order");
    if (status_of(event) != DAT_DTO_SUCCESS) {
      ledger.has_failed = true;
    } else if (ledger.has_failed) {
      fail("work succeeded after a failure: " + describe(event));
    } else if (is_receive) {
      const Buffer message = inbox_.slot(ledger.completed % window, largest)
                                 .first(event.event_data.dto_completion_event_data.transfered_length);
      require(message.holds(1), "a received message is whole");
      message.clear();
    }
    ++ledger.completed;
  }

  // Neither call may wait for the peer, which might have been stopped in the middle of using the region.
  void walk_away() {
    if (exposed_.lmr != DAT_HANDLE_NULL) ok(dat_lmr_free(exposed_.lmr));
    exposed_.lmr = DAT_HANDLE_NULL;
    is_leaving_ = true;
    ok(endpoint_.disconnect());
  }

  Random random_{0};
  Side side_;
  DAT_EVD_HANDLE evd_ = side_.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  Endpoint endpoint_ = side_.endpoint({.receives = evd_, .requests = evd_, .connection = evd_});
  Buffer source_ = side_.filled(largest, 1);
  Buffer sink_ = side_.buffer(largest);
  Buffer inbox_ = side_.buffer(window * largest);
  Buffer exposed_{side_.memory(largest), largest};
  Listener listener_;
  Address address_;
  DAT_RMR_TRIPLET remote_{};
  bool is_active_ = false;
  bool is_leaving_ = false;
  uint64_t quota_ = 0;
  Ledger receives_;
  Ledger requests_;
};

DAPPLE_ROLE(victim) {
  Talker talker;
  const auto round = parent.get<uint64_t>();
  talker.meet(parent, round % 2 == 0, ~(seed() + round));
  for (;;) talker.converse();
}

// The same adapter and endpoint survive every round, and each round begins with a whole conversation.
TEST(DyingPeers, KilledOrStoppedAtRandomMoments) {
  Talker survivor;
  Random random{seed()};
  const auto count = static_cast<uint64_t>(std::max(rounds(24, 1000), 4));
  std::deque<Peer> victims;
  for (uint64_t round = 0; round < count; ++round, victims.pop_front()) {
    SCOPED_TRACE("round " + std::to_string(round));
    // Several start at once, because libfabric can make each wait for a third of a second.
    while (victims.size() < std::min<uint64_t>(8, count - round)) victims.emplace_back("victim");
    Peer& peer = victims.front();
    peer.put(round);
    survivor.peer_is_dead = survivor.peer_is_stopped = false;
    survivor.meet(peer, round % 2 != 0, seed() + round);

    const auto start = std::chrono::steady_clock::now();
    eventually([&] { return survivor.converse(); });
    const auto duration =
        std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start);
    const uint32_t delay = random.below(static_cast<uint32_t>(2 * duration.count()));
    Thread assassin{[&] {
      usleep(delay);
      if (round % 4 < 2) {
        peer.kill();
        survivor.peer_is_dead = true;
      } else {
        peer.stop();
        survivor.peer_is_stopped = true;
      }
    }};
    while (!assassin.finished()) survivor.converse();
    assassin.join();
    peer.kill();
    survivor.part();
  }
}

}  // namespace
}  // namespace dapple::test
