// Making and ending connections: who sees what, and the three kinds of service point.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "test/support/peer.h"

namespace dapple::test {
namespace {

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where = {}) {
  DAT_CR_PARAM parameters{};
  ok(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters), where);
  return parameters;
}

DAT_RETURN reject(DAT_CR_HANDLE request, std::string data = {}) {
  return dat_cr_reject(request, static_cast<DAT_COUNT>(data.size()), data.empty() ? nullptr : data.data());
}

in_addr_t host_of(const DAT_SOCK_ADDR* address) {
  require(address != nullptr && address->sa_family == AF_INET, "an address is IPv4");
  sockaddr_in copy{};
  std::memcpy(&copy, address, sizeof copy);
  return copy.sin_addr.s_addr;
}

std::string text_of_length(DAT_COUNT length) {
  std::string text;
  for (DAT_COUNT index = 0; index < length; ++index) text += static_cast<char>(index % 255 + 1);
  return text;
}

class Connecting : public testing::Test, public TwoSides {
 protected:
  // The CR EVD's event, once the client has asked.
  DAT_CR_ARRIVAL_EVENT_DATA ask(const Listener& at, const std::string& data = {}, Where where = {}) const {
    ok(client.connect(at.address, data), where);
    return expect_event(at.evd, DAT_CONNECTION_REQUEST_EVENT, where).event_data.cr_arrival_event_data;
  }

  void expect_established(Where where = {}) {
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    expect_delivery(client_side, client, server_side, server, where);
  }

  // The attempt ends with this event and no other.
  static void expect_failure(const Endpoint& endpoint, DAT_EVENT_NUMBER number, Where where = {}) {
    endpoint.expect(number, where);
    require(endpoint.state() == DAT_EP_STATE_DISCONNECTED, "a failed attempt ends in DISCONNECTED", where);
    expect_quiet(endpoint.connection, where);
  }

  // An accept that races with the active side's departure may go either way.
  void expect_abandoned_accept(Where where = {}) const {
    const DAT_EVENT event = next_event(server.connection, where);
    if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
      server.expect_end(where);
    } else if (event.event_number != DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR) {
      fail("unexpected " + describe(event), where);
    }
    require(server.state() == DAT_EP_STATE_DISCONNECTED, "the passive side ends in DISCONNECTED", where);
    expect_quiet(server.connection, where);
  }

  // Only librdmacm's protocol, which has less room than DAT asks for, cannot carry the size.
  void expect_data(const void* data, DAT_COUNT size, const std::string& sent, Where where = {}) const {
    expect_private_data(data, size, sent, where);
    require(client_side.provider.max_private_data_size < 64 || static_cast<size_t>(size) == sent.size(),
            "the size of the private data is exact", where);
  }

  Endpoint client = client_side.endpoint();
  Endpoint server = server_side.endpoint();
  Listener listener = server_side.listen();
};

using WhoSeesWhat = Connecting;

TEST_F(WhoSeesWhat, AcceptedRequest) {
  const DAT_CR_ARRIVAL_EVENT_DATA arrival = ask(listener, "question");
  EXPECT_EQ(arrival.sp_handle.psp_handle, listener.handle);
  EXPECT_EQ(arrival.conn_qual, listener.address.qualifier);
  EXPECT_EQ(arrival.truncate_flag, DAT_FALSE);
  EXPECT_EQ(host_of(arrival.local_ia_address_ptr), listener.address.host.sin_addr.s_addr);

  const DAT_CR_PARAM request = query_request(arrival.cr_handle);
  expect_data(request.private_data, request.private_data_size, "question");
  EXPECT_EQ(request.local_ep_handle, DAT_HANDLE_NULL);
  EXPECT_EQ(host_of(request.remote_ia_address_ptr), host_of(client_side.limits.ia_address_ptr));

  ok(server.accept(arrival.cr_handle, "answer"));
  const DAT_CONNECTION_EVENT_DATA active = client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_data(active.private_data, active.private_data_size, "answer");
  EXPECT_EQ(server.expect(DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);
  EXPECT_EQ(client.state(), DAT_EP_STATE_CONNECTED);
  EXPECT_EQ(server.state(), DAT_EP_STATE_CONNECTED);
  refused(reject(arrival.cr_handle), DAT_INVALID_HANDLE);

  EXPECT_EQ(client.query().remote_port_qual, listener.address.qualifier);
  EXPECT_EQ(server.query().local_port_qual, listener.address.qualifier);
  EXPECT_EQ(host_of(client.query().remote_ia_address_ptr), host_of(server_side.limits.ia_address_ptr));
  EXPECT_EQ(host_of(server.query().remote_ia_address_ptr), host_of(client_side.limits.ia_address_ptr));

  ok(client.disconnect());
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_data(active.private_data, active.private_data_size, "answer");  // It outlives the connection.
}

TEST_F(WhoSeesWhat, ConsumerRejects) {
  for (const char* reason : {"", "not today"}) {
    DAT_CR_HANDLE request = ask(listener).cr_handle;
    ok(reject(request, reason));
    const DAT_CONNECTION_EVENT_DATA event = client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    expect_data(event.private_data, event.private_data_size, reason);
    EXPECT_EQ(client.state(), DAT_EP_STATE_DISCONNECTED);
    refused(server.accept(request), DAT_INVALID_HANDLE);
    expect_quiet(client.connection);
    ok(dat_ep_reset(client.handle));
  }
  expect_empty(listener.evd);
  expect_empty(server.connection);
}

TEST_F(WhoSeesWhat, NoListener) {
  ok(client.receive(client_side.buffer(64), 1));
  ok(client.connect(server_side.unused_address()));
  expect_failure(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  client.expect_failed_receive(1);

  ok(dat_ep_reset(client.handle));
  ok(server.accept(ask(listener).cr_handle));
  expect_established();
}

TEST_F(WhoSeesWhat, FullBacklog) {
  const Listener narrow = server_side.listen(DAT_PSP_CONSUMER_FLAG, server_side.evd(DAT_EVD_CR_FLAG, 2));
  DAT_EVD_PARAM queue{};
  ok(dat_evd_query(narrow.evd, DAT_EVD_FIELD_ALL, &queue));
  ASSERT_LE(queue.evd_qlen, 64);

  for (DAT_COUNT count = 0; count <= queue.evd_qlen; ++count) {
    ok(client_side.endpoint({.connection = client.connection}).connect(narrow.address));
  }
  expect_event(client.connection, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  for (DAT_COUNT count = 0; count < queue.evd_qlen; ++count) {
    ok(reject(narrow.next_request()));
    expect_event(client.connection, DAT_CONNECTION_EVENT_PEER_REJECTED);
  }
  expect_quiet(narrow.evd);
  expect_empty(server_side.async);
}

TEST_F(WhoSeesWhat, RecognisablyBadAddress) {
  Address bad = listener.address;
  bad.host.sin_family = AF_UNIX;
  refused(client.connect(bad), DAT_INVALID_ADDRESS);
  EXPECT_EQ(client.state(), DAT_EP_STATE_UNCONNECTED);
  expect_quiet(client.connection);
}

// Leaves this process in a network of its own, with only the loopback interface.
bool leave_the_network() {
  if (unshare(CLONE_NEWNET) != 0) return false;
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 3);
  loopback.ifr_flags = IFF_UP;
  const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool up = ioctl(fd, SIOCSIFFLAGS, &loopback) == 0;
  close(fd);
  return up;
}

void expect_unreachable(const char* host) {
  const Side side;
  const Endpoint endpoint = side.endpoint();
  Address nowhere = side.address(12345);
  require(inet_pton(AF_INET, host, &nowhere.host.sin_addr) == 1, "the host is an IPv4 address");
  const DAT_RETURN code = endpoint.connect(nowhere, {}, 200'000);
  if (code != DAT_SUCCESS) {
    refused(code, DAT_INVALID_ADDRESS);
    EXPECT_EQ(endpoint.state(), DAT_EP_STATE_UNCONNECTED);
    return;
  }
  // Where the network gives no answer at all, the timer expires first.
  const DAT_EVENT event = next_event(endpoint.connection);
  EXPECT_TRUE(event.event_number == DAT_CONNECTION_EVENT_UNREACHABLE ||
              (event.event_number == DAT_CONNECTION_EVENT_TIMED_OUT &&
               secure_getenv("DAPPLE_TEST_UNREACHABLE") != nullptr))
      << describe(event);
  EXPECT_EQ(endpoint.state(), DAT_EP_STATE_DISCONNECTED);
  expect_quiet(endpoint.connection);
}

DAPPLE_ROLE(alone_in_the_world) {
  if (!leave_the_network()) _exit(skip_status);
  expect_unreachable("198.51.100.1");
}

// Nothing may be sent to a real network, so the address is one of a private namespace, or one that whoever
// made the test's virtual machine vouches for.
TEST(WhoSeesWhatAlone, UnreachableHost) {
  if (const char* host = secure_getenv("DAPPLE_TEST_UNREACHABLE")) return expect_unreachable(host);
  const std::string name = adapter_name();
  if (name != "dapple" && name != "dapple-shm" && name != "dapple-net" && name != "dapple-fabric") {
    GTEST_SKIP() << "a device cannot move to a private network; set DAPPLE_TEST_UNREACHABLE";
  }
  PeerOptions options{.environment = {"DAPPLE_NETDEV=lo"}};
  int status = Peer{"alone_in_the_world", options}.wait();
  options.as_root = true;
  if (status == skip_status && Peer::can_be_root()) status = Peer{"alone_in_the_world", options}.wait();
  if (status == skip_status) GTEST_SKIP() << "making a network namespace needs root or sudo";
  EXPECT_EQ(status, 0);
}

TEST_F(WhoSeesWhat, UnansweredRequestTimesOut) {
  DAT_EVENT arrival{};
  // On a slow host a short timer can expire before the request has even left.
  for (DAT_TIMEOUT timeout = 10'000;; timeout *= 4) {
    const auto start = std::chrono::steady_clock::now();
    ok(client.connect(listener.address, {}, timeout));
    expect_failure(client, DAT_CONNECTION_EVENT_TIMED_OUT);
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::microseconds{timeout});
    if (dat_evd_dequeue(listener.evd, &arrival) == DAT_SUCCESS) break;
    ASSERT_LT(timeout, patient_timeout());
    ok(dat_ep_reset(client.handle));
  }
  ok(server.receive(server_side.buffer(64), 1));
  ok(server.accept(arrival.event_data.cr_arrival_event_data.cr_handle));
  expect_failure(server, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  server.expect_failed_receive(1);
}

TEST_F(WhoSeesWhat, TimerEndsWithTheHandshake) {
  for (DAT_TIMEOUT timeout = 30'000;; timeout *= 4) {
    ASSERT_LT(timeout, patient_timeout());
    client = client_side.endpoint();
    server = server_side.endpoint();
    listener = server_side.listen();
    ok(client.connect(listener.address, {}, timeout));
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    if (dat_evd_wait(listener.evd, timeout, 1, &event, &more) != DAT_SUCCESS) continue;
    ok(server.accept(event.event_data.cr_arrival_event_data.cr_handle));
    if (next_event(client.connection).event_number != DAT_CONNECTION_EVENT_ESTABLISHED) continue;
    refused(dat_evd_wait(client.connection, timeout, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
    break;
  }
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_delivery(client_side, client, server_side, server);
}

TEST_F(WhoSeesWhat, ActiveSideAbortsMidHandshake) {
  for (const DAT_CLOSE_FLAGS how : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
    DAT_CR_HANDLE request = ask(listener).cr_handle;
    ok(client.disconnect(how));
    expect_failure(client, DAT_CONNECTION_EVENT_DISCONNECTED);
    ok(server.accept(request));
    expect_abandoned_accept();
    ok(dat_ep_reset(client.handle));
    ok(dat_ep_reset(server.handle));
  }
}

TEST_F(WhoSeesWhat, ActiveSideFreesMidHandshake) {
  DAT_CR_HANDLE request = ask(listener).cr_handle;
  ok(dat_ep_free(client.handle));
  ok(server.accept(request));
  expect_abandoned_accept();
  expect_empty(client.connection);
}

TEST_F(WhoSeesWhat, AbandonedRequestCanBeRejected) {
  DAT_CR_HANDLE request = ask(listener).cr_handle;
  ok(client_side.close());
  ok(reject(request, "too late"));
}

TEST_F(WhoSeesWhat, PassiveSideClosesWithTheRequestPending) {
  ask(listener);
  ok(server_side.close());
  expect_failure(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(WhoSeesWhat, PassiveSideFreesItsEndpointAfterAccepting) {
  ok(server.accept(ask(listener).cr_handle));
  ok(dat_ep_free(server.handle));
  const DAT_EVENT event = next_event(client.connection);
  if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
    client.expect_end();
  } else {
    EXPECT_EQ(event_name(event.event_number), "NON_PEER_REJECTED");
  }
  expect_quiet(client.connection);
}

TEST_F(WhoSeesWhat, DisconnectByEitherSideWithEitherFlag) {
  for (const DAT_CLOSE_FLAGS how : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
    for (const Endpoint& first : {client, server}) {
      connect(client, listener, server);
      ok(first.disconnect(how));
      for (const Endpoint& endpoint : {client, server}) {
        expect_failure(endpoint, DAT_CONNECTION_EVENT_DISCONNECTED);
        ok(dat_ep_reset(endpoint.handle));
      }
    }
  }
}

TEST_F(WhoSeesWhat, BothSidesDisconnectAtOnce) {
  for (int round = 0; round < scaled(20, 2); ++round) {
    connect(client, listener, server);
    const DAT_CLOSE_FLAGS how = round % 2 == 0 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG;
    ok(client.disconnect(how));
    ok(server.disconnect(how));
    for (const Endpoint& endpoint : {client, server}) {
      endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
      ok(dat_ep_reset(endpoint.handle));
    }
  }
  expect_quiet(client.connection);
  expect_empty(server.connection);
}

TEST_F(WhoSeesWhat, EndpointFreedWhileConnected) {
  connect(client, listener, server);
  ok(server.receive(server_side.buffer(64), 1));
  ok(dat_ep_free(client.handle));
  expect_failure(server, DAT_CONNECTION_EVENT_DISCONNECTED);
  server.expect_failed_receive(1);
  expect_empty(client.connection);
}

TEST_F(WhoSeesWhat, AdapterClosedWhileConnected) {
  connect(client, listener, server);
  ok(server_side.close());
  expect_failure(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Connecting, PrivateDataUpToTheLimitTravelsWhole) {
  const DAT_COUNT limit = client_side.provider.max_private_data_size;
  ASSERT_GE(limit, 56);
  const std::string most = text_of_length(limit);
  const std::string too_much = text_of_length(limit + 1);
  // An answer has more room than a request on librdmacm's wire, and stock lets clients use it.
  const std::string too_much_to_answer = limit < 64 ? text_of_length(256) : too_much;

  bad_argument(client.connect(listener.address, too_much), 5);
  DAT_CR_HANDLE request = ask(listener, most).cr_handle;
  expect_data(query_request(request).private_data, query_request(request).private_data_size, most);
  bad_argument(reject(request, too_much_to_answer), 2);
  ok(reject(request, most));
  DAT_CONNECTION_EVENT_DATA event = client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  expect_data(event.private_data, event.private_data_size, most);

  ok(dat_ep_reset(client.handle));
  request = ask(listener).cr_handle;
  expect_data(query_request(request).private_data, query_request(request).private_data_size, "");
  bad_argument(server.accept(request, too_much_to_answer), 3);
  ok(server.accept(request, most));
  event = client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_data(event.private_data, event.private_data_size, most);
}

TEST_F(Connecting, BadArgumentsChangeNothing) {
  const auto attempt = [&](DAT_TIMEOUT timeout, DAT_COUNT size, void* data, unsigned qos, unsigned flags) {
    return dat_ep_connect(client.handle, listener.address.pointer(), listener.address.qualifier, timeout,
                          size, data, as<DAT_QOS>(qos), as<DAT_CONNECT_FLAGS>(flags));
  };
  char byte = 0;
  bad_argument(attempt(0, 0, nullptr, 0, 0), 4);
  bad_argument(attempt(DAT_TIMEOUT_INFINITE, -1, &byte, 0, 0), 5);
  bad_argument(attempt(DAT_TIMEOUT_INFINITE, INT32_MAX, &byte, 0, 0), 5);
  refused(attempt(DAT_TIMEOUT_INFINITE, 1, nullptr, 0, 0), DAT_INVALID_PARAMETER);
  refused(attempt(DAT_TIMEOUT_INFINITE, 0, nullptr, 0, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
          DAT_MODEL_NOT_SUPPORTED);
  if ((client_side.provider.dat_qos_supported & DAT_QOS_PREMIUM) == 0) {
    refused(attempt(DAT_TIMEOUT_INFINITE, 0, nullptr, DAT_QOS_PREMIUM, 0), DAT_MODEL_NOT_SUPPORTED);
  }
  EXPECT_EQ(client.state(), DAT_EP_STATE_UNCONNECTED);

  ok(attempt(DAT_TIMEOUT_INFINITE, 0, nullptr, 0, DAT_CONNECT_MULTIPATH_REQUESTED_FLAG));
  DAT_CR_HANDLE request = listener.next_request();
  bad_argument(dat_cr_accept(request, server.handle, -1, &byte), 3);
  refused(dat_cr_accept(request, server.handle, 1, nullptr), DAT_INVALID_PARAMETER);
  refused(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr), DAT_INVALID_HANDLE);
  bad_argument(dat_cr_reject(request, -1, &byte), 2);
  refused(dat_cr_reject(request, 1, nullptr), DAT_INVALID_PARAMETER);
  ok(server.accept(request));
  expect_established();
  bad_argument(client.disconnect(as<DAT_CLOSE_FLAGS>(2)), 2);
  EXPECT_EQ(client.state(), DAT_EP_STATE_CONNECTED);
}

TEST_F(Connecting, NeedsAZoneAndAConnectionEvd) {
  DAT_CR_HANDLE request = ask(listener).cr_handle;
  for (const EndpointOptions& lacking :
       {EndpointOptions{.pz = DAT_HANDLE_NULL}, {.connection = DAT_HANDLE_NULL}}) {
    const Endpoint unfinished = server_side.endpoint(lacking);
    refused(unfinished.connect(listener.address), DAT_INVALID_STATE);
    refused(unfinished.accept(request), DAT_INVALID_STATE);
  }
  ok(server.accept(request));
  expect_established();
}

TEST_F(Connecting, AnAdapterCanConnectToItself) {
  const Endpoint other = server_side.endpoint();
  connect(other, listener, server);
  expect_delivery(server_side, other, server_side, server);
  expect_delivery(server_side, server, server_side, other);
}

TEST_F(Connecting, ManyRequestsMayBePendingAndBeAnsweredInAnyOrder) {
  const auto count = static_cast<size_t>(scaled(24, 4));
  std::vector<Endpoint> clients;
  std::vector<DAT_CR_HANDLE> requests;
  for (size_t index = 0; index < count; ++index) {
    clients.push_back(client_side.endpoint());
    ok(clients.back().connect(listener.address, std::string(1, static_cast<char>(index + 1))));
  }
  for (size_t index = 0; index < count; ++index) requests.push_back(listener.next_request());
  for (; !requests.empty(); requests.pop_back()) {
    const auto index =
        static_cast<size_t>(*static_cast<char*>(query_request(requests.back()).private_data) - 1);
    server = server_side.endpoint();
    client = clients.at(index);
    ok(server.accept(requests.back()));
    expect_established();
  }
}

TEST_F(Connecting, DuplicateGoesToTheOriginalQualifier) {
  connect(client, listener, server);
  const Endpoint original = client;
  client = client_side.endpoint();
  server = server_side.endpoint();
  std::string data = "again";
  const auto duplicate = [&](const Endpoint& of, DAT_TIMEOUT timeout, DAT_COUNT size) {
    return dat_ep_dup_connect(client.handle, of.handle, timeout, size, data.data(), DAT_QOS_BEST_EFFORT);
  };
  refused(duplicate(client_side.endpoint(), DAT_TIMEOUT_INFINITE, 5), DAT_INVALID_STATE);
  bad_argument(duplicate(original, 0, 5), 3);
  bad_argument(duplicate(original, DAT_TIMEOUT_INFINITE, -1), 4);

  ok(duplicate(original, DAT_TIMEOUT_INFINITE, 5));
  DAT_CR_HANDLE request = listener.next_request();
  expect_data(query_request(request).private_data, query_request(request).private_data_size, data);
  ok(server.accept(request));
  expect_established();
  EXPECT_EQ(original.state(), DAT_EP_STATE_CONNECTED);
}

using ServicePoints = Connecting;

TEST_F(ServicePoints, QualifierIsExclusiveAcrossKinds) {
  const DAT_CONN_QUAL taken = listener.address.qualifier;
  DAT_HANDLE point = DAT_HANDLE_NULL;
  refused(dat_psp_create(server_side.ia, taken, listener.evd, DAT_PSP_CONSUMER_FLAG, &point),
          DAT_CONN_QUAL_IN_USE);
  refused(dat_rsp_create(server_side.ia, taken, server.handle, listener.evd, &point), DAT_CONN_QUAL_IN_USE);
  EXPECT_EQ(server.state(), DAT_EP_STATE_UNCONNECTED);
  // Intel MPI compares the transport's refusal with ==.
  EXPECT_EQ(
      dat_psp_create(client_side.ia, taken, client_side.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &point),
      DAT_RETURN{DAT_CONN_QUAL_IN_USE});
  EXPECT_EQ(point, DAT_HANDLE_NULL);

  ok(dat_psp_free(listener.handle));
  ok(dat_psp_create(server_side.ia, taken, listener.evd, DAT_PSP_CONSUMER_FLAG, &point));
  ok(server.accept(ask(listener).cr_handle));
  expect_established();
}

TEST_F(ServicePoints, AnyQualifierIsFreeAndUnprivileged) {
  std::set<DAT_CONN_QUAL> qualifiers{listener.address.qualifier};
  for (int count = 0; count < 8; ++count) {
    const Listener another = (count % 2 == 0 ? client_side : server_side).listen();
    EXPECT_GE(another.address.qualifier, 1024U);
    EXPECT_LE(another.address.qualifier, 65535U);  // Open MPI keeps it in sin_port.
    EXPECT_TRUE(qualifiers.insert(another.address.qualifier).second);
  }
  DAT_PSP_PARAM parameters{};
  ok(dat_psp_query(listener.handle, DAT_PSP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, server_side.ia);
  EXPECT_EQ(parameters.conn_qual, listener.address.qualifier);
  EXPECT_EQ(parameters.evd_handle, listener.evd);
  EXPECT_EQ(parameters.psp_flags, DAT_PSP_CONSUMER_FLAG);
}

TEST_F(ServicePoints, NeedARequestEvdAndKnownFlags) {
  DAT_CONN_QUAL qualifier = server_side.unused_address().qualifier;
  DAT_HANDLE point = DAT_HANDLE_NULL;
  refused(dat_psp_create(server_side.ia, qualifier, server.connection, DAT_PSP_CONSUMER_FLAG, &point),
          DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
  refused(dat_rsp_create(server_side.ia, qualifier, server.handle, server.connection, &point),
          DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CR);
  bad_argument(dat_psp_create(server_side.ia, qualifier, listener.evd, as<DAT_PSP_FLAGS>(2), &point), 4);
  bad_argument(dat_psp_create_any(server_side.ia, &qualifier, listener.evd, as<DAT_PSP_FLAGS>(2), &point), 4);
  ask(listener);
  refused(dat_rsp_create(client_side.ia, qualifier, client.handle, client_side.evd(DAT_EVD_CR_FLAG), &point),
          DAT_INVALID_STATE);
}

TEST_F(ServicePoints, FreeingLeavesRequestsAndConnectionsAlive) {
  DAT_CR_HANDLE request = ask(listener).cr_handle;
  refused(dat_evd_free(listener.evd), DAT_INVALID_STATE);
  ok(dat_psp_free(listener.handle));
  ok(dat_evd_free(listener.evd));
  ok(server.accept(request));
  expect_established();
}

TEST_F(ServicePoints, RequestRacingWithFreeIsDeliveredOrRefused) {
  for (int round = 0; round < scaled(3); ++round) {
    listener = server_side.listen();
    ok(client.connect(listener.address));
    ok(dat_psp_free(listener.handle));
    DAT_EVENT arrival{};
    if (dat_evd_dequeue(listener.evd, &arrival) == DAT_SUCCESS) {
      ok(reject(arrival.event_data.cr_arrival_event_data.cr_handle));
      client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    } else {
      client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
      expect_empty(listener.evd);
    }
    ok(dat_ep_reset(client.handle));
  }
}

TEST_F(ServicePoints, ReservedOneServesASingleRequest) {
  const Listener reserved = server_side.reserve(server.handle);
  DAT_RSP_PARAM parameters{};
  ok(dat_rsp_query(reserved.handle, DAT_RSP_FIELD_ALL, &parameters));
  EXPECT_EQ(parameters.ia_handle, server_side.ia);
  EXPECT_EQ(parameters.conn_qual, reserved.address.qualifier);
  EXPECT_EQ(parameters.evd_handle, reserved.evd);
  EXPECT_EQ(parameters.ep_handle, server.handle);

  const DAT_CR_ARRIVAL_EVENT_DATA arrival = ask(reserved);
  EXPECT_EQ(arrival.sp_handle.rsp_handle, reserved.handle);
  EXPECT_EQ(query_request(arrival.cr_handle).local_ep_handle, server.handle);
  ok(dat_cr_accept(arrival.cr_handle, DAT_HANDLE_NULL, 0, nullptr));
  expect_established();

  const Endpoint late = client_side.endpoint();
  ok(late.connect(reserved.address));
  expect_failure(late, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_empty(reserved.evd);
  ok(dat_rsp_free(reserved.handle));
  EXPECT_EQ(server.state(), DAT_EP_STATE_CONNECTED);
}

TEST_F(ServicePoints, ReservedEndpointIsReleasedByFreeAndByReject) {
  ok(dat_rsp_free(server_side.reserve(server.handle).handle));
  EXPECT_EQ(server.state(), DAT_EP_STATE_UNCONNECTED);

  ok(reject(ask(server_side.reserve(server.handle)).cr_handle));
  client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  EXPECT_EQ(server.state(), DAT_EP_STATE_UNCONNECTED);
  expect_empty(server.connection);
}

TEST_F(ServicePoints, ProviderMakesTheEndpointIfAsked) {
  EXPECT_EQ(server_side.provider.ep_creator, DAT_PSP_CREATES_EP_IFASKED);
  for (const Listener& maker :
       {server_side.listen(DAT_PSP_PROVIDER_FLAG), server_side.reserve(DAT_HANDLE_NULL)}) {
    client = client_side.endpoint();
    DAT_CR_HANDLE request = ask(maker).cr_handle;
    server.handle = query_request(request).local_ep_handle;
    DAT_EP_PARAM parameters = server.query();
    EXPECT_EQ(parameters.pz_handle, DAT_HANDLE_NULL);
    EXPECT_EQ(parameters.connect_evd_handle, DAT_HANDLE_NULL);
    refused(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr), DAT_INVALID_STATE);
    refused(server_side.endpoint().accept(request), DAT_INVALID_HANDLE);

    parameters.pz_handle = server_side.pz;
    parameters.recv_evd_handle = server.receives;
    parameters.request_evd_handle = server.requests;
    parameters.connect_evd_handle = server.connection;
    ok(dat_ep_modify(server.handle,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                         DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &parameters));
    ok(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr));
    expect_established();
    ok(dat_ep_free(server.handle));
  }
}

TEST_F(ServicePoints, RejectTakesTheProvidersEndpointBack) {
  DAT_CR_HANDLE request = ask(server_side.listen(DAT_PSP_PROVIDER_FLAG)).cr_handle;
  DAT_EP_HANDLE made = query_request(request).local_ep_handle;
  ok(reject(request));
  client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  refused(dat_ep_reset(made), DAT_INVALID_HANDLE);
}

TEST_F(ServicePoints, HandoffMovesTheRequestUnnoticed) {
  const Listener second = server_side.listen();
  DAT_CR_HANDLE request = ask(listener, "pass it on").cr_handle;
  bad_argument(dat_cr_handoff(request, server_side.unused_address().qualifier), 2);

  ok(dat_cr_handoff(request, second.address.qualifier));
  refused(reject(request), DAT_INVALID_HANDLE);
  const DAT_CR_ARRIVAL_EVENT_DATA arrival =
      expect_event(second.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.psp_handle, second.handle);
  EXPECT_EQ(arrival.conn_qual, second.address.qualifier);
  const DAT_CR_PARAM moved = query_request(arrival.cr_handle);
  expect_data(moved.private_data, moved.private_data_size, "pass it on");
  expect_empty(client.connection);
  ok(server.accept(arrival.cr_handle));
  expect_established();
}

TEST_F(ServicePoints, HandoffReachesAReservedEndpoint) {
  const Listener reserved = server_side.reserve(server.handle);
  ok(dat_cr_handoff(ask(listener).cr_handle, reserved.address.qualifier));
  DAT_CR_HANDLE request = reserved.next_request();
  EXPECT_EQ(server.state(), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  ok(dat_cr_accept(request, DAT_HANDLE_NULL, 0, nullptr));
  expect_established();
}

TEST_F(ServicePoints, CommonOneIsAddressedLikeASocket) {
  DAT_COMM comm{AF_INET, SOCK_STREAM, IPPROTO_TCP};
  Address address = server_side.unused_address();
  address.host.sin_port = htons(static_cast<uint16_t>(address.qualifier));
  DAT_CSP_HANDLE common = DAT_HANDLE_NULL;
  DAT_COMM datagrams{AF_UNIX, SOCK_DGRAM, 0};
  refused(dat_csp_create(server_side.ia, &datagrams, address.pointer(), listener.evd, &common),
          DAT_COMM_NOT_SUPPORTED);
  ok(dat_csp_create(server_side.ia, &comm, address.pointer(), listener.evd, &common));

  DAT_HANDLE second = DAT_HANDLE_NULL;
  const DAT_RETURN clash = dat_csp_create(server_side.ia, &comm, address.pointer(), listener.evd, &second);
  EXPECT_TRUE(has_type(clash, DAT_PORT_IN_USE) || has_type(clash, DAT_CONN_QUAL_IN_USE)) << code_name(clash);
  refused(dat_psp_create(server_side.ia, address.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &second),
          DAT_CONN_QUAL_IN_USE);

  DAT_CSP_PARAM point{};
  ok(dat_csp_query(common, DAT_CSP_FIELD_ALL, &point));
  EXPECT_EQ(point.ia_handle, server_side.ia);
  EXPECT_EQ(point.evd_handle, listener.evd);
  EXPECT_EQ(point.comm->type, SOCK_STREAM);
  EXPECT_EQ(std::memcmp(point.address_ptr, &address.host, 8), 0);

  std::string data = "common";
  const auto attempt = [&](DAT_TIMEOUT timeout, DAT_COUNT size) {
    return dat_ep_common_connect(client.handle, address.pointer(), timeout, size, data.data());
  };
  DAT_EP_PARAM parameters{};
  parameters.comm = comm;
  ok(dat_ep_modify(client.handle, DAT_EP_FIELD_COMM, &parameters));
  bad_argument(attempt(0, 6), 3);
  bad_argument(attempt(DAT_TIMEOUT_INFINITE, -1), 4);
  ok(attempt(DAT_TIMEOUT_INFINITE, 6));
  refused(attempt(DAT_TIMEOUT_INFINITE, 6), DAT_INVALID_STATE);

  const DAT_CR_ARRIVAL_EVENT_DATA arrival =
      expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.csp_handle, common);
  EXPECT_EQ(arrival.conn_qual, address.qualifier);
  const DAT_CR_PARAM request = query_request(arrival.cr_handle);
  expect_data(request.private_data, request.private_data_size, data);
  ok(server.accept(arrival.cr_handle));
  ok(dat_csp_free(common));
  expect_established();
}

}  // namespace
}  // namespace dapple::test
