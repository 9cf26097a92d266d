// Programs on the other end of a socket that are not this version of dapple-net.
#include <dirent.h>

#include <cstring>

#include "providers/net/greeting.h"
#include "test/net/network.h"

namespace dapple::test {
namespace {

using Strays = OwnNetwork;

size_t open_descriptors() {
  DIR* const folder = opendir("/proc/self/fd");
  require(folder != nullptr, "/proc is there");
  size_t count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

// What an adapter really sends to ask for `listener`'s qualifier.
std::string recorded_request(const Side& side, const Listener& listener) {
  Address decoy = listener.address;
  decoy.host.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
  const RawSocket port = RawSocket::listen(decoy);
  const Endpoint endpoint = side.endpoint();
  ok(endpoint.connect(decoy));
  const RawSocket connection = port.accept();
  std::string request = connection.read();
  ok(dat_ep_free(endpoint.handle));
  return request;
}

std::string with_next_version(std::string message) {
  const net::Greeting greeting;
  const size_t start =
      message.find({reinterpret_cast<const char*>(&greeting), offsetof(net::Greeting, verdict)});
  require(start != std::string::npos, "the message holds a greeting");
  ++message[start + offsetof(net::Greeting, version)];
  return message;
}

std::string noise(Random& random, size_t length) {
  std::string bytes(length, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

TEST_F(Strays, GarbageSilenceAndHalfRequestsDisturbNobodyAndLeaveNothing) {
  Pair pair;
  const size_t descriptors = open_descriptors();
  const Listener listener = pair.server_side.listen();
  const std::string request = recorded_request(pair.client_side, listener);
  {
    Random random{seed()};
    std::vector<std::string> openings{"", "GET / HTTP/1.1\r\n\r\n", noise(random, 100),
                                      noise(random, 50'000)};
    for (size_t length = 1; length < request.size(); length += length < 16 ? 1 : 41)
      openings.push_back(request.substr(0, length));
    std::vector<RawSocket> strays;
    for (const std::string& opening : openings) {
      RawSocket::connect(listener.address).write(opening);
      strays.push_back(RawSocket::connect(listener.address));
      strays.back().write(opening);
      pair.expect_healthy();
    }

    const Endpoint client = pair.client_side.endpoint();
    const Endpoint server = pair.server_side.endpoint();
    connect(client, listener, server);
    expect_empty(listener.evd);

    // They outlive the listener, and then speak.
    ok(dat_psp_free(listener.handle));
    for (const RawSocket& stray : strays) {
      stray.write(request);
      stray.await_close();
    }
    expect_delivery(pair.client_side, client, pair.server_side, server);
    pair.expect_healthy();
    ok(dat_ep_free(client.handle));
    ok(dat_ep_free(server.handle));
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(Strays, OneThatStopsHalfWayIsDroppedAfterTheLimitOfSilence) {
  setenv("DAPPLE_NET_TIMEOUT", "3", 1);
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  const std::string request = recorded_request(sides.client_side, listener);
  const RawSocket stray = RawSocket::connect(listener.address);
  stray.write(request.substr(0, request.size() / 2));
  stray.await_close();
  connect(sides.client_side.endpoint(), listener, sides.server_side.endpoint());
}

TEST_F(Strays, GarbageAfterAnAcceptedRequestEndsOnlyThatConnection) {
  Pair pair;
  const Listener listener = pair.server_side.listen();
  const RawSocket stray = RawSocket::connect(listener.address);
  stray.write(recorded_request(pair.client_side, listener));
  const Endpoint endpoint = pair.server_side.endpoint();
  ok(endpoint.accept(listener.next_request()));
  stray.write(std::string(100, '\xff'));
  endpoint.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  pair.expect_healthy();
}

TEST_F(Strays, AnotherVersionIsRefusedWithTheReasonAtBothEnds) {
  const std::string next_version = "speaks version " + std::to_string(net::wire_version + 1);
  const CapturedLog log;
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  const RawSocket newer_client = RawSocket::connect(listener.address);
  newer_client.write(with_next_version(recorded_request(sides.client_side, listener)));
  const std::string refusal = newer_client.read();
  EXPECT_TRUE(log.contains(next_version));
  expect_empty(listener.evd);

  const CapturedLog client_log;
  const Address address = sides.server_side.unused_address();
  const RawSocket newer_server = RawSocket::listen(address);
  const Endpoint client = sides.client_side.endpoint();
  ok(client.connect(address));
  const RawSocket connection = newer_server.accept();
  (void)connection.read();
  connection.write(with_next_version(refusal));
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_TRUE(client_log.contains(next_version));
}

// It sent the 32 bytes of libfabric's own request first.
TEST_F(Strays, TheFirstVersionIsRecognised) {
  const CapturedLog log;
  const Side side;
  const Listener listener = side.listen();
  const RawSocket older = RawSocket::connect(listener.address);
  older.write(std::string(32, '\3') + std::string{"DPLN\1"} + std::string(11, '\0'));
  older.await_close();
  EXPECT_TRUE(log.contains("speaks version 1"));
  expect_empty(listener.evd);
}

TEST_F(Strays, AServerOfAnotherKindRefuses) {
  const Side side;
  const Address address = side.unused_address();
  const RawSocket server = RawSocket::listen(address);
  for (const std::string& banner : {std::string{}, std::string{"SSH-2.0\r\n"}, std::string(300, 'x')}) {
    const Endpoint client = side.endpoint();
    ok(client.connect(address));
    {
      const RawSocket connection = server.accept();
      (void)connection.read();
      connection.write(banner);
    }
    client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
}

}  // namespace
}  // namespace dapple::test
