// ucm between Dapple adapters. test/verbs/ucm has stock as the peer.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "providers/verbs/ucm_wire.h"
#include "test/support/peer.h"
#include "test/verbs/environment.h"

namespace dapple::test {
namespace {

size_t open_descriptors() {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}));
}

// The harness keeps 16 bytes of an address, and stock's form has 28.
void call(const Endpoint& from, const Side& to, DAT_CONN_QUAL qualifier) {
  ok(dat_ep_connect(from.handle, to.limits.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr,
                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

class Ucm : public testing::Test {
 protected:
  // Returns how many descriptors the connection took.
  size_t connect_to(const Address& address) {
    const size_t before = open_descriptors();
    const Endpoint client = near.endpoint(own);
    const Endpoint server = far.endpoint(theirs);
    ok(client.connect(address));
    ok(server.accept(listener.next_request()));
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    expect_delivery(near, client, far, server);
    return open_descriptors() - before;
  }

  Side near{ucm};
  Side far{ucm};
  Listener listener = far.listen();
  EndpointOptions own{.receives = near.evd(transfer_streams), .requests = near.evd(transfer_streams)};
  EndpointOptions theirs{.receives = far.evd(transfer_streams), .requests = far.evd(transfer_streams)};
};

TEST_F(Ucm, OnlyAMereIpAddressTakesSockets) {
  EXPECT_EQ(near.named_attribute("DAT_IB_PROVIDER_NAME"), "UCM");
  connect_to(listener.address);  // The EVDs take descriptors of their own.
  EXPECT_EQ(connect_to(listener.address), 0U);
  Address by_ip = listener.address;
  std::ranges::fill(by_ip.host.sin_zero, 0);
  EXPECT_EQ(connect_to(by_ip), 2U);

  // Padding that was left unset, and happens to pass the check.
  const verbs::ucm::Station chance{.queue_number = 77,
                                   .gid = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 203, 0, 113, 9},
                                   .host = by_ip.host.sin_addr};
  by_ip.host = verbs::ucm::address_of(chance).as<sockaddr_in>();
  EXPECT_EQ(connect_to(by_ip), 2U);
}

TEST_F(Ucm, ALineOfScmReachesIt) {
  Side other{scm};
  const Endpoint client = other.endpoint();
  const Endpoint server = far.endpoint();
  connect(client, listener, server);
  expect_delivery(other, client, far, server);
}

TEST(UcmTimers, ResendsRaiseNoSecondRequest) {
  const Setting soon{"DAPL_UCM_REP_TIME", "1"};
  const Setting few{"DAPL_UCM_RETRY", "5"};
  Side side{ucm};
  const Listener listener = side.listen();
  const Endpoint client = side.endpoint();
  ok(client.connect(listener.address));
  DAT_CR_HANDLE request = listener.next_request();
  client.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  const Endpoint server = side.endpoint();
  ok(server.accept(request));
  server.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  expect_empty(listener.evd);
}

TEST(UcmTimers, AValueOutOfRangeIsClamped) {
  const Setting wrong{"DAPL_UCM_REP_TIME", "0"};
  EXPECT_TRUE(mentions(log_of([] { const Side side{ucm}; }), "DAPL_UCM_REP_TIME=0 is taken as 1"));
}

DAPPLE_ROLE(connects_by_ucm) {
  const Side side{ucm};
  const Endpoint client = side.endpoint();
  ok(client.receive(Buffer{}, 1));
  ok(client.connect(parent.get<Address>()));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  client.expect_receive(1, 0);
  parent.put(true);
  parent.await_close();
}

class UcmProbe : public testing::Test {
 protected:
  UcmProbe() {
    peer.put(listener.address);
    ok(server.accept(listener.next_request()));
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  const Setting often{"DAPPLE_UCM_PROBE_TIME", "20"};
  const Setting brief{"DAPL_ACK_TIMER", "15"};
  const Setting few{"DAPL_ACK_RETRY", "3"};
  Side side{ucm};
  const Listener listener = side.listen();
  const Endpoint server = side.endpoint();
  Peer peer{"connects_by_ucm"};
};

TEST_F(UcmProbe, FindsThatThePeerHasDied) {
  peer.kill();
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// A suppressed send stays outstanding until later work is reported, and polling keeps the progress thread
// away.
TEST_F(UcmProbe, FollowsASuppressedSend) {
  const std::jthread poller{[&](const std::stop_token& stop) {
    for (DAT_EVENT event; !stop.stop_requested();) dat_evd_dequeue(server.requests, &event);
  }};
  ok(server.send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG));
  ASSERT_TRUE(peer.get<bool>());
  peer.kill();
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// ---- With a LID, and with messages lost ----

// Returns the library's and the shim's output.
std::string run_with_shim(const char* role, const std::string& loss) {
  testing::internal::CaptureStderr();
  const int status = Peer{role,
                          {.environment = {"LD_PRELOAD=" DAPPLE_UCM_ON_ROCE, loss, "DAPL_UCM_REP_TIME=200",
                                           "DAPL_UCM_RTU_TIME=200"}}}
                         .wait();
  std::string output = testing::internal::GetCapturedStderr();
  EXPECT_EQ(status, 0) << output.substr(output.size() - std::min<size_t>(output.size(), 2000));
  return output;
}

DAPPLE_ROLE(is_rejected_and_then_accepted) {
  Side near{ucm};
  Side far{ucm};
  const Listener listener = far.listen();
  // A qualifier belongs to the adapter.
  DAT_PSP_HANDLE same = DAT_HANDLE_NULL;
  ok(dat_psp_create(near.ia, listener.address.qualifier, near.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG,
                    &same));

  const Endpoint client = near.endpoint();
  const Endpoint server = far.endpoint();
  call(client, far, listener.address.qualifier + 1);
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  ok(dat_ep_reset(client.handle));
  call(client, far, listener.address.qualifier);
  std::string reason = "no";
  ok(dat_cr_reject(listener.next_request(), 2, reason.data()));
  const DAT_CONNECTION_EVENT_DATA rejection = client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  expect_private_data(rejection.private_data, rejection.private_data_size, reason);
  expect_empty(listener.evd);

  ok(dat_ep_reset(client.handle));
  call(client, far, listener.address.qualifier);
  ok(server.accept(listener.next_request()));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  ok(near.close());
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_empty(listener.evd);
}

TEST(UcmLoss, AnyOneMessageMayBeLost) {
  for (int operation = 1; operation <= 7; ++operation) {
    SCOPED_TRACE(operation);
    EXPECT_TRUE(mentions(
        run_with_shim("is_rejected_and_then_accepted", "UCM_DROP=" + std::to_string(operation)), " lost "));
  }
}

DAPPLE_ROLE(makes_a_thousand_connections) {
  constexpr DAT_COUNT count = 1000;
  std::array<Side, 2> sides{Side{ucm}, Side{ucm}};
  std::array<std::vector<Endpoint>, 2> endpoints;
  for (size_t index = 0; index < sides.size(); ++index) {
    EndpointOptions options;
    options.attributes.max_recv_dtos = options.attributes.max_request_dtos = 2;
    options.receives = options.requests = sides[index].evd(transfer_streams);
    options.connection = sides[index].evd(DAT_EVD_CONNECTION_FLAG, 2 * count);
    for (DAT_COUNT made = 0; made < count; ++made) endpoints[index].push_back(sides[index].endpoint(options));
  }
  const Listener listener = sides[1].listen(DAT_PSP_CONSUMER_FLAG, sides[1].evd(DAT_EVD_CR_FLAG, count));
  for (const Endpoint& client : endpoints[0]) call(client, sides[1], listener.address.qualifier);
  for (const Endpoint& server : endpoints[1]) ok(server.accept(listener.next_request()));
  for (const std::vector<Endpoint>& all : endpoints) {
    std::set<DAT_EP_HANDLE> established;
    for (DAT_COUNT left = count; left != 0; --left) {
      const DAT_EVENT event = expect_event(all.front().connection, DAT_CONNECTION_EVENT_ESTABLISHED);
      established.insert(event.event_data.connect_event_data.ep_handle);
    }
    EXPECT_EQ(established.size(), all.size());
  }
  expect_empty(listener.evd);
  for (const Endpoint& server : endpoints[1]) ok(server.receive(Buffer{}, 1));
  for (const Endpoint& client : endpoints[0]) ok(client.send(Buffer{}, 1));
  for (DAT_COUNT left = count; left != 0; --left) expect_completion(endpoints[1].front().receives, 1);
}

TEST(UcmLoss, AThousandConnectsSucceedWithATenthLost) {
  EXPECT_GT(std::ranges::count(run_with_shim("makes_a_thousand_connections", "UCM_LOSS=10"), '\n'), 200);
}

}  // namespace
}  // namespace dapple::test
