// Which transport and which address the adapter takes.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/any/fixture.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using Choice = OwnHome;

Address at(const char* host, DAT_CONN_QUAL qualifier) {
  Address address{.host = {}, .qualifier = qualifier};
  address.host.sin_family = AF_INET;
  inet_pton(AF_INET, host, &address.host.sin_addr);
  return address;
}

void expect_this_host_only(const char* reason) {
  const ScopedVariable local{"DAPPLE_TEST_PEERS", "0"};
  Side client{"dapple"};
  Side server{"dapple"};
  EXPECT_EQ(client.named_attribute("REMOTE_TRANSPORT"), "none");
  EXPECT_NE(client.named_attribute("REMOTE_REASON").value_or("").find(reason), std::string::npos);
  expect_reachable(client, server);
  const Endpoint endpoint = client.endpoint();
  ok(endpoint.connect(at("192.0.2.9", 5000)));
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

TEST_F(Choice, WithoutAnRdmaPortItIsTcp) {
  const Side side{"dapple"};
  EXPECT_EQ(side.named_attribute("REMOTE_TRANSPORT"), "net");
  EXPECT_TRUE(log.contains("net for other hosts: " + side.named_attribute("REMOTE_REASON").value_or("?")));
}

TEST_F(Choice, TheVariableDecidesOrFailsTheOpen) {
  {
    const ScopedVariable remote{"DAPPLE_REMOTE", "none"};
    expect_this_host_only("DAPPLE_REMOTE");
    EXPECT_FALSE(std::filesystem::exists(default_key));
    const Side side{"dapple"};
    EXPECT_FALSE(RawSocket::can_connect(side.listen().address));
  }
  for (const char* impossible : {"verbs", "tcp"}) {
    const ScopedVariable remote{"DAPPLE_REMOTE", impossible};
    EXPECT_NE(try_to_open("dapple"), DAT_SUCCESS);
  }
  EXPECT_TRUE(log.contains("DAPPLE_REMOTE=tcp"));
}

TEST_F(Choice, ThisHostIsServedWithoutANetwork) {
  run("ip link set lo down");
  expect_this_host_only("no interface");
  EXPECT_TRUE(log.contains("the adapter reaches this host only: no interface"));
}

TEST_F(Choice, ThisHostIsServedWithoutAHome) {
  for (const std::string& absent : {std::string{}, home + "/absent"}) {
    const ScopedVariable variable{"HOME", absent.c_str()};
    expect_this_host_only("DAPPLE_KEY_FILE");
  }
  EXPECT_TRUE(std::filesystem::is_empty(home));
}

TEST_F(Choice, ThisHostIsServedWhenTheNetworkFailsLateInItsOpen) {
  const ScopedVariable wrong{"DAPPLE_NET_TIMEOUT", "soon"};
  expect_this_host_only("DAPPLE_NET_TIMEOUT");
}

TEST_F(Choice, ThisHostIsServedAfterTheAddressHasGone) {
  run("ip address add 192.0.2.1/24 dev lo label lo:1");
  const ScopedVariable local{"DAPPLE_TEST_PEERS", "0"};
  const auto server = open_with("DAPPLE_NETDEV", "192.0.2.0/24");
  run("ip address del 192.0.2.1/24 dev lo");
  const Side client{"dapple"};
  const Listener listener = server->listen();
  const Endpoint endpoint = client.endpoint();
  ok(endpoint.connect(at("127.0.0.1", listener.address.qualifier)));
  expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT);
}

TEST_F(Choice, AnotherProgramOnLocalhostIsNotCalled) {
  run("ip address add 192.0.2.1/24 dev lo label lo:1");
  const auto client = open_with("DAPPLE_NETDEV", "192.0.2.0/24");
  const RawSocket other_program = RawSocket::listen(at("127.0.0.1", 5000));
  const Endpoint endpoint = client->endpoint();
  ok(endpoint.connect(at("127.0.0.1", 5000)));
  endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(Choice, ItTalksToDappleShmInBothDirections) {
  const ScopedVariable local{"DAPPLE_TEST_PEERS", "0"};
  Side joint{"dapple"};
  Side plain{"dapple-shm"};
  expect_reachable(joint, plain);
  expect_reachable(plain, joint);
  EXPECT_FALSE(log.contains("tcp connection"));
}

TEST_F(Choice, AQualifierIsInUseIfEitherTransportHasLostIt) {
  const Side side{"dapple"};
  const Side plain{"dapple-shm"};
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  refused(dat_psp_create(side.ia, plain.listen().address.qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp),
          DAT_CONN_QUAL_IN_USE);
  {
    const RawSocket other_program = RawSocket::listen(side.address(5000));
    refused(dat_psp_create(side.ia, 5000, evd, DAT_PSP_CONSUMER_FLAG, &psp), DAT_CONN_QUAL_IN_USE);
  }
  ok(dat_psp_create(side.ia, 5000, evd, DAT_PSP_CONSUMER_FLAG, &psp));
}

TEST_F(Choice, HostsThatChoseDifferentlyAreToldSo) {
  const ScopedVariable provider{"FI_PROVIDER", "tcp"};
  const auto fabric = open_with("DAPPLE_REMOTE", "fabric");
  const auto net = open_with("DAPPLE_REMOTE", "net");
  expect_turned_away(*net, *fabric);
  expect_turned_away(*fabric, *net);
  EXPECT_TRUE(log.contains("the same DAPPLE_REMOTE"));
  expect_reachable(*open_with("DAPPLE_REMOTE", "fabric"), *fabric);
}

// These need an active RDMA port, and so the network that has it.
class OnVerbs : public OwnHome {
 protected:
  void SetUp() override {}
};

DAPPLE_ROLE(with_little_locked_memory) {
  const rlimit little{65536, 65536};
  require(setrlimit(RLIMIT_MEMLOCK, &little) == 0 && setuid(65534) == 0, "the limit can be made to bind");
  const ScopedVariable key{"DAPPLE_KEY_FILE", "/tmp/dapple-key-of-nobody"};
  Side side{"dapple"};
  EXPECT_EQ(side.named_attribute("REMOTE_TRANSPORT"), "net");
  EXPECT_NE(side.named_attribute("REMOTE_REASON").value_or("").find("ulimit -l"), std::string::npos);
  side.buffer(1 << 20);
}

TEST_F(OnVerbs, ALowQualifierServesAndATakenPortDoesNot) {
  const ScopedVariable remote{"DAPPLE_TEST_PEERS", "remote"};
  const Side side{"dapple"};
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  const RawSocket other_program = RawSocket::listen(side.address(5000));
  refused(dat_psp_create(side.ia, 5000, evd, DAT_PSP_CONSUMER_FLAG, &psp), DAT_CONN_QUAL_IN_USE);
  ok(dat_psp_create(side.ia, 80, evd, DAT_PSP_CONSUMER_FLAG, &psp));
  const Endpoint endpoint = side.endpoint();
  ok(endpoint.connect(side.address(80)));
  expect_event(evd, DAT_CONNECTION_REQUEST_EVENT);
}

TEST_F(OnVerbs, ItIsChosenUnlessTheLimitOrTheInterfaceRulesItOut) {
  EXPECT_EQ(Side{"dapple"}.named_attribute("REMOTE_TRANSPORT"), "verbs");
  EXPECT_FALSE(std::filesystem::exists(default_key));
  EXPECT_EQ(open_with("DAPPLE_NETDEV", "192.0.2.0/24")->named_attribute("REMOTE_TRANSPORT"), "verbs");
  EXPECT_EQ(open_with("DAPPLE_NETDEV", "lo")->named_attribute("REMOTE_TRANSPORT"), "net");
  Peer{"with_little_locked_memory"}.expect_success();
}

TEST_F(OnVerbs, HostsThatChoseDifferentlyAreToldSo) {
  const Side verbs{"dapple"};
  const ScopedVariable netdev{"DAPPLE_NETDEV", "192.0.2.0/24"};
  const auto net = open_with("DAPPLE_REMOTE", "net");
  expect_turned_away(*net, verbs);
  EXPECT_TRUE(log.contains("NON_PEER_REJECTED while connecting: the peer's adapter is dapple-verbs"));
  expect_turned_away(verbs, *net);
  EXPECT_TRUE(log.contains("NON_PEER_REJECTED while connecting: the peer's adapter is dapple-net"));
}

class TwoInterfaces : public OwnHome {
 protected:
  void SetUp() override {
    OwnHome::SetUp();
    if (IsSkipped()) return;
    run("ip link add first type veth peer second && ip address add 10.77.1.5/24 dev first && "
        "ip address add 10.77.2.5/24 dev second && ip link set first up && ip link set second up");
  }
};

TEST_F(TwoInterfaces, TheFirstEntryOfAListThatFitsDecides) {
  const auto address_for = [](const char* list) {
    return std::string{inet_ntoa(open_with("DAPPLE_NETDEV", list, "dapple-net")->address(0).host.sin_addr)};
  };
  EXPECT_EQ(address_for("10.77.2.0/24"), "10.77.2.5");
  EXPECT_EQ(address_for("10.77.1.5/32"), "10.77.1.5");
  EXPECT_EQ(address_for("eth9, 10.9.0.0/16,second,first"), "10.77.2.5");
  EXPECT_EQ(address_for("0.0.0.0/0"), "127.0.0.1");
  run("ip link set second down");
  EXPECT_EQ(address_for("second,first"), "10.77.1.5");
  for (const char* wrong : {"10.77.3.0/24", "10.77.1.0/33", "10.77.1/24", "10.77.1.0/", "second", ","}) {
    const ScopedVariable netdev{"DAPPLE_NETDEV", wrong};
    refused(try_to_open("dapple-net"), DAT_INVALID_ADDRESS);
  }
  EXPECT_TRUE(log.contains("'10.77.1.0/33' is not a subnet"));
}

TEST_F(TwoInterfaces, APeerIsReachedAtEveryAddressOfItsHost) {
  for (const char* peers : {"0", "remote"}) {
    const ScopedVariable route{"DAPPLE_TEST_PEERS", peers};
    const auto client = open_with("DAPPLE_NETDEV", "first");
    const auto server = open_with("DAPPLE_NETDEV", "first");
    Listener listener = server->listen();
    for (const char* host : {"127.0.0.1", "10.77.1.5", "10.77.2.5"}) {
      listener.address = at(host, listener.address.qualifier);
      connect(client->endpoint(), listener, server->endpoint());
    }
  }
}

}  // namespace
}  // namespace dapple::test
