// Each connection that fails is one line of the log, and one that does not is none.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <net/if.h>
#include <unistd.h>

#include <fstream>

#include "test/datstat/datstat.h"
#include "test/datstat/puppet.h"
#include "test/support/environment.h"

namespace dapple::test {
namespace {

class AnyLog : public testing::Test {
 protected:
  // This process's.
  static std::vector<std::string> lines(const std::string& level) {
    std::vector<std::string> found;
    std::ifstream stream{"/proc/self/fd/2"};
    const std::string mark = " dapple[" + std::to_string(getpid()) + "] " + level + ": ";
    for (std::string line; std::getline(stream, line);) {
      if (line.find(mark) != std::string::npos) found.push_back(line);
    }
    return found;
  }

  // `story` is the event, the step and the reason, and a cure must follow it.
  static void expect_one_error(const Address& peer, const std::string& story, Where where = {}) {
    const std::vector<std::string> errors = lines("error");
    require(errors.size() == 1, "there is one error", where);
    expect_match({0, errors[0]}, 0,
                 "^20[0-9-]{8}T[0-9:]{8}\\.[0-9]{6}Z [^ ]+ dapple.*: " + std::string{adapter_name()} +
                     ": [a-z]+ connection to " + inet_ntoa(peer.host.sin_addr) + " qualifier " +
                     std::to_string(peer.qualifier) +
                     ".*, on [^ ]+ \\([0-9.]+\\) port [0-9]+: DAT_CONNECTION_EVENT_" + story + ".*; [a-z]+ ",
                 where);
  }

  Address connect_to(const Puppet& server) const {
    const Address address = server.listen();
    ok(endpoint.connect(address));
    server.order(Puppet::Verb::accept);
    endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    return address;
  }

  CapturedLog log;
  Side side;
  Endpoint endpoint = side.endpoint();
};

TEST_F(AnyLog, OpenAndOrderlyConnectionAreInformation) {
  const Puppet server;
  connect_to(server);
  server.order(Puppet::Verb::disconnect);
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  EXPECT_TRUE(lines("error").empty());
  Output information{0, ""};
  for (const std::string& line : lines("info")) information.text += line + "\n";
  expect_match(information, 0, ": opened on [^ ]+ \\([0-9.]+\\): [a-zA-Z]");
  expect_match(information, 0, ": [a-z]+ connection to .*_ESTABLISHED");
  expect_match(information, 0, "_DISCONNECTED by the peer$");
}

TEST_F(AnyLog, NobodyListens) {
  const Address address = side.unused_address();
  ok(endpoint.connect(address));
  endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_one_error(address, "NON_PEER_REJECTED while connecting: nobody listens");
}

TEST_F(AnyLog, PeerRejects) {
  const Listener listener = side.listen();
  ok(endpoint.connect(listener.address));
  ok(dat_cr_reject(listener.next_request(), 0, nullptr));
  endpoint.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  expect_one_error(listener.address, "PEER_REJECTED while waiting for the peer to accept: .*dat_cr_reject");
}

TEST_F(AnyLog, PeerIsSilent) {
  const Puppet server;
  const Address address = server.listen();
  server.stop();
  ok(endpoint.connect(address, {}, 50'000));
  endpoint.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  expect_one_error(address, "TIMED_OUT while .*: no answer");
}

TEST_F(AnyLog, PeerDies) {
  Puppet server;
  const Address address = connect_to(server);
  server.kill();
  endpoint.expect_end();
  expect_one_error(address, "DISCONNECTED while connected: the peer.* without disconnecting");
}

TEST_F(AnyLog, WorkFails) {
  const Puppet server;
  const Address address = connect_to(server);
  ok(endpoint.receive(side.buffer(8), 1));
  server.order(Puppet::Verb::send, 0, 100);
  endpoint.expect_failed_receive(1, DAT_DTO_ERR_LOCAL_LENGTH);
  endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
  expect_one_error(address,
                   "BROKEN while connected: a receive of 8 bytes failed with DAT_DTO_ERR_LOCAL_LENGTH");
}

// Nothing may be sent to a real network.
TEST_F(AnyLog, PeerIsUnreachable) {
  const std::unique_ptr<struct if_nameindex, decltype(&if_freenameindex)> interfaces{if_nameindex(),
                                                                                     if_freenameindex};
  if (adapter_name() != std::string{"dapple-shm"} && interfaces.get()[1].if_index != 0)
    GTEST_SKIP() << "this needs a network with nothing but loopback: run-on --isolated";
  Address address = side.address(7000);
  address.host.sin_addr.s_addr = inet_addr("203.0.113.9");
  ok(endpoint.connect(address));
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  expect_one_error(
      address,
      "UNREACHABLE while connecting: (that is not this host|Network is unreachable|Invalid argument)");
}

TEST(Log, TextFromOutsideStaysOnItsLine) {
  const CapturedLog log;
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  refused(dat_ia_open(const_cast<char*>("one\n\033two"), 8, &async, &ia), DAT_PROVIDER_NOT_FOUND);
  EXPECT_TRUE(log.contains("one??two"));
}

}  // namespace
}  // namespace dapple::test
