// Opening dapple-net: its address, its qualifiers, and what it leaves alone in the process.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>

#include <array>
#include <cstdio>
#include <set>

#include "test/net/network.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using Interfaces = OwnNetwork;

std::string chosen_address(const char* name = "dapple-net") {
  const Side side{name};
  return inet_ntoa(side.address(0).host.sin_addr);
}

DAT_RETURN try_to_open() {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_ia_open(const_cast<char*>("dapple-net"), 8, &async, &ia);
  if (code == DAT_SUCCESS) ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  return code;
}

constexpr const char* add_two_interfaces =
    "ip link add one type veth peer name two && ip address add 192.0.2.1/25 dev one && "
    "ip address add 192.0.2.129/25 dev two";
constexpr const char* bring_them_up =
    "ip link set one up && ip link set two up && until [ $(ip link | grep -c 'state UP') = 2 ]; do sleep "
    "0.02; done";

TEST_F(Interfaces, TheDefaultRouteComesFirstThenAnyThatIsUpThenLoopback) {
  run(add_two_interfaces);
  EXPECT_EQ(chosen_address(), "127.0.0.1");
  run(bring_them_up);
  EXPECT_NE(chosen_address(), "127.0.0.1");
  run("ip route add default dev one metric 20");
  EXPECT_EQ(chosen_address(), "192.0.2.1");
  run("ip route add default dev two metric 9");
  EXPECT_EQ(chosen_address(), "192.0.2.129");
}

DAPPLE_ROLE(opens_lines) {
  EXPECT_EQ(chosen_address("named"), "192.0.2.129");
  EXPECT_EQ(chosen_address("unnamed"), "192.0.2.1");
}

TEST_F(Interfaces, InstanceDataWinsOverTheVariableWhichWinsOverTheRoute) {
  run(std::string{add_two_interfaces} + " && " + bring_them_up + " && ip route add default dev two");
  for (const char* choice : {"one", "192.0.2.1"}) {
    setenv("DAPPLE_NETDEV", choice, 1);
    EXPECT_EQ(chosen_address(), "192.0.2.1");
  }
  const std::string path = testing::TempDir() + "dapple-net-" + std::to_string(getpid()) + ".conf";
  FILE* const file = std::fopen(path.c_str(), "we");
  ASSERT_NE(file, nullptr);
  std::fputs(
      "named u2.0 threadsafe default libdapple-net.so dapple.1.0 \"two 0\" \"\"\n"
      "unnamed u2.0 threadsafe default libdapple-net.so dapple.1.0 \"\" \"\"\n",
      file);
  std::fclose(file);
  EXPECT_EQ((Peer{"opens_lines", {.environment = {"DAT_OVERRIDE=" + path}}}.wait()), 0);
  std::remove(path.c_str());
}

TEST_F(Interfaces, WrongSettingsAreRefusedWithTheirNames) {
  run(add_two_interfaces);
  const CapturedLog log;
  setenv("DAPPLE_NETDEV", "three", 1);
  refused(try_to_open(), DAT_INVALID_ADDRESS);
  EXPECT_TRUE(log.contains("'three'") && log.contains("DAPPLE_NETDEV"));
  setenv("DAPPLE_NETDEV", "one", 1);
  refused(try_to_open(), DAT_INVALID_ADDRESS);
  EXPECT_TRUE(log.contains("one is down"));
  setenv("DAPPLE_NETDEV", "lo", 1);
  setenv("DAPPLE_NET_TIMEOUT", "soon", 1);
  EXPECT_NE(try_to_open(), DAT_SUCCESS);
  EXPECT_TRUE(log.contains("DAPPLE_NET_TIMEOUT"));
}

DAT_RETURN listen_on(const Side& side, DAT_CONN_QUAL qualifier, Listener& listener) {
  listener = {.evd = side.evd(DAT_EVD_CR_FLAG), .address = side.address(qualifier)};
  return dat_psp_create(side.ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle);
}

TEST_F(Interfaces, AnAdapterListensOnItsOwnAddressOnly) {
  run(std::string{add_two_interfaces} + " && " + bring_them_up);
  setenv("DAPPLE_NETDEV", "one", 1);
  const Side one;
  setenv("DAPPLE_NETDEV", "two", 1);
  const Side two;
  Listener listener;
  ok(listen_on(one, 5000, listener));
  EXPECT_TRUE(RawSocket::can_connect(one.address(5000)));
  EXPECT_FALSE(RawSocket::can_connect(two.address(5000)));
  ok(listen_on(two, 5000, listener));
}

TEST_F(Interfaces, ALoopbackAddressAlsoReachesTheAdaptersOwn) {
  run(std::string{add_two_interfaces} + " && " + bring_them_up);
  setenv("DAPPLE_NETDEV", "one", 1);
  const TwoSides sides;
  Listener listener = sides.server_side.listen();
  listener.address.host.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  connect(sides.client_side.endpoint(), listener, sides.server_side.endpoint());
}

using Qualifiers = OwnNetwork;

TEST_F(Qualifiers, ThoseThatShareAPortStayApart) {
  TwoSides sides;
  constexpr DAT_CONN_QUAL ports = 16381;
  constexpr DAT_CONN_QUAL port = 16384 + 7;
  const std::array<DAT_CONN_QUAL, 4> qualifiers{7, port, 7 + 5 * ports, 7 + (ports << 40)};
  std::array<Listener, 4> listeners;
  for (size_t index = 0; index < 4; ++index)
    ok(listen_on(sides.server_side, qualifiers[index], listeners[index]));
  for (const Listener& listener : listeners) {
    const Endpoint client = sides.client_side.endpoint();
    ok(client.connect(listener.address));
    const DAT_EVENT event = expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT);
    EXPECT_EQ(event.event_data.cr_arrival_event_data.conn_qual, listener.address.qualifier);
    EXPECT_TRUE(RawSocket::can_connect(sides.server_side.address(port)));
    ok(dat_psp_free(listener.handle));

    const Endpoint late = sides.client_side.endpoint();
    ok(late.connect(listener.address));
    late.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
  EXPECT_FALSE(RawSocket::can_connect(sides.server_side.address(port)));
}

TEST_F(Qualifiers, APortThatAnotherProgramHoldsIsInUse) {
  const Side side;
  const RawSocket other = RawSocket::listen(side.address(5000));
  Listener listener;
  refused(listen_on(side, 5000, listener), DAT_CONN_QUAL_IN_USE);
}

using Host = OwnNetwork;

TEST_F(Host, LibfabricIsNotLoaded) {
  Pair{}.expect_healthy();
  EXPECT_EQ(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
}

std::set<int> descriptors_that_survive_exec() {
  std::set<int> found;
  for (int fd = 0; fd < 1024; ++fd) {
    if (fcntl(fd, F_GETFD) == 0) found.insert(fd);
  }
  return found;
}

TEST_F(Host, EveryDescriptorIsCloseOnExecWhileARequestWaits) {
  const std::set<int> before = descriptors_that_survive_exec();
  Pair pair;
  const Listener listener = pair.server_side.listen();
  ok(pair.client_side.endpoint().connect(listener.address));
  (void)listener.next_request();
  EXPECT_EQ(descriptors_that_survive_exec(), before);
}

using Keys = OwnNetwork;

TEST_F(Keys, FollowNoPatternAndDifferBetweenAdapters) {
  constexpr size_t count = 500;
  std::set<uint32_t> keys;
  std::set<uint32_t> steps;
  for (int adapter = 0; adapter < 2; ++adapter) {
    Side side;
    uint8_t* const memory = side.memory(64);
    uint32_t previous = 0;
    for (size_t made = 0; made < count; ++made) {
      const Buffer buffer = side.enroll(memory, 64);
      keys.insert(buffer.remote_key);
      steps.insert(buffer.remote_key - std::exchange(previous, buffer.remote_key));
      ok(dat_lmr_free(buffer.lmr));
    }
  }
  // One run in ten thousand has a coincidence.
  EXPECT_GT(keys.size(), 2 * count - 5);
  EXPECT_GT(steps.size(), 2 * count - 5);
}

}  // namespace
}  // namespace dapple::test
