// Forking while other threads are busy.
#include <gtest/gtest.h>
#include <netdb.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "test/support/peer.h"
#include "test/support/thread.h"

// The sanitizers' own locks do not survive this.
#ifndef DAPPLE_TEST_SANITIZED

namespace dapple::test {
namespace {

pid_t run_in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  require(child >= 0, "the process can fork");
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "In a child: " << error.what();
  }
  (void)std::fflush(stdout);
  _exit(testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0);
}

void open_and_listen() { Side{}.listen(); }

// Children are made in a quick burst, so that some come while the other thread holds a lock.
void fork_beside(int children, const std::function<void()>& activity) {
  std::atomic<bool> is_over{false};
  std::vector<pid_t> made;
  {
    const Thread busy{[&] {
      while (!is_over) activity();
    }};
    while (children-- > 0) made.push_back(run_in_child(open_and_listen));
    is_over = true;
  }
  for (const pid_t child : made) require(exit_status_of(child) == 0, "the child opens an adapter");
}

// Each child of this process starts afresh, so its thread makes the first open, with all that is done once.
DAPPLE_ROLE(forks_beside_opens) {
  for (int round = 0; round < rounds(3, 200); ++round) {
    const pid_t fresh = run_in_child([] { fork_beside(scaled(8, 2), open_and_listen); });
    require(exit_status_of(fresh) == 0, "all children open an adapter");
  }
}

TEST(Fork, ChildOpensWhileAnotherThreadOpensAndCloses) { Peer{"forks_beside_opens"}.expect_success(); }

DAPPLE_ROLE(forks_beside_lookups) {
  open_and_listen();
  fork_beside(rounds(20, 1000), [] {
    addrinfo wanted{};
    wanted.ai_flags = AI_NUMERICHOST | AI_ADDRCONFIG;  // Nothing is sent.
    addrinfo* found = nullptr;
    if (getaddrinfo("127.0.0.1", nullptr, &wanted, &found) == 0) freeaddrinfo(found);
  });
}

TEST(Fork, ChildOpensWhileAnotherThreadLooksUpNames) { Peer{"forks_beside_lookups"}.expect_success(); }

}  // namespace
}  // namespace dapple::test

#endif
