// Running out of resources, leaking them, and not using them.
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "test/conformance/api_table.h"
#include "test/conformance/footprint.h"
#include "test/support/environment.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

using By = Acquisitions::By;

struct Attempt {
  DAT_RETURN code;
  bool is_last;
};

// Calls each function again and again, with `attempt` number 1, 2 and so on. Returns the number of refusals.
int starve_every_function(Attempt (*attempt)(Call& call, uint64_t number)) {
  Pair pair;
  int refusals = 0;
  for (const Function& function : api_functions()) {
    SCOPED_TRACE(function.name);
    const std::string_view name = function.name;
    const bool releases =
        name.ends_with("_free") || name.ends_with("_close") || name.ends_with("_disconnect");
    auto call = std::make_unique<Call>(function, pair);
    for (uint64_t number = 1;; ++number) {
      require(number < 10'000, "a call needs only so much");
      const auto [code, is_last] = attempt(*call, number);
      if (code == DAT_SUCCESS || has_type(code, DAT_MODEL_NOT_SUPPORTED)) {
        if (is_last) break;
        call.reset();  // It did without.
        call = std::make_unique<Call>(function, pair);
      } else if (is_last || releases || !has_type(code, DAT_INSUFFICIENT_RESOURCES) ||
                 call->wrote_outputs()) {
        ADD_FAILURE() << "attempt " << number << " gave " << code_name(code);
        break;
      } else {
        ++refusals;
      }
    }
  }
  return refusals;
}

Attempt unhindered(Call& call, uint64_t /*number*/) { return {call.run(), true}; }

// Every open reads dat.conf, and a distribution's has enough lines to make a thousand attempts of each. A
// built-in adapter needs none of them.
class ShortRegistry {
 public:
  ShortRegistry() {
    if (secure_getenv("DAT_OVERRIDE") != nullptr || !std::string_view{adapter_name()}.starts_with("dapple"))
      return;
    constexpr std::string_view line = "mine u2.0 threadsafe default libdapple-shm.so dapple.1.0 \"\" \"\"\n";
    fd_ = memfd_create("dat.conf", MFD_CLOEXEC);
    require(write(fd_, line.data(), line.size()) > 0, "a registry can be written");
    setenv("DAT_OVERRIDE", ("/proc/self/fd/" + std::to_string(fd_)).c_str(), 1);
  }
  ~ShortRegistry() {
    if (fd_ < 0) return;
    unsetenv("DAT_OVERRIDE");
    close(fd_);
  }
  ShortRegistry(const ShortRegistry&) = delete;
  ShortRegistry& operator=(const ShortRegistry&) = delete;

 private:
  int fd_ = -1;
};

// The first pass lets the libraries make whatever they keep for the life of the process.
void expect_clean_refusals(Attempt (*attempt)(Call& call, uint64_t number)) {
  const ShortRegistry registry;
  starve_every_function(unhindered);
  const Footprint before = Footprint::now();
  EXPECT_GT(starve_every_function(attempt), 0);
  if (!testing::Test::HasFailure()) expect_footprint(before);
}

TEST(Exhaustion, EachAllocationOfEachFunctionFailsInTurn) {
  expect_clean_refusals([](Call& call, uint64_t number) {
    const Acquisitions watch{By::this_thread, number};
    return Attempt{call.run(), !watch.has_failed_one()};
  });
}

void expect_memory_not_blamed(DAT_RETURN code) {
  if (!has_type(code, DAT_INSUFFICIENT_RESOURCES)) return;
  EXPECT_NE(DAT_GET_SUBTYPE(code), DAT_RESOURCE_MEMORY);
  EXPECT_NE(DAT_GET_SUBTYPE(code), DAT_RESOURCE_MEMORY_REGION);
}

TEST(Exhaustion, EachDescriptorOfEachFunctionFailsInTurn) {
  expect_clean_refusals([](Call& call, uint64_t number) {
    const DescriptorLimit limit{number - 1};
    const DAT_RETURN code = call.run();
    expect_memory_not_blamed(code);
    return Attempt{code, !has_type(code, DAT_INSUFFICIENT_RESOURCES)};
  });
}

// Runs the call while this thread's acquisition of that number fails.
Attempt starved(uint64_t number, const std::function<DAT_RETURN()>& call) {
  const Acquisitions watch{By::this_thread, number};
  return Attempt{call(), !watch.has_failed_one()};
}

TEST(Exhaustion, FailedConnectLeavesNoTraceInTheEndpoint) {
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  const Endpoint client = sides.client_side.endpoint();
  for (uint64_t number = 1;; ++number) {
    const DAT_RETURN code = starved(number, [&] { return client.connect(listener.address); }).code;
    if (code == DAT_SUCCESS) break;
    ASSERT_TRUE(has_type(code, DAT_INSUFFICIENT_RESOURCES)) << code_name(code);
    EXPECT_EQ(client.query().remote_port_qual, 0U);
  }
}

TEST(Exhaustion, FailedAcceptOffersThePeerNoneOfItsReceives) {
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  const Buffer message = sides.client_side.filled(8, 1);
  const Buffer withheld = sides.server_side.buffer(8);
  for (uint64_t number = 1;; ++number) {
    const Endpoint client = sides.client_side.endpoint();
    const Endpoint unlucky = sides.server_side.endpoint();
    ok(unlucky.receive(withheld, 1));
    ok(client.connect(listener.address));
    DAT_CR_HANDLE request = listener.next_request();
    const auto [code, is_last] = starved(number, [&] { return unlucky.accept(request); });
    if (is_last) return ok(code);
    if (code == DAT_SUCCESS) continue;

    const Endpoint server = sides.server_side.endpoint();
    ok(server.accept(request));
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    ok(client.send(message, 2));
    expect_quiet(client.requests);
    ok(server.receive(sides.server_side.buffer(8), 2));
    server.expect_receive(2, 8);
    ASSERT_TRUE(withheld.is_clear());
  }
}

// Runs a handshake that may fail anywhere. Each side that took part gets an answer. A listener may wait for
// descriptors, so a shortage of those lasts only a moment. Returns whether it succeeded.
bool attempt_connection(TwoSides& sides, const Listener& listener, std::optional<uint64_t> descriptors = {}) {
  const Endpoint client = sides.client_side.endpoint();
  const Endpoint server = sides.server_side.endpoint();
  const auto relief = std::chrono::steady_clock::now() + std::chrono::milliseconds{30};
  std::optional<DescriptorLimit> limit;
  if (descriptors) limit.emplace(*descriptors);
  const auto goes_ahead = [&](DAT_RETURN code) {
    expect_memory_not_blamed(code);
    if (!limit || !has_type(code, DAT_INSUFFICIENT_RESOURCES)) ok(code);
    return code == DAT_SUCCESS;
  };

  bool was_accepted = false;
  DAT_EVENT event{};
  if (goes_ahead(client.connect(listener.address))) {
    eventually([&] {
      if (std::chrono::steady_clock::now() > relief) limit.reset();
      if (dat_evd_dequeue(listener.evd, &event) == DAT_SUCCESS) {
        DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
        was_accepted = goes_ahead(server.accept(request));
        if (!was_accepted) ok(dat_cr_reject(request, 0, nullptr));
      }
      return dat_evd_dequeue(client.connection, &event) == DAT_SUCCESS;
    });
  }
  limit.reset();
  if (was_accepted) next_event(server.connection);
  ok(dat_ep_free(client.handle));
  ok(dat_ep_free(server.handle));
  return event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
}

TEST(Exhaustion, EachDescriptorOfAHandshakeFailsInTurn) {
  constexpr uint64_t plenty = 12;
  Pair{}.expect_healthy();
  const Footprint before = Footprint::now();
  {
    Pair pair;
    const Listener listener = pair.server_side.listen();
    for (uint64_t spare = 0; spare < plenty; ++spare) attempt_connection(pair, listener, spare);
    EXPECT_TRUE(attempt_connection(pair, listener, plenty));
    pair.expect_healthy();
  }
  expect_footprint(before);
}

TEST(Exhaustion, HandshakeThatFailsForLackOfDescriptorsSaysSo) {
  int failures = 0;
  for (uint64_t spare = 0; spare < static_cast<uint64_t>(scaled(8, 2)); ++spare) {
    const CapturedLog log;
    TwoSides sides;
    if (attempt_connection(sides, sides.server_side.listen(), spare)) continue;
    ++failures;
    EXPECT_TRUE(log.contains("Too many open files") || log.contains("ulimit -n"))
        << "with " << spare << " to spare";
  }
  // The RDMA connection manager needs none.
  EXPECT_TRUE(failures > 0 || !is_own_transport());
}

TEST(Exhaustion, EachAllocationOfTheProgressThreadsFailsInTurn) {
  Pair{}.expect_healthy();
  const Footprint before = Footprint::now();
  {
    Pair pair;
    const Listener listener = pair.server_side.listen();
    uint64_t number = 1;
    for (;; ++number) {
      ASSERT_LT(number, 1000U);
      const Acquisitions watch{By::other_threads, number};
      attempt_connection(pair, listener);
      if (!watch.has_failed_one()) break;
    }
    EXPECT_GT(number, 1U);
    pair.expect_healthy();
    pair.reconnect();
    pair.expect_healthy();
  }
  expect_footprint(before);
}

DAPPLE_ROLE(may_lock_little) {
  constexpr size_t size = 8U << 20U;
  Side side;
  uint8_t* const memory = side.memory(size);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  const rlimit limit{size / 8, size / 8};
  require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 || errno == EPERM, "the limit is low");
  require(syscall(SYS_capset, &header, none.data()) == 0, "CAP_IPC_LOCK can be dropped");

  const std::string pinned = status_field("self", "VmPin");
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  const DAT_RETURN code =
      dat_lmr_create(side.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory}, size, side.pz, DAT_MEM_PRIV_ALL_FLAG,
                     DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr);
  EXPECT_EQ(status_field("self", "VmPin"), pinned);
  if (code == DAT_SUCCESS) {  // The transport pins nothing.
    ok(dat_lmr_free(lmr));
  } else {
    refused(code, DAT_INSUFFICIENT_RESOURCES);
  }
  ok(dat_pz_free(side.pz));
  ok(side.close(DAT_CLOSE_GRACEFUL_FLAG));
}

TEST(Exhaustion, LockedMemory) { Peer{"may_lock_little"}.expect_success(); }

// Opens, connects, transfers and closes: tidily, or with everything left to the abrupt close.
void cycle(bool is_tidy) {
  Pair pair;
  pair.expect_healthy();
  const Buffer target = pair.server_side.buffer(50'000);
  DAT_RMR_HANDLE rmr = pair.server_side.rmr();
  const DAT_RMR_TRIPLET window = pair.server.bind(rmr, target, remote_rights, 1);
  pair.server.expect_request(1);
  ok(pair.client.write(pair.client_side.buffer(target.size), window, 2));
  pair.client.expect_request(2);
  if (!is_tidy) return;
  ok(pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  pair.server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  ok(dat_rmr_free(rmr));
  ok(dat_lmr_free(target.lmr));
  ok(dat_ep_free(pair.server.handle));
  for (DAT_EVD_HANDLE evd : {pair.server.receives, pair.server.requests, pair.server.connection})
    ok(dat_evd_free(evd));
  ok(dat_pz_free(pair.server_side.pz));
  ok(pair.server_side.close(DAT_CLOSE_GRACEFUL_FLAG));
}

void expect_flat(int cycles, const std::function<void(int)>& body) {
  for (int count = 0; count < 2; ++count) body(count);
  const Footprint before = Footprint::now();
  for (int count = 0; count < cycles; ++count) body(count);
  expect_memory_as(before);
}

TEST(Leaks, OpenConnectTransferAndCloseLeaveNothing) {
  expect_flat(rounds(50, 10'000), [](int count) { cycle(count % 2 == 0); });
}

TEST(Leaks, ConnectionsOfOneAdapterLeaveNothing) {
  Pair pair;
  const Listener listener = pair.server_side.listen();
  const Buffer source = pair.client_side.buffer(100);
  const Buffer sink = pair.server_side.buffer(100);
  const auto hang_up = [&] {
    ok(pair.client.disconnect());
    for (const Endpoint& endpoint : {pair.client, pair.server}) {
      endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
      ok(dat_ep_reset(endpoint.handle));
    }
  };
  hang_up();
  expect_flat(rounds(200, 10'000), [&](int /*count*/) {
    connect(pair.client, listener, pair.server);
    ok(pair.server.receive(sink, 1));
    ok(pair.client.send(source, 1));
    pair.server.expect_receive(1, sink.size);
    pair.client.expect_request(1);
    hang_up();
  });
}

// Small messages back and forth, with nothing but posts and dequeues.
class PingPong : Pair {
 public:
  void play(int round_trips) {
    for (; round_trips > 0; --round_trips) {
      pass(client, client_buffer_, server, server_buffer_);
      pass(server, server_buffer_, client, client_buffer_);
    }
  }

 private:
  void pass(const Endpoint& from, const Buffer& source, const Endpoint& to, const Buffer& sink) const {
    DAT_EVENT event{};
    ok(to.receive(sink, 1));
    require(dat_evd_dequeue(to.receives, &event) != DAT_SUCCESS, "no message comes early");
    ok(from.send(source, 1));
    bool received = false;
    bool sent = false;
    for (unsigned turns = 1; !received || !sent; ++turns) {
      received = received || (dat_evd_dequeue(to.receives, &event) == DAT_SUCCESS && status_of(event) == 0);
      sent = sent || (dat_evd_dequeue(from.requests, &event) == DAT_SUCCESS && status_of(event) == 0);
      if (turns % 1000 != 0) continue;
      require(!deadline_.passed(), "the message arrives");
      sched_yield();
    }
  }

  Buffer client_buffer_ = client_side.buffer(8);
  Buffer server_buffer_ = server_side.buffer(8);
  Deadline deadline_;
};

TEST(Frugality, SmallPolledMessagesAllocateNothing) {
  PingPong game;
  game.play(scaled(100, 10));
  const Acquisitions watch{By::any_thread};
  game.play(scaled(1000, 100));
  const uint64_t count = watch.count();
  const auto proof_of_counting = std::make_unique<std::string>();
  EXPECT_EQ(count, 0U);
  EXPECT_GT(watch.count(), count);
}

constexpr int traced_batches = 300;

// Plays batches of round trips, with a call of getppid around each as a marker for the tracer.
DAPPLE_ROLE(traced_player) {
  PingPong game;
  game.play(1000);
  parent.notify();
  parent.await();
  for (int batch = 0; batch < traced_batches; ++batch) {
    syscall(SYS_getppid);
    game.play(200);
  }
  syscall(SYS_getppid);
  parent.await_close();
}

// Follows the process's main thread until `traced_batches` have passed, or one without a system call.
// Returns the fewest calls in a batch.
int fewest_system_calls(pid_t pid) {
  int fewest = INT32_MAX;
  int calls = 0;
  for (int markers = 0; markers <= traced_batches && fewest != 0;) {
    int status = 0;
    require(ptrace(PTRACE_SYSCALL, pid, nullptr, nullptr) == 0 && waitpid(pid, &status, 0) == pid &&
                WIFSTOPPED(status),
            "the traced process runs on");
    __ptrace_syscall_info call{};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) <= 0 || call.op != PTRACE_SYSCALL_INFO_ENTRY)
      continue;
    if (call.entry.nr == SYS_getppid) {
      if (markers++ > 0) fewest = std::min(fewest, calls);
      calls = 0;
    } else if (!sanitized ||
               (call.entry.nr != SYS_mmap && call.entry.nr != SYS_munmap && call.entry.nr != SYS_madvise)) {
      ++calls;
    }
  }
  return fewest;
}

// A receiver that loses the processor for long enough counts as not polling, so some batches may have calls.
TEST(SharedMemoryOnly, SmallPolledMessagesMakeNoSystemCall) {
  Peer peer{"traced_player"};
  peer.await();
  if (ptrace(PTRACE_SEIZE, peer.pid(), nullptr, PTRACE_O_TRACESYSGOOD) != 0)
    GTEST_SKIP() << "this host forbids ptrace";
  ASSERT_EQ(ptrace(PTRACE_INTERRUPT, peer.pid(), nullptr, nullptr), 0);
  ASSERT_EQ(waitpid(peer.pid(), nullptr, 0), peer.pid());
  peer.notify();
  EXPECT_EQ(fewest_system_calls(peer.pid()), 0);
}

// A thread that spins is not asleep, and one that wakes now and then has switches to show for it.
TEST(Frugality, AnIdleProcessUsesNoProcessor) {
  Thread{[] {}}.join();  // A sanitizer starts its own thread now.
  const std::set<int> bystanders = running_threads();
  Pair pair;
  pair.server_side.listen();
  pair.expect_healthy();
  for (int polls = 0; polls < 1000; ++polls) expect_empty(pair.client.receives);
  ok(pair.client.receive(Buffer{}, 1));
  DAT_CNO_HANDLE cno = pair.server_side.cno();
  ok(dat_evd_modify_cno(pair.server.requests, cno));
  ok(dat_evd_modify_cno(pair.server.connection, cno));
  ok(pair.server.receive(Buffer{}, 1));
  const Thread on_evd{[&] { pair.server.expect_failed_receive(1); }};
  const Thread on_cno{[&] {
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    ok(dat_cno_wait(cno, patient_timeout(), &hint));
  }};

  const auto activity = [&]() -> std::optional<uint64_t> {
    uint64_t switches = 0;
    for (const int thread : running_threads()) {
      if (bystanders.contains(thread)) continue;
      const std::string task = "self/task/" + std::to_string(thread);
      if (!status_field(task, "State").starts_with('S')) return std::nullopt;
      switches += std::stoull(status_field(task, "voluntary_ctxt_switches"));
    }
    return switches;
  };
  const std::chrono::milliseconds silence{std::max(rounds(200, 3000), 200)};
  std::optional<uint64_t> last;
  auto since = std::chrono::steady_clock::now();
  for (const Deadline deadline; std::chrono::steady_clock::now() - since < silence; usleep(10'000)) {
    const std::optional<uint64_t> now = activity();
    if (!now || now != last) since = std::chrono::steady_clock::now();
    last = now;
    ASSERT_FALSE(deadline.passed()) << "the threads never came to rest";
  }
  EXPECT_FALSE(on_evd.finished() || on_cno.finished());
  ok(pair.client.disconnect());
}

}  // namespace
}  // namespace dapple::test
