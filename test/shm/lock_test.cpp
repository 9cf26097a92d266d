// The data path's lock, and its bias as it moves between threads. test/models/lock.pml has the protocol.
#include <gtest/gtest.h>

#include <atomic>
#include <deque>

#include "base/lock.h"
#include "test/shm/wiretap.h"
#include "test/support/polling.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class Bias : public testing::Test, public Pair {
 protected:
  void SetUp() override {
    if (!enable_remote_fences()) GTEST_SKIP() << "this host forbids membarrier";
  }

  void send_some() {
    for (int message = 0; message < 100; ++message, ++sent) {
      source.set_word(sent);
      ok(server.receive(sink, sent));
      ok(client.send(source, sent));
      require(cookie_of(poll_event(server.receives)) == sent && sink.word() == sent &&
                  cookie_of(poll_event(client.requests)) == sent,
              "each message arrives once, in order");
    }
  }

  // The progress thread takes the locks too, if the host pauses this one.
  void take_over() {
    send_some();
    for (DAT_EVD_HANDLE evd : {server.receives, client.requests})
      eventually([&] { return earn_bias(evd), is_biased_to_this_thread(evd); });
    send_some();
  }

  const Buffer source = client_side.buffer(8);
  const Buffer sink = server_side.buffer(8);
  uint64_t sent = 0;
};

// Each new thread takes the seat that the last one left.
TEST_F(Bias, GoesToWhicheverThreadTakesOverTheEvds) {
  for (int round = 0; round < 3; ++round) {
    take_over();
    Thread{[&] { take_over(); }}.join();
    EXPECT_FALSE(is_biased_to_this_thread(server.receives) || is_biased_to_this_thread(client.requests));
  }
}

TEST_F(Bias, ComesSoonAtFirstAndLaterAfterEachRevocation) {
  Lock lock;
  for (const int needed : {16, 32, 64, 128, 256, 512, 1024, 1024}) {
    int calls = 0;
    for (; !lock.try_lock_by_bias() && calls <= calls_for_bias; ++calls) const std::lock_guard guard{lock};
    Lock::unlock_by_bias();
    EXPECT_NEAR(calls, needed, 1);
    Thread{[&] { const std::lock_guard guard{lock}; }}.join();
  }
}

// A seat shows two locks, so the third is taken by its flag although it is biased.
TEST_F(Bias, KeepsAnotherThreadOutOfEachLockThatIsHeld) {
  std::array<Lock, 3> locks;
  for (Lock& wanted : locks) {
    for (Lock& lock : locks) {
      for (int times = 0; times < calls_for_bias; ++times) const std::lock_guard guard{lock};
      ASSERT_TRUE(lock.try_lock_by_bias());
      lock.unlock();
    }
    for (Lock& lock : locks) lock.lock();
    const Thread other{[&] { const std::lock_guard guard{wanted}; }};
    eventually([&] { return wanted.is_wanted() || other.finished(); });
    for (Lock& lock : locks) {
      if (&lock != &wanted) lock.unlock();
    }
    EXPECT_TRUE(wanted.is_wanted() && !other.finished());
    wanted.unlock();
  }
}

TEST(Locks, GoToAThreadThatHasWaitedBeforeOneThatComesBackAtOnce) {
  Lock lock;
  bool entered = false;
  lock.lock();
  const Thread other{[&] {
    const std::lock_guard guard{lock};
    entered = true;
  }};
  eventually([&] { return lock.is_wanted(); });
  lock.unlock();
  const std::lock_guard again{lock};
  EXPECT_TRUE(entered);
}

// Each thread in turn uses the lock until it has the bias, and goes on while the next takes it away.
TEST_F(Bias, ExcludesThreadsWhileItMoves) {
  constexpr int thread_count = 3;
  const int moves = thread_count * rounds(30, 10'000);
  Lock lock;
  volatile uint64_t guarded = 0;
  std::atomic<uint64_t> expected{0};
  std::atomic<int> turn{0};
  const auto work = [&](int first_turn) {
    uint64_t own = 0;
    const auto count = [&] {
      const bool biased = lock.try_lock_by_bias();
      if (!biased) lock.lock();
      const uint64_t before = guarded;
      cpu_relax();
      guarded = before + 1;
      lock.unlock();
      ++own;
      return biased;
    };
    for (int own_turn = first_turn; own_turn < moves; own_turn += thread_count) {
      eventually([&] { return turn == own_turn; });
      for (const Deadline deadline; !count();) require(!deadline.passed(), "the bias comes");
      ++turn;
      for (int more = 0; more < 4 * calls_for_bias && count(); ++more) {
      }
    }
    expected += own;
  };
  {
    std::deque<Thread> threads;
    for (int index = 0; index < thread_count; ++index) threads.emplace_back([&, index] { work(index); });
  }
  EXPECT_EQ(uint64_t{guarded}, expected);
}

}  // namespace
}  // namespace dapple::test
