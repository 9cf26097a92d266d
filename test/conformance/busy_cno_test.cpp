// The calls on a CNO may poll its busy EVDs themselves. It must go on triggering whoever looks next, and how.
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <atomic>
#include <utility>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class BusyCno : public testing::Test, public Pair {
 protected:
  BusyCno() {
    ok(dat_evd_modify_cno(server.receives, cno));
    make_busy(client, server);
  }

  // The EVD that triggered, or null if none has.
  DAT_EVD_HANDLE wait(DAT_TIMEOUT timeout = patient_timeout(), Where where = {}) const {
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_cno_wait(cno, timeout, &evd);
    if (!has_type(code, DAT_QUEUE_EMPTY)) ok(code, where);
    return evd;
  }

  static void send(const Endpoint& from, const Endpoint& to, uint64_t id = 1) {
    ok(to.receive(Buffer{}, id));
    ok(from.send(Buffer{}, id, DAT_COMPLETION_SUPPRESS_FLAG));
  }
  void send() const { send(client, server); }

  // It ends with looks that find nothing, as a wait that is still spinning would.
  void make_busy(const Endpoint& from, const Endpoint& to, Where where = {}) const {
    for (int message = 0; message < 3; ++message) {
      send(from, to);
      require(wait(patient_timeout(), where) == to.receives, "the message triggers", where);
      to.expect_receive(1, 0, where);
      for (int looks = 0; looks < 16; ++looks) require(wait(0, where) == nullptr, "it triggers once", where);
    }
  }

  void expect_sleeper_woken(const std::function<void()>& meanwhile = [] {}) const {
    Thread sleeper{[&] { EXPECT_EQ(wait(), server.receives); }};
    sleeper.wait_until_asleep();
    meanwhile();
    send();
    sleeper.join();
    server.expect_receive(1, 0);
  }

  // The pauses lie on both sides of the time for which a wait spins.
  void send_at_random_moments(uint64_t count, const std::atomic<uint64_t>& received) const {
    Random random{seed()};
    for (uint64_t id = 0; id < count; ++id) {
      const auto pause = std::chrono::microseconds{random.below(id % 8 == 0 ? 250 : 10)};
      for (const auto end = std::chrono::steady_clock::now() + pause;
           std::chrono::steady_clock::now() < end;) {
      }
      send(client, server, id);
      eventually([&] { return received > id; });
    }
  }

  DAT_CNO_HANDLE cno = server_side.cno();
};

TEST_F(BusyCno, WakesAWaitThatHasGoneToSleep) {
  for (int round = 0; round < 3; ++round) {
    expect_sleeper_woken();
    make_busy(client, server);
  }
}

TEST_F(BusyCno, WakesASleeperThoughAnotherThreadHasLookedSince) {
  expect_sleeper_woken([&] { EXPECT_EQ(wait(0), nullptr); });
  make_busy(client, server);

  // The first to be woken leaves the EVD busy, and looks again while the second sleeps.
  std::atomic<int> woken{0};
  const auto sleep_once = [&] {
    EXPECT_EQ(wait(), server.receives);
    ++woken;
  };
  const Thread first{sleep_once};
  const Thread second{sleep_once};
  first.wait_until_asleep();
  second.wait_until_asleep();
  for (int message = 1; message <= 2; ++message) {
    for (int looks = 0; looks < 16; ++looks) EXPECT_EQ(wait(0), nullptr);
    send();
    eventually([&] { return woken == message; });
  }
}

TEST_F(BusyCno, LosesNoTriggerBetweenSpinningAndSleeping) {
  const auto count = static_cast<uint64_t>(rounds(300, 100'000));
  std::atomic<uint64_t> received{0};
  const Thread sender{[&] { send_at_random_moments(count, received); }};
  for (; received < count; ++received) {
    ASSERT_EQ(wait(), server.receives);
    server.expect_receive(received, 0);
  }
}

// A waiter leaves at one of the last two messages, so each must have been released for one.
TEST_F(BusyCno, LosesNoTriggerBetweenTwoWaiters) {
  const auto count = static_cast<uint64_t>(rounds(300, 100'000));
  std::atomic<uint64_t> received{0};
  const auto receive = [&] {
    for (bool last = false; !last;) {
      require(wait() == server.receives, "the message triggers");
      const uint64_t id = cookie_of(poll_event(server.receives));
      require(id == received++, "each trigger has its message");
      last = id + 2 >= count;
    }
  };
  const Thread first{receive};
  const Thread second{receive};
  send_at_random_moments(count, received);
}

TEST_F(BusyCno, IsSeenByCallsThatHardlyWait) {
  for (const DAT_TIMEOUT timeout : {0U, 1U}) {
    send();
    eventually([&] { return wait(timeout) == server.receives; });
    server.expect_receive(1, 0);
  }

  // dat_cno_trigger names the EVD that triggered last, so it takes two to see a change.
  const Endpoint other_client = client_side.endpoint();
  const Endpoint other = server_side.endpoint({.receives = server_side.evd(DAT_EVD_DTO_FLAG, 16, cno)});
  connect(other_client, server_side, other);
  make_busy(other_client, other);
  for (int round = 0; round < 6; ++round) {
    const Endpoint& receiver = round % 2 == 0 ? server : other;
    send(round % 2 == 0 ? client : other_client, receiver);
    eventually([&] {
      DAT_EVD_HANDLE last = DAT_HANDLE_NULL;
      ok(dat_cno_trigger(cno, &last));
      return last == receiver.receives;
    });
    receiver.expect_receive(1, 0);
  }
}

TEST_F(BusyCno, CallsAnAgentThatIsSetAfterTheWaits) {
  std::atomic<int> calls{0};
  const DAT_OS_WAIT_PROXY_AGENT agent{
      &calls, [](void* counter, DAT_EVD_HANDLE) { ++*static_cast<std::atomic<int>*>(counter); }};
  for (int round = 1; round <= 3; ++round) {
    ok(dat_cno_modify_agent(cno, agent));
    EXPECT_EQ(wait(0), nullptr);
    send();
    eventually([&] { return calls == round; });
    EXPECT_EQ(wait(0), server.receives);
    server.expect_receive(1, 0);
    make_busy(client, server);
  }
  ok(server_side.close());
}

TEST_F(BusyCno, LeavesAnEvdToItsOwnWaiterAndTakesItBack) {
  Thread waiter{[&] { server.expect_receive(1, 0); }};
  waiter.wait_until_asleep();
  EXPECT_EQ(wait(0), nullptr);
  send();
  waiter.join();
  EXPECT_EQ(wait(0), nullptr);
  expect_sleeper_woken();
}

TEST_F(BusyCno, IgnoresAnEvdWhileItIsDetachedOrDisabled) {
  const auto expect_no_trigger = [&] {
    send();
    EXPECT_EQ(wait(0), nullptr);
    EXPECT_EQ(status_of(poll_event(server.receives)), DAT_DTO_SUCCESS);
    EXPECT_EQ(wait(0), nullptr);
  };
  ok(dat_evd_modify_cno(server.receives, DAT_HANDLE_NULL));
  expect_no_trigger();
  expect_sleeper_woken([&] { ok(dat_evd_modify_cno(server.receives, cno)); });

  make_busy(client, server);
  ok(dat_evd_disable(server.receives));
  expect_no_trigger();
  expect_sleeper_woken([&] { ok(dat_evd_enable(server.receives)); });
}

TEST_F(BusyCno, HandsAnEvdOverToAnotherCno) {
  pollfd readable{-1, POLLIN, 0};
  DAT_CNO_HANDLE with_descriptor = DAT_HANDLE_NULL;
  ok(dat_cno_fd_create(server_side.ia, &readable.fd, &with_descriptor));
  ok(dat_evd_modify_cno(server.receives, with_descriptor));
  EXPECT_EQ(wait(0), nullptr);
  send();
  ASSERT_EQ(poll(&readable, 1, static_cast<int>(patient_timeout() / 1000)), 1);
  server.expect_receive(1, 0);

  // The first CNO goes to sleep while another has the EVD.
  DAT_CNO_HANDLE first = std::exchange(cno, server_side.cno());
  ok(dat_evd_modify_cno(server.receives, cno));
  make_busy(client, server);
  DAT_EVD_HANDLE triggered = DAT_HANDLE_NULL;
  refused(dat_cno_wait(first, moment, &triggered), DAT_QUEUE_EMPTY);
  ok(dat_cno_free(first));
  make_busy(client, server);
  expect_sleeper_woken();
}

// Under steady traffic neither call ever sleeps.
TEST_F(BusyCno, WaitThatNeedNotSleepIsStillACancellationPoint) {
  const std::array<std::function<void()>, 2> waits{[&] { wait(); }, [&] { next_event(server.receives); }};
  for (const std::function<void()>& wait_once : waits) {
    send();
    Thread waiter{[&] {
      pthread_cancel(pthread_self());
      wait_once();
    }};
    EXPECT_TRUE(waiter.join());
    EXPECT_EQ(wait(), server.receives);
    server.expect_receive(1, 0);
  }
}

TEST_F(BusyCno, OutlivesEvdsThatAreFreedWhileItPollsThem) {
  for (int round = 0; round < rounds(10, 1000); ++round) {
    const Endpoint sender = client_side.endpoint();
    const Endpoint doomed = server_side.endpoint({.receives = server_side.evd(DAT_EVD_DTO_FLAG, 16, cno)});
    connect(sender, server_side, doomed);
    make_busy(sender, doomed);
    ok(dat_ep_free(doomed.handle));
    std::atomic<bool> looking{false};
    Thread looker{[&] {
      const Deadline deadline;
      for (; wait(0) != server.receives; looking = true)
        require(!deadline.passed(), "the other EVD triggers");
    }};
    eventually([&] { return looking.load(); });
    ok(dat_evd_free(doomed.receives));
    send();
    looker.join();
    server.expect_receive(1, 0);
  }
}

}  // namespace
}  // namespace dapple::test
