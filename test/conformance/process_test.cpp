// Living inside someone else's process: abrupt close, fork, exec, signals, dlclose and other users.
#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>

#include "test/conformance/footprint.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

TEST(AbruptClose, ReleasesWaitersRefusesRequestsAndStopsTraffic) {
  constexpr size_t size = 100'000;
  Pair pair;
  Side& doomed = pair.server_side;
  const Buffer source = pair.client_side.filled(size, 1);
  const Buffer target = doomed.buffer(size);
  const Listener listener = doomed.listen();
  const Endpoint asking = pair.client_side.endpoint();
  ok(asking.connect(listener.address));
  (void)listener.next_request();
  pair.server.bind(doomed.rmr(), target, remote_rights, 1);
  ok(pair.server.send(target, 2));
  ok(pair.server.receive(target, 3));
  doomed.endpoint({.srq = doomed.srq(8)});
  doomed.reserve(doomed.endpoint().handle);

  std::deque<Thread> threads;
  for (DAT_EVD_HANDLE evd :
       {doomed.async, doomed.evd(DAT_EVD_DTO_FLAG), doomed.evd(DAT_EVD_CONNECTION_FLAG)}) {
    threads.emplace_back([evd] {
      DAT_EVENT event{};
      DAT_COUNT more = 0;
      refused(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more), DAT_ABORT);
    });
  }
  DAT_CNO_HANDLE cno = doomed.cno();
  doomed.evd(DAT_EVD_DTO_FLAG, 8, cno);
  for (int count = 0; count < 2; ++count) {
    threads.emplace_back([cno] {
      DAT_EVD_HANDLE hint = cno;
      ok(dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &hint));
      EXPECT_EQ(hint, DAT_HANDLE_NULL);
    });
  }
  for (const Thread& thread : threads) thread.wait_until_asleep();
  threads.emplace_back([&] {
    do {
      ok(pair.client.write(source, target.remote(), 1));
    } while (status_of(next_event(pair.client.requests)) == DAT_DTO_SUCCESS);
  });
  eventually([&] { return target.byte(0) != 0; });

  ok(doomed.close());
  target.clear();
  threads.clear();
  EXPECT_TRUE(target.is_clear());
  pair.client.expect_end();
  asking.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

void use_a_new_pair() {
  Pair pair;
  pair.expect_healthy();
}

DAPPLE_ROLE(forks) {
  Pair pair;
  const Listener listener = pair.server_side.listen();
  const Buffer source = pair.client_side.buffer(5000);
  const Buffer sink = pair.server_side.buffer(5000);
  sink.clear();
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "a socket can be made");
  const pid_t child = fork();
  const Channel other{ends.at(child == 0 ? 0 : 1)};
  close(ends.at(child == 0 ? 1 : 0));
  if (child == 0) {
    refused(pair.client.send(source, 1), DAT_INVALID_HANDLE);
    refused(pair.client.disconnect(), DAT_INVALID_HANDLE);
    refused(dat_ia_close(pair.server_side.ia, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
#ifndef __SANITIZE_THREAD__  // ThreadSanitizer cannot start threads in the child of a process that had some.
    use_a_new_pair();
#endif
    other.notify();
    other.await();
    require(sink.is_clear(), "the parent's messages stay out of the child");
    std::exit(testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0);
  }

  // While the child lives, it neither takes the parent's pages nor keeps its connections and qualifiers.
  other.await();
  source.fill(1);
  sink.clear();
  ok(pair.server.receive(sink, 1));
  ok(pair.client.send(source, 1));
  pair.client.expect_request(1);
  pair.server.expect_receive(1, sink.size);
  EXPECT_TRUE(sink.holds(1));
  const Endpoint second = pair.client_side.endpoint();
  const Endpoint accepted = pair.server_side.endpoint();
  connect(second, listener, accepted);
  ok(dat_ep_free(pair.client.handle));
  pair.server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  ok(dat_psp_free(listener.handle));
  DAT_PSP_HANDLE again = DAT_HANDLE_NULL;
  ok(dat_psp_create(pair.server_side.ia, listener.address.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG,
                    &again));

  other.notify();
  EXPECT_EQ(exit_status_of(child), 0);
  expect_delivery(pair.client_side, second, pair.server_side, accepted);
}

std::string with_option(const char* variable, const char* option) {
  const char* inherited = secure_getenv(variable);
  return std::string{variable} + "=" + (inherited != nullptr ? inherited : "") + " " + option;
}

TEST(Fork, ChildCannotUseHandlesButMayOpenItsOwnAndLeaveQuietly) {
  // The child abandons its parent's threads and objects, which the sanitizers would hold against it.
  Peer{"forks",
       {.environment = {with_option("TSAN_OPTIONS", "report_thread_leaks=0"),
                        with_option("ASAN_OPTIONS", "detect_leaks=0")}}}
      .expect_success();
}

DAPPLE_ROLE(execs) {
  const std::set<int> inherited = open_descriptors();
  Side side;
  const Buffer exposed = side.buffer(4096);
  const Listener listener = side.listen();
  const Endpoint endpoint = connect_to(parent, side);
  connect(side.endpoint(), listener, side.endpoint());
  expect_quiet(endpoint.receives);
  for (const int fd : open_descriptors()) {
    if (!inherited.contains(fd) && fcntl(fd, F_GETFD) == 0)
      fail("not close-on-exec: " + descriptor_target(fd));
  }
  parent.put(exposed.remote());
  execlp("cat", "cat", nullptr);  // It lives until the channel closes.
  fail("cannot run cat");
}

TEST(Exec, EndsConnectionsAndLeaksNoDescriptor) {
  Peer peer{"execs"};
  Side side;
  const Endpoint endpoint = accept_from(peer, side);
  const auto exposed = peer.get<DAT_RMR_TRIPLET>();
  endpoint.expect_end();
  ok(endpoint.write(side.buffer(4096), exposed, 1));
  endpoint.expect_request(1, DAT_DTO_ERR_FLUSHED);
  peer.expect_success();
}

std::atomic<int> signals_handled{0};

// Counts SIGUSR1, which does not restart system calls meanwhile.
class Signals : public testing::Test {
 protected:
  Signals() {
    struct sigaction action {};
    action.sa_handler = [](int) { ++signals_handled; };
    sigaction(SIGUSR1, &action, &previous_);
  }
  ~Signals() override { sigaction(SIGUSR1, &previous_, nullptr); }

  static void interrupt(const Thread& thread) {
    thread.wait_until_asleep();
    const int before = signals_handled;
    pthread_kill(thread.handle(), SIGUSR1);
    eventually([&] { return signals_handled > before; });
  }

 private:
  struct sigaction previous_ {};
};

TEST_F(Signals, InterruptAWaitForTransfers) {
  const Side side;
  const Thread waiter{[&] {
    DAT_EVENT event{};
    DAT_COUNT more = -1;
    EXPECT_EQ(dat_evd_wait(side.evd(DAT_EVD_DTO_FLAG), patient_timeout(), 1, &event, &more),
              DAT_RETURN{DAT_INTERRUPTED_CALL});
    EXPECT_EQ(more, 0);
  }};
  interrupt(waiter);
}

TEST_F(Signals, OtherWaitsResume) {
  const Side side;
  DAT_CNO_HANDLE cno = side.cno();
  DAT_EVD_HANDLE direct = side.evd(DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CONNECTION_FLAG);
  DAT_EVD_HANDLE attached = side.evd(DAT_EVD_SOFTWARE_FLAG, 8, cno);
  const Thread waiter{[&] {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    ok(dat_evd_wait(direct, patient_timeout(), 1, &event, &more));
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    ok(dat_cno_wait(cno, patient_timeout(), &hint));
  }};
  const DAT_EVENT event{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}, {}};
  for (DAT_EVD_HANDLE evd : {direct, attached}) {
    waiter.wait_until_asleep();
    pthread_kill(waiter.handle(), SIGUSR1);
    waiter.wait_until_asleep();
    ok(dat_evd_post_se(evd, &event));
  }
}

TEST_F(Signals, AStormOfThemBreaksNoCall) {
  Thread worker{[] {
    for (int round = 0; round < scaled(10); ++round) use_a_new_pair();
  }};
  while (!worker.finished()) {
    pthread_kill(worker.handle(), SIGUSR1);
    usleep(static_cast<useconds_t>(100 * 100 / std::min(scaled(100), 100)));
  }
}

DAPPLE_ROLE(minds_its_signals) {
  Thread{[] {}}.join();  // The C library and the sanitizers prepare for threads now.
  const std::string handled = status_field("self", "SigCgt") + status_field("self", "SigIgn");
  const std::string blocked = status_field("thread-self", "SigBlk");
  const std::set<int> threads_before = running_threads();
  Pair pair;
  pair.expect_healthy();
  EXPECT_EQ(status_field("self", "SigCgt") + status_field("self", "SigIgn"), handled);
  EXPECT_EQ(status_field("thread-self", "SigBlk"), blocked);
  for (const int thread : running_threads()) {
    if (threads_before.contains(thread)) continue;
    const uint64_t mask =
        std::stoull(status_field("self/task/" + std::to_string(thread), "SigBlk"), nullptr, 16);
    for (const int number : {SIGINT, SIGTERM, SIGALRM, SIGUSR1, SIGCHLD, SIGPIPE}) {
      EXPECT_NE(mask & (uint64_t{1} << static_cast<unsigned>(number - 1)), 0U)
          << "a thread takes signal " << number;
    }
  }
}

TEST_F(Signals, TheLibraryInstallsNoHandlerAndItsThreadsTakeNone) {
  Peer{"minds_its_signals"}.expect_success();
}

TEST(Unloading, IsSafeWithAnAdapterStillOpen) {
  std::array<std::string, 3> words{DAPPLE_UNLOADER, DAPPLE_LIBDAT2, adapter_name()};
  std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  ASSERT_EQ(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ), 0);
  EXPECT_EQ(exit_status_of(child), 0);
}

DAPPLE_ROLE(another_user) {
  const auto address = parent.get<Address>();
  const uid_t stranger = parent.get<uid_t>() == 65534 ? 65533 : 65534;
  if (setgroups(0, nullptr) != 0 || setgid(stranger) != 0 || setuid(stranger) != 0) _exit(skip_status);
  {
    const Side side;
    const Endpoint endpoint = side.endpoint();
    ok(endpoint.connect(address));
    endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
  _exit(0);  // LeakSanitizer cannot inspect a process that has changed its user.
}

TEST(SharedMemoryOnly, AnotherUserCannotConnect) {
  if (!Peer::can_be_root()) GTEST_SKIP() << "becoming another user needs root or sudo";
  const Side side;
  const Listener listener = side.listen();
  Peer peer{"another_user", {.as_root = true}};
  peer.put(listener.address);
  peer.put(geteuid());
  const int status = peer.wait();
  if (status == skip_status) GTEST_SKIP() << "this user namespace has no second user";
  EXPECT_EQ(status, 0);
  expect_empty(listener.evd);
}

}  // namespace
}  // namespace dapple::test
