// The UD extension.
#include <gtest/gtest.h>

#include <cstring>

#include "test/support/side.h"
#include "test/verbs/environment.h"

namespace dapple::test {
namespace {

constexpr size_t routing_header = 40;

EndpointOptions for_datagrams() {
  EndpointOptions options;
  options.attributes.service_type = as<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
  return options;
}

DAT_EVENT expect_extension(DAT_EVD_HANDLE evd, unsigned number, DAT_IB_EXT_TYPE type, Where where = {}) {
  const DAT_EVENT event = expect_event(evd, as<DAT_EVENT_NUMBER>(number), where);
  require(extension_data(event).type == type, "the event has its extension type", where);
  return event;
}

void expect_data(const DAT_EVENT& event, const std::string& data, Where where = {}) {
  const DAT_CONNECTION_EVENT_DATA& connection = event.event_data.connect_event_data;
  expect_private_data(connection.private_data, connection.private_data_size, data, where);
}

DAT_RETURN send_to(const Endpoint& from, const Buffer& message, DAT_IB_ADDR_HANDLE* to, uint64_t id,
                   unsigned flags = 0) {
  DAT_LMR_TRIPLET segment = message.local();
  return dat_ib_post_send_ud(from.handle, 1, &segment, to, cookie(id), flags);
}

class Datagrams : public testing::Test {
 protected:
  struct Route {
    DAT_IB_EXTENSION_EVENT_DATA out;
    DAT_IB_EXTENSION_EVENT_DATA back;
  };

  [[nodiscard]] DAT_CR_HANDLE next_request() const {
    return expect_extension(listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT, DAT_IB_UD_CONNECT_REQUEST)
        .event_data.cr_arrival_event_data.cr_handle;
  }

  [[nodiscard]] Route resolve(const Endpoint& from, const Endpoint& to) const {
    ok(from.connect(listener.address, "question"));
    ok(to.accept(next_request(), "answer"));
    const DAT_EVENT out =
        expect_extension(from.connection, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_REMOTE_AH);
    const DAT_EVENT back =
        expect_extension(to.connection, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_PASSIVE_REMOTE_AH);
    expect_data(out, "answer");
    expect_data(back, "question");
    return {extension_data(out), extension_data(back)};
  }

  void expect_datagram(Side& from_side, const Endpoint& from, DAT_IB_ADDR_HANDLE& address, Side& to_side,
                       const Endpoint& to, size_t length) {
    const Buffer landing = to_side.buffer(routing_header + length);
    ok(to.receive(landing, 1));
    ok(send_to(from, from_side.filled(length, ++pattern), &address, 2));
    EXPECT_EQ(extension_data(from.expect_request(2)).type, DAT_IB_UD_SEND);
    EXPECT_EQ(extension_data(to.expect_receive(1, landing.size)).type, DAT_IB_UD_RECV);
    EXPECT_TRUE(landing.from(routing_header).holds(pattern));
  }

  Side near{scm};
  Side far{scm};
  Listener listener = far.listen();
  Endpoint client = near.endpoint(for_datagrams());
  Endpoint server = far.endpoint(for_datagrams());
  size_t mtu = std::stoul(near.named_attribute("DAT_IB_TRANSPORT_MTU").value());
  uint64_t pattern = 0;
};

TEST_F(Datagrams, TravelBothWaysUpToTheMtu) {
  EXPECT_EQ(near.named_attribute("DAT_IB_UD"), "TRUE");
  Route route = resolve(client, server);
  EXPECT_EQ(std::memcmp(&route.out.remote_ah.ia_addr, far.limits.ia_address_ptr, sizeof(sockaddr_in)), 0);
  for (const size_t length : {size_t{1}, size_t{65}, mtu}) {
    expect_datagram(near, client, route.out.remote_ah, far, server, length);
    expect_datagram(far, server, route.back.remote_ah, near, client, length);
  }
  refused(send_to(client, near.buffer(mtu + 1), &route.out.remote_ah, 0), DAT_LENGTH_ERROR);
}

TEST_F(Datagrams, OneEndpointHasManyPeers) {
  const Endpoint second_server = far.endpoint(for_datagrams());
  const Endpoint second_client = near.endpoint(for_datagrams());
  Route first = resolve(client, server);
  Route second = resolve(client, second_server);
  Route third = resolve(second_client, server);
  expect_datagram(near, client, first.out.remote_ah, far, server, 100);
  expect_datagram(near, client, second.out.remote_ah, far, second_server, 100);
  expect_datagram(far, server, third.back.remote_ah, near, second_client, 100);
}

TEST_F(Datagrams, DisconnectDoesNothingAndSuppressedSendsAreReclaimed) {
  Route route = resolve(client, server);
  ok(client.disconnect());
  expect_quiet(client.connection);
  const Buffer message = near.buffer(8);
  for (int count = 0; count < 200; ++count) {
    eventually([&] {
      return send_to(client, message, &route.out.remote_ah, 0, DAT_COMPLETION_SUPPRESS_FLAG) == DAT_SUCCESS;
    });
  }
  expect_quiet(client.requests);
}

TEST_F(Datagrams, FailuresComeAsTheirOwnEvents) {
  ok(client.connect(listener.address));
  std::string reason = "no";
  ok(dat_cr_reject(next_request(), 2, reason.data()));
  expect_data(
      expect_extension(client.connection, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT),
      reason);

  ok(client.connect(far.unused_address()));
  expect_extension(client.connection, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT);

  ok(client.connect(listener.address, {}, moment));
  expect_extension(client.connection, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR);
  ok(dat_psp_free(listener.handle));
  listener = far.listen();

  const Endpoint impatient = near.endpoint(for_datagrams());
  ok(impatient.connect(listener.address));
  DAT_CR_HANDLE request = next_request();
  ok(dat_ep_free(impatient.handle));
  ok(server.accept(request));
  expect_extension(server.connection, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR);

  Route route = resolve(client, server);
  expect_datagram(near, client, route.out.remote_ah, far, server, 8);
}

TEST_F(Datagrams, MisuseIsRefused) {
  const Buffer message = near.buffer(8);
  DAT_IB_ADDR_HANDLE invented{reinterpret_cast<ibv_ah*>(message.data), 5, {}};
  refused(send_to(client, message, &invented, 0), DAT_INVALID_STATE);

  Route route = resolve(client, server);
  refused(client.send(message, 0), DAT_INVALID_HANDLE);
  refused(client.write(message, message.remote(), 0), DAT_INVALID_HANDLE);
  bad_argument(send_to(client, message, nullptr, 0), 5);
  bad_argument(send_to(client, message, &invented, 0), 5);

  ok(dat_ib_ud_cm_free(client.handle, route.out.context));
  refused(dat_ib_ud_cm_free(client.handle, route.out.context), DAT_INVALID_PARAMETER);
  expect_datagram(near, client, route.out.remote_ah, far, server, 8);
  ok(dat_ib_ud_ah_free(client.handle, &route.out.remote_ah));
  refused(dat_ib_ud_ah_free(client.handle, &route.out.remote_ah), DAT_INVALID_PARAMETER);
  bad_argument(send_to(client, message, &route.out.remote_ah, 0), 5);

  // The two kinds of endpoint do not mix, and a refused accept leaves the request valid.
  const Endpoint reliable_client = near.endpoint();
  const Endpoint reliable_server = far.endpoint();
  ok(client.connect(listener.address));
  refused(reliable_server.accept(next_request()), DAT_INVALID_HANDLE);
  ok(reliable_client.connect(listener.address));
  DAT_CR_HANDLE request = listener.next_request();
  refused(server.accept(request), DAT_INVALID_HANDLE);
  ok(reliable_server.accept(request));
  reliable_client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  refused(send_to(reliable_client, message, &route.back.remote_ah, 0), DAT_INVALID_HANDLE);
  ok(dat_ep_free(client.handle));  // With an exchange under way.
}

TEST(DatagramsOnCma, AreNotOffered) {
  const Side side{cma};
  EXPECT_FALSE(side.named_attribute("DAT_IB_UD"));
  DAT_EP_ATTR attributes = for_datagrams().attributes;
  DAT_EP_HANDLE handle = DAT_HANDLE_NULL;
  refused(dat_ep_create(side.ia, side.pz, nullptr, nullptr, nullptr, &attributes, &handle),
          DAT_MODEL_NOT_SUPPORTED);
}

}  // namespace
}  // namespace dapple::test
