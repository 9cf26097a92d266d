// What datstat shows of a process, and to whom.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "test/datstat/datstat.h"
#include "test/datstat/puppet.h"
#include "test/shm/process.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

using nlohmann::json;
using Verb = Puppet::Verb;

json traffic(uint64_t messages, uint64_t bytes) { return {{"messages", messages}, {"bytes", bytes}}; }

TEST(AnyView, ShowsTheEndpointsOfStoppedProcesses) {
  const Puppet client;
  const Puppet server;
  client.connect_to(server);
  for (int count = 0; count < 5; ++count) server.order(Verb::receive, 0, 1000);
  for (int count = 0; count < 2; ++count) {
    client.order(Verb::send, 0, 300);
    server.order(Verb::finish_receive);
    client.order(Verb::finish_request);
  }
  server.order(Verb::send, 0, 7);
  client.stop();
  server.stop();

  const json calling = adapter_of(client.pid());
  const json called = adapter_of(server.pid());
  const json& near = calling.at("endpoints").at(0);
  const json& far = called.at("endpoints").at(0);
  EXPECT_EQ(calling.at("name"), adapter_name());
  EXPECT_EQ(near.at("state"), "connected");
  EXPECT_TRUE(near.at("transport").is_string());
  EXPECT_EQ(near.at("peer_pid"), server.pid());
  EXPECT_EQ(far.at("peer_pid"), client.pid());
  EXPECT_EQ(near.at("peer_address"), called.at("address"));
  EXPECT_EQ(near.at("peer_qualifier"), called.at("listeners").at(0).at("qualifier"));
  EXPECT_EQ(near.at("sent"), traffic(2, 600));
  EXPECT_EQ(near.at("unfinished_requests"), 0);
  EXPECT_EQ(far.at("received"), traffic(2, 600));
  EXPECT_EQ(far.at("posted_receives"), 3);
  EXPECT_EQ(far.at("unfinished_requests"), 1);
  EXPECT_EQ(called.at("regions").at(0).at("bytes"), 1 << 20);
  EXPECT_EQ(called.at("pinned_bytes"), far.at("transport") == "verbs" ? 1 << 20 : 0);

  expect_match(datstat("", {server.pid()}), 0,
               " connected .* " + client.id() + " +3 +1 .* 1, 7 B +2, 600 B +0$");
  EXPECT_TRUE(datstat("").matches("^" + server.id() + " +datstat-test +stopped +" + adapter_name() +
                                  " +[0-9.]+ +1 +1, 7 B +2, 600 B$"));
}

TEST(View, FollowsObjectsAsTheyComeAndGo) {
  Side side;
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG, 77);
  DAT_EVENT event{};
  event.event_number = DAT_SOFTWARE_EVENT;
  for (int count = 0; count < 3; ++count) ok(dat_evd_post_se(evd, &event));
  const Buffer buffer = side.buffer(5000);
  DAT_SRQ_HANDLE srq = side.srq(9);
  DAT_LMR_TRIPLET segment = buffer.local();
  ok(dat_srq_post_recv(srq, 1, &segment, cookie(1)));
  const Endpoint unlucky = side.endpoint();
  ok(unlucky.connect(side.unused_address()));
  unlucky.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);

  const Output output = datstat("", {getpid()});
  expect_match(output, 0, " software +3 of 77 ");
  expect_match(output, 0, ": 1 of 9 receives posted");
  expect_match(output, 0, "1 region of 4.9 KiB");
  expect_match(output, 0, " disconnected .* 1$");
  expect_match(output, 0, "last error of 1 endpoint: DAT_CONNECTION_EVENT_NON_PEER_REJECTED: nobody listens");

  ok(dat_ep_free(unlucky.handle));
  ok(dat_srq_free(srq));
  ok(dat_lmr_free(buffer.lmr));
  side.endpoint();  // It takes the other's entry.
  const json adapter = adapter_of(getpid());
  ASSERT_EQ(adapter.at("endpoints").size(), 1U);
  EXPECT_EQ(adapter.at("endpoints")[0].at("errors"), 0);
  EXPECT_TRUE(adapter.at("regions").empty() && adapter.at("srqs").empty());

  ok(side.close());
  expect_match(datstat("", {getpid()}), 3, "has no adapter open");
}

TEST(View, CountsTrafficThatIsDeniedDirectCopies) {
  const Puppet sender{{.environment = {"DAPPLE_SHM_COPY=staged"}}};
  const Puppet receiver;
  sender.connect_to(receiver);
  for (const size_t size : {size_t{8}, size_t{1} << 20}) {
    receiver.order(Verb::receive, 0, size);
    sender.order(Verb::send, 0, size);
    sender.order(Verb::finish_request);
  }
  const Output output = datstat("", {sender.pid()});
  expect_match(output, 0, "route of 1 endpoint: staged copies, as DAPPLE_SHM_COPY asks");
  expect_match(output, 0, "slow: 1 of 2 requests \\(1.0 MiB\\) went through the ring");
}

TEST(View, ShowsThousandsOfEndpoints) {
  const Side side;
  const Endpoint first = side.endpoint();
  const auto count = static_cast<size_t>(scaled(4096, 600));
  for (size_t made = 1; made < count; ++made)
    side.endpoint({.receives = first.receives, .requests = first.requests, .connection = first.connection});
  ok(first.receive(Buffer{}, 1));
  const json endpoints = adapter_of(getpid()).at("endpoints");
  ASSERT_EQ(endpoints.size(), count);
  EXPECT_EQ(endpoints[0].at("posted_receives"), 1);
}

TEST(View, SurvivesObjectsThatAreFreedMeanwhile) {
  const Side side;
  const Endpoint first = side.endpoint();
  std::atomic<bool> done{false};
  const Thread churn{[&] {
    for (std::vector<Endpoint> made; !done; made.clear()) {
      while (made.size() < 100)
        made.push_back(
            side.endpoint({.receives = first.receives, .requests = first.requests, .connection = nullptr}));
      for (const Endpoint& endpoint : made) ok(dat_ep_free(endpoint.handle));
    }
  }};
  std::vector<Output> outputs;
  while (outputs.size() < 10) outputs.push_back(datstat("--json", {getpid()}));
  done = true;
  for (const Output& output : outputs) {
    ASSERT_EQ(output.status, 0) << output.text;
    const json adapter = output.json().at("processes").at(0).at("adapters").at(0);
    EXPECT_EQ(adapter.at("sent"), traffic(0, 0));
  }
}

TEST(View, WatchShowsWhoSendsToWhom) {
  const Puppet sender;
  const Puppet receiver;
  sender.connect_to(receiver);
  std::atomic<bool> done{false};
  const Thread traffic_maker{[&] {
    for (const Deadline deadline; !done && !deadline.passed(); usleep(5000)) {
      receiver.order(Verb::receive, 0, 1000);
      sender.order(Verb::send, 0, 1000);
      sender.order(Verb::finish_request);
      receiver.order(Verb::finish_receive);
    }
  }};
  const std::vector both{sender.pid(), receiver.pid()};
  const Output text =
      await_datstat("--watch 0.2 --count 1", both, "^" + sender.id() + " +[0-9.]+ (Ki|Mi)?B/s$");
  const json rates =
      await_datstat("--watch 0.2 --count 1 --json", {sender.pid()}, R"("sent_to":\[\{)").json();
  done = true;
  expect_match(text, 0, "^FROM . TO +" + receiver.id() + "$");
  const json& flow = rates.at("rates").at(0).at("sent_to").at(0);
  EXPECT_EQ(flow.at("pid"), receiver.pid());
  EXPECT_NEAR(flow.at("bytes").get<double>() / flow.at("messages").get<double>(), 1000, 500);
}

TEST(View, KnowsAProcessInADebugger) {
  const Puppet puppet;
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/" + puppet.id() + "/task"})
    threads.push_back(std::stoi(task.path().filename()));
  for (const pid_t thread : threads) {
    ASSERT_EQ(ptrace(PTRACE_ATTACH, thread, nullptr, nullptr), 0);
    ASSERT_EQ(waitpid(thread, nullptr, __WALL), thread);
  }
  const Output output = datstat("--stuck", {puppet.pid()});
  for (const pid_t thread : threads) ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
  expect_match(output, 1, "is stopped in a debugger$");
}

// As under Yama, or a container's profile.
DAPPLE_ROLE(denied_reader) {
  fail_system_call(SYS_process_vm_readv, EPERM);
  const auto sender = parent.get<pid_t>();
  await_datstat("--stuck --after 0", {sender}, "a send of 64 bytes has waited [0-9]+ s for a receive");
  const Output output = datstat("", {sender});
  expect_match(output, 0, "counts are [0-9]+ s old");
  expect_match(output, 0, " connected .* 1, 64 B ");
}

TEST(View, UsesSamplesWhereMemoryCannotBeRead) {
  const Puppet sender;
  const Puppet receiver;
  sender.connect_to(receiver);
  sender.order(Verb::send, 0, 64);
  Peer reader{"denied_reader"};
  reader.put(sender.pid());
  reader.expect_success();
}

DAPPLE_ROLE(limited_in_file_size) {
  const Side side;
  const rlimit small{4096, 4096};
  require(setrlimit(RLIMIT_FSIZE, &small) == 0, "the limit can be set");
  for (int count = 0; count < 100; ++count) side.endpoint();
  expect_match(datstat("", {getpid()}), 0, "some objects are missing");
}

TEST(View, RecordThatCannotGrowCostsTheProgramNothing) { Peer{"limited_in_file_size"}.expect_success(); }

DAPPLE_ROLE(without_memory_files) {
  fail_system_call(SYS_memfd_create, ENOSYS);
  const Side side;
  const Listener listener = side.listen();
  expect_match(datstat("", {getpid()}), 0,
               "listening on qualifier " + std::to_string(listener.address.qualifier));
}

TEST(View, WorksOnKernelsWithoutMemoryFiles) { Peer{"without_memory_files"}.expect_success(); }

DAPPLE_ROLE(oddly_named) {
  prctl(PR_SET_NAME, "a\033[2J\") Z\n\xff");
  const Side side;
  parent.notify();
  parent.await_close();
}

TEST(View, EscapesAProcesssName) {
  const Peer peer{"oddly_named"};
  peer.await();
  const std::string escaped = R"(a\x1b[2J") Z\x0a\xff)";
  EXPECT_NE(datstat("", {peer.pid()}).text.find("(" + escaped + ") is running"), std::string::npos);
  EXPECT_EQ(datstat("--json", {peer.pid()}).json().at("processes").at(0).at("command"), escaped);
}

TEST(View, DeadProcessLeavesNothing) {
  Puppet puppet;
  const pid_t id = puppet.pid();
  ASSERT_EQ(kill(id, SIGKILL), 0);
  expect_match(await_datstat("", {id}, "is exiting, or has exited"), 3, "^process " + puppet.id());
  puppet.wait();
  expect_match(datstat("", {id}), 3, "does not exist");
  EXPECT_FALSE(datstat("").matches("^" + std::to_string(id) + " "));
}

DAPPLE_ROLE(owned_by_nobody) {
  constexpr uid_t nobody = 65534;
  const Side side;
  if (setresuid(nobody, nobody, nobody) != 0) _exit(skip_status);
  prctl(PR_SET_DUMPABLE, 1);
  parent.put(getpid());
  parent.await_close();
  _exit(0);  // A sanitizer could not look at itself now.
}

TEST(View, AnotherUserLearnsNothing) {
  if (!Peer::can_be_root()) GTEST_SKIP() << "becoming another user needs root or sudo";
  const Peer peer{"owned_by_nobody", {.as_root = true}};
  const auto id = peer.get<pid_t>();
  const std::string listed = "^" + std::to_string(id) + " ";
  const std::string unprivileged = geteuid() == 0 ? "setpriv --bounding-set=-all --inh-caps=-all" : "";
  EXPECT_TRUE(datstat("", {}, geteuid() == 0 ? "" : "sudo -n").matches(listed));
  EXPECT_FALSE(datstat("", {}, unprivileged).matches(listed));
  expect_match(datstat("", {id}, unprivileged), 3, "^process [0-9]+ cannot be looked into");
}

TEST(View, WrongArgumentsAreNamed) {
  expect_match(datstat("12K"), 2, "'12K' is not a process id");
  expect_match(datstat("--watch nan"), 2, "'nan' is not a number of seconds");
  expect_match(datstat("--after 3"), 2, "--after needs --stuck");
}

}  // namespace
}  // namespace dapple::test
