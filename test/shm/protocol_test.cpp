// Peers that get the protocol wrong, and what an adapter shows of itself.
#include <dapple/diagnostics.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/shm/process.h"
#include "test/shm/scripted_peer.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using shm::Message;
using shm::Reading;
using Type = Message::Type;

constexpr uint16_t next_version = shm::protocol_version + 1;

std::string mismatch_reason() {
  return "speaks version " + std::to_string(next_version) +
         " of the shared-memory protocol and this library version " + std::to_string(shm::protocol_version);
}

TEST(Versions, CallerOfAnotherIsToldOursAndTheReasonIsLogged) {
  const CapturedLog log;
  const Side side;
  const Listener listener = side.listen();
  const Fd socket = call(listener.address);
  ASSERT_EQ(shm::send_message(socket, {.version = next_version, .type = Type::connection_request}), 0);

  shm::Received answer;
  ASSERT_EQ(hear(socket, answer), Reading::message);
  EXPECT_EQ(answer.message.type, Type::other_version);
  EXPECT_EQ(hear(socket, answer), Reading::ended);
  EXPECT_TRUE(log.contains(mismatch_reason()));
  expect_empty(listener.evd);
}

TEST(Versions, ListenerOfAnotherRefusesAndTheReasonIsLogged) {
  const CapturedLog log;
  const Side side;
  const Address address = side.unused_address();
  const Fd listening = shm::create_socket();
  ASSERT_EQ(shm::bind_socket(listening, address.qualifier), 0);
  ASSERT_EQ(listen(listening.get(), 1), 0);

  const Endpoint endpoint = side.endpoint();
  ok(endpoint.connect(address));
  const Fd socket{accept(listening.get(), nullptr, nullptr)};
  ASSERT_EQ(shm::send_message(socket, {.version = next_version, .type = Type::other_version}), 0);
  endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_TRUE(log.contains(mismatch_reason()));
}

TEST(Callers, GarbageIsHungUpOnAndLeavesNothing) {
  Pair pair;
  pair.expect_healthy();
  const Listener listener = pair.server_side.listen();
  const ScriptedPeer peer;
  const int adapter = peer.adapter_file().get();
  const Fd segment = shm::create_memory_file("sound", sizeof(shm::ConnectionSegment));
  const Fd too_short = shm::create_memory_file("short", 4096);
  const Fd unsealed{memfd_create("unsealed", MFD_CLOEXEC)};
  ASSERT_EQ(ftruncate(unsealed.get(), sizeof(shm::ConnectionSegment)), 0);
  const size_t descriptors = descriptor_targets().size();

  const auto expect_hang_up = [&](const Fd& socket, Where where) {
    shm::Received answer;
    require(hear(socket, answer, where) == Reading::ended, "the listener hangs up", where);
  };
  const auto try_request = [&](const Message& message, std::initializer_list<int> files, Where where = {}) {
    const Fd socket = call(listener.address, where);
    require(shm::send_message(socket, message, files) == 0, "the message is sent", where);
    expect_hang_up(socket, where);
  };
  for (const size_t size : {size_t{0}, size_t{1}, size_t{8}, sizeof(Message), size_t{60000}}) {
    const Fd socket = call(listener.address);
    ASSERT_EQ(send(socket.get(), std::string(size, 'x').data(), size, 0), static_cast<ssize_t>(size));
    expect_hang_up(socket, {});
  }
  try_request(peer.request(), {});
  try_request(peer.request(), {adapter});
  try_request(peer.request(), {segment.get(), adapter});
  try_request(peer.request(), {adapter, too_short.get()});
  try_request(peer.request(), {adapter, unsealed.get()});
  try_request(peer.request(), {adapter, STDOUT_FILENO});
  for (void (*spoil)(Message&) : std::initializer_list<void (*)(Message&)>{
           [](Message& message) { message.type = Type::accept; },
           [](Message& message) { message.type = Type{99}; },
           [](Message& message) { message.data_size = most_private_data + 1; },
           [](Message& message) { message.greeting.inbound.board = shm::board_count; },
           [](Message& message) { message.greeting.outbound.mark = shm::mark_count; }}) {
    Message message = peer.request();
    spoil(message);
    try_request(message, {adapter, segment.get()});
  }

  expect_empty(listener.evd);
  eventually([&] { return descriptor_targets().size() == descriptors; });
  pair.expect_healthy();
  connect(pair.client_side.endpoint(), listener, pair.server_side.endpoint());
}

TEST(Callers, SilentOnesHoldNobodyUp) {
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  std::array<Fd, 20> silent;
  for (Fd& socket : silent) socket = call(listener.address);

  const Endpoint client = sides.client_side.endpoint();
  const Endpoint server = sides.server_side.endpoint();
  connect(client, listener, server);
  expect_delivery(sides.client_side, client, sides.server_side, server);
  expect_empty(listener.evd);

  ok(dat_psp_free(listener.handle));
  shm::Received answer;
  for (const Fd& socket : silent) EXPECT_EQ(hear(socket, answer), Reading::ended);
}

TEST(CopySetting, WrongValueIsReported) {
  const CapturedLog log;
  const ScopedVariable path{"DAPPLE_SHM_COPY", "Staged"};
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  refused(dat_ia_open(const_cast<char*>("dapple-shm"), 8, &async, &ia), DAT_INVALID_PARAMETER);

  DAPPLE_FAILURE failure{};
  ok(dapple_open_failure(&failure));
  EXPECT_STREQ(failure.step, "setting");
  EXPECT_STREQ(failure.reason, "DAPPLE_SHM_COPY=Staged is not valid");
  EXPECT_NE(std::string{failure.remedy}.find("direct staged"), std::string::npos);
  EXPECT_TRUE(log.contains(failure.reason));
}

TEST(CopySetting, ChoosesThePath) {
  for (const std::string path : {"direct", "staged"}) {
    const CapturedLog log;
    const ScopedVariable setting{"DAPPLE_SHM_COPY", path.c_str()};
    Pair{}.expect_healthy();
    EXPECT_EQ(log.contains("reached by direct copies"), path == "direct");
    EXPECT_EQ(log.contains("reached by staged copies"), path == "staged");
  }
}

DAPPLE_ROLE(has_another_namespaces_proc) {
  if (unshare(CLONE_NEWPID) != 0) _exit(skip_status);
  const pid_t child = fork();
  if (child == 0) _exit(Side{}.named_attribute("DAPPLE_SHM_COPY") == "staged" ? 0 : 1);
  int status = 0;
  _exit(waitpid(child, &status, 0) == child && status == 0 ? 0 : 1);
}

// Revocation looks the peer's thread up there, and would take it for dead in the middle of a copy.
TEST(CopySetting, IsStagedWhereProcNumbersProcessesDifferently) {
  const int status = Peer{"has_another_namespaces_proc"}.wait();
  if (status == skip_status) GTEST_SKIP() << "this user may not create a PID namespace";
  EXPECT_EQ(status, 0);
}

DAPPLE_ROLE(finds_every_name_taken) {
  const Side side;
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_CR_FLAG);
  fail_system_call(SYS_bind, EADDRINUSE);
  DAT_CONN_QUAL qualifier = 0;
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  refused(dat_psp_create_any(side.ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp),
          DAT_CONN_QUAL_UNAVAILABLE);
  ok(dat_evd_free(evd));
}

TEST(Qualifiers, SearchForAFreeOneGivesUp) { Peer{"finds_every_name_taken"}.expect_success(); }

// Then not even a killed process can leave anything behind.
TEST(FileSystem, NothingThatAnAdapterHoldsHasANameThere) {
  const std::map<int, std::string> before = descriptor_targets();
  Pair pair;
  pair.server_side.listen();
  pair.expect_healthy();

  size_t sockets = 0;
  for (const auto& [fd, target] : descriptor_targets()) {
    if (before.contains(fd) || target.starts_with("anon_inode:") || target.starts_with("/memfd:")) continue;
    sockaddr_un name{};
    socklen_t size = sizeof name;
    ASSERT_EQ(getsockname(fd, reinterpret_cast<sockaddr*>(&name), &size), 0) << target;
    EXPECT_EQ(name.sun_family, AF_UNIX);
    EXPECT_STREQ(name.sun_path, "");
    ++sockets;
  }
  EXPECT_EQ(sockets, 3U);
  const std::vector<std::string> shared = mappings_with(" rw-s ");
  EXPECT_FALSE(shared.empty());
  for (const std::string& line : shared) EXPECT_NE(line.find("/memfd:"), std::string::npos) << line;
}

}  // namespace
}  // namespace dapple::test
