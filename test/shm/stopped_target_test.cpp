// A target whose process is stopped or killed while it counts as polling. Its progress thread cannot take
// over, so the initiator is on its own.
#include <sys/uio.h>

#include <csignal>

#include "providers/shm/copy_trials.h"
#include "test/shm/copy_watch.h"
#include "test/shm/polled_pair.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

constexpr size_t exposed_size = 2 * shm::tuning::smallest_direct_send;

// It stops itself after every few polls, and before each direct copy.
DAPPLE_ROLE(stepping_target) {
  Side side;
  const Buffer exposed = side.buffer(exposed_size);
  const Endpoint endpoint = accept_from(parent, side);
  ok(endpoint.receive(exposed, 1));
  parent.put(exposed.remote());
  parent.put(side.buffer(8).remote());
  const auto stop = [] { raise(SIGSTOP); };
  const CopyWatch copies{stop};
  for (;; stop()) poll_without_taking(endpoint.receives);
}

struct SteppedTarget {
  SteppedTarget() { await_stop(); }

  void await_stop() const {
    eventually([&] { return status_field(std::to_string(peer.pid()), "State").starts_with('T'); });
    peer.stop();
  }
  void step() const {
    peer.resume();
    await_stop();
  }
  DAT_EVENT step_until_completion() const {
    DAT_EVENT event{};
    eventually([&] {
      step();
      return dat_evd_dequeue(endpoint.requests, &event) == DAT_SUCCESS;
    });
    return event;
  }

  // What is in the target's memory now, without the library's help.
  Buffer peek(size_t length) const {
    const iovec local{view.data, length};
    const iovec remote{at_address(exposed.virtual_address), length};
    require(process_vm_readv(peer.pid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(length),
            "the target's memory can be read");
    return view.first(length);
  }

  // Returns whether the target has stopped at the start of its half of a transfer.
  bool stop_in_its_half(const std::function<DAT_RETURN()>& post) const {
    for (uint32_t trial = 0; trial < shm::CopyContest::trials; ++trial) {
      serve_writes(
          endpoint, word, [&] { step(); }, 1);
      bool offered = false;
      {
        const CopyWatch copies{[&] {
          if (wire.newest_waiting_is(shm::Kind::share) && !std::exchange(offered, true)) step();
        }};
        ok(post());
      }
      if (offered) return wire.channel().share_access.holder != 0;
      endpoint.expect_request(1);
    }
    return false;
  }

  Peer peer{"stepping_target"};
  Side side;
  const Buffer buffer = side.filled(exposed_size, 1);
  const Buffer view = side.buffer(exposed_size);
  const Endpoint endpoint = connect_to(peer, side);
  const DAT_RMR_TRIPLET exposed = peer.get<DAT_RMR_TRIPLET>();
  const DAT_RMR_TRIPLET word = peer.get<DAT_RMR_TRIPLET>();
  const Wiretap wire;
};

// As with PolledTest, an attempt returns whether the target was caught in the intended state.
void on_a_stepped_target(const std::function<bool(SteppedTarget&)>& attempt, Where where = {}) {
  eventually(
      [&] {
        SteppedTarget target;
        return attempt(target) || testing::Test::HasFailure();
      },
      where);
}

using DirectToAStoppedPoller = DirectTest;

TEST_F(DirectToAStoppedPoller, WorkCompletesInPlaceEvenOnceTheRingIsFullAndIsNotRepeated) {
  on_a_stepped_target([](SteppedTarget& target) {
    uint64_t pattern = 1;
    const auto write = [&](size_t length) {
      target.buffer.first(length).fill(++pattern);
      ok(target.endpoint.write(target.buffer.first(length), target.exposed, 1));
      target.endpoint.expect_request(1);
      require(target.peek(length).holds(pattern), "a completed write is in place");
    };
    write(44);
    if (!target.wire.newest_waiting_is(shm::Kind::small_write)) return false;
    write(1000);
    write(exposed_size);

    target.buffer.clear();
    ok(target.endpoint.read(target.buffer, target.exposed, 2));
    target.endpoint.expect_request(2);
    EXPECT_TRUE(target.buffer.holds(pattern));
    target.buffer.fill(++pattern);
    ok(target.endpoint.send(target.buffer, 3));
    target.endpoint.expect_request(3);
    EXPECT_TRUE(target.peek(exposed_size).holds(pattern));

    // The target is asked ever more seldom, and each time the slots stay behind.
    constexpr size_t length = shm::tuning::smallest_long_transfer - 1;
    for (const Deadline deadline; target.wire.waiting().size() < shm::slot_count;) {
      require(!deadline.passed(), "the ring fills up");
      ok(target.endpoint.write(target.buffer.first(length), target.exposed, 4));
      target.endpoint.expect_request(4);
    }
    for (int writes = 0; writes < 300; ++writes) write(44);
    write(exposed_size);

    eventually([&] { return target.step(), target.wire.waiting().empty(); });
    EXPECT_TRUE(target.peek(exposed_size).holds(pattern));
    return true;
  });
}

TEST_F(DirectToAStoppedPoller, WriteCompletesOnlyOnceTheHalfThatItHasStartedIsInPlace) {
  on_a_stepped_target([](SteppedTarget& target) {
    uint64_t pattern = 1;
    const auto write = [&] {
      target.buffer.fill(++pattern);
      return target.endpoint.write(target.buffer, target.exposed, 1);
    };
    if (!target.stop_in_its_half(write)) return false;
    expect_quiet(target.endpoint.requests);
    EXPECT_FALSE(target.peek(exposed_size).from(exposed_size - 8).holds(pattern, exposed_size - 8));
    EXPECT_EQ(status_of(target.step_until_completion()), DAT_DTO_SUCCESS);
    EXPECT_TRUE(target.peek(exposed_size).holds(pattern));
    return true;
  });
}

TEST_F(DirectToAStoppedPoller, NothingOfItsHalfLandsOnceTheReadersRegionIsFreed) {
  on_a_stepped_target([](SteppedTarget& target) {
    if (!target.stop_in_its_half([&] { return target.endpoint.read(target.buffer, target.exposed, 1); }))
      return false;
    ok(dat_lmr_free(target.buffer.lmr));
    target.buffer.fill(2);
    EXPECT_EQ(status_of(target.step_until_completion()), DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_TRUE(target.buffer.holds(2));
    return true;
  });
}

TEST_F(DirectToAStoppedPoller, NothingOfItsHalfLandsOnceTheReadHasBeenFlushed) {
  on_a_stepped_target([](SteppedTarget& target) {
    if (!target.stop_in_its_half([&] { return target.endpoint.read(target.buffer, target.exposed, 1); }))
      return false;
    ok(target.endpoint.disconnect());
    target.endpoint.expect_request(1, DAT_DTO_ERR_FLUSHED);
    target.buffer.fill(2);
    target.step();
    EXPECT_TRUE(target.buffer.holds(2));
    return true;
  });
}

void expect_lost(const Endpoint& endpoint, uint64_t requests, Where where = {}) {
  for (uint64_t id = 1; id <= requests; ++id) {
    const DAT_EVENT event = next_event(endpoint.requests, where);
    if (cookie_of(event) != id ||
        (status_of(event) != DAT_DTO_ERR_FLUSHED && status_of(event) != DAT_DTO_ERR_TRANSPORT)) {
      fail("unexpected " + describe(event), where);
    }
  }
  endpoint.expect_end(where);
}

TEST_F(DirectToAStoppedPoller, DeathInItsHalfFailsTheWrite) {
  on_a_stepped_target([](SteppedTarget& target) {
    if (!target.stop_in_its_half([&] { return target.endpoint.write(target.buffer, target.exposed, 1); }))
      return false;
    target.peer.kill();
    expect_lost(target.endpoint, 1);
    return true;
  });
}

// Its board says for ever that it polls.
TEST(KilledPoller, FailsTheWritesThatWereLeftToIt) {
  for (const bool posted_first : {true, false}) {
    on_a_stepped_target([&](SteppedTarget& target) {
      if (!posted_first) target.peer.kill();
      // The atomic keeps the writes from being taken back while the target lives.
      if (posted_first) ok(target.endpoint.fetch_add(target.view.first(8), target.word, 1, 1));
      uint64_t id = posted_first ? 1 : 0;
      for (const size_t length : {size_t{44}, size_t{1000}})
        ok(target.endpoint.write(target.buffer.first(length), target.exposed, ++id));
      const bool left = !posted_first || target.wire.newest_waiting_is(shm::Kind::rdma_fragment);
      target.peer.kill();
      expect_lost(target.endpoint, id);
      return left;
    });
  }
}

}  // namespace
}  // namespace dapple::test
