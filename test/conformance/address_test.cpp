// The forms in which a client may give an address.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "test/support/side.h"

namespace dapple::test {
namespace {

class AddressForms : public testing::Test, public TwoSides {
 protected:
  // A copy that ends where memory does, so that reading beyond it faults.
  template <class Form>
  DAT_IA_ADDRESS_PTR exactly(const Form& form) {
    const auto page = static_cast<size_t>(getpagesize());
    uint8_t* end = client_side.memory(2 * page) + page;
    require(mprotect(end, page, PROT_NONE) == 0, "a page can be protected");
    return static_cast<DAT_IA_ADDRESS_PTR>(std::memcpy(end - sizeof form, &form, sizeof form));
  }

  static sockaddr_in6 in_ipv6_form(const Address& address) {
    sockaddr_in6 ipv6{};
    ipv6.sin6_family = AF_INET6;
    ipv6.sin6_port = address.host.sin_port;
    ipv6.sin6_addr.s6_addr32[2] = htonl(0xFFFF);
    ipv6.sin6_addr.s6_addr32[3] = address.host.sin_addr.s_addr;
    return ipv6;
  }

  [[nodiscard]] DAT_RETURN connect_to(DAT_IA_ADDRESS_PTR address) const {
    return dat_ep_connect(client.handle, address, listener.address.qualifier, DAT_TIMEOUT_INFINITE, 0,
                          nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  }

  // Whatever form was given, a query shows IPv4.
  void expect_connection_to(const Address& address, Where where = {}) {
    ok(server.accept(listener.next_request(where)), where);
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    expect_delivery(client_side, client, server_side, server, where);
    const DAT_EP_PARAM found = client.query(where);
    EXPECT_EQ(std::memcmp(found.remote_ia_address_ptr, &address.host, sizeof address.host), 0);
    EXPECT_EQ(found.remote_port_qual, address.qualifier);
  }

  Listener listener = server_side.listen();
  Endpoint client = client_side.endpoint();
  Endpoint server = server_side.endpoint();
};

TEST_F(AddressForms, Ipv4NeedsOnlySixteenBytes) {
  ok(connect_to(exactly(listener.address.host)));
  expect_connection_to(listener.address);
}

TEST_F(AddressForms, Ipv4InIpv6FormConnects) {
  ok(connect_to(exactly(in_ipv6_form(listener.address))));
  expect_connection_to(listener.address);
}

TEST_F(AddressForms, Ipv4InIpv6FormServesTheCallsThatAreAddressedLikeSockets) {
  Address address = server_side.unused_address();
  address.host.sin_port = htons(static_cast<uint16_t>(address.qualifier));
  DAT_IA_ADDRESS_PTR given = exactly(in_ipv6_form(address));
  DAT_EP_PARAM parameters{};
  parameters.comm = {AF_INET, SOCK_STREAM, IPPROTO_TCP};

  DAT_CSP_HANDLE common = DAT_HANDLE_NULL;
  ok(dat_csp_create(server_side.ia, &parameters.comm, given, listener.evd, &common));
  DAT_CSP_PARAM point{};
  ok(dat_csp_query(common, DAT_CSP_FIELD_ALL, &point));
  EXPECT_EQ(std::memcmp(point.address_ptr, &address.host, sizeof address.host), 0);

  ok(dat_ep_modify(client.handle, DAT_EP_FIELD_COMM, &parameters));
  ok(dat_ep_common_connect(client.handle, given, DAT_TIMEOUT_INFINITE, 0, nullptr));
  expect_connection_to(address);
}

TEST_F(AddressForms, OtherIpv6AndGroupAddressesAreRefused) {
  sockaddr_in6 address = in_ipv6_form(listener.address);
  address.sin6_addr.s6_addr32[3] = htonl(INADDR_ALLHOSTS_GROUP);
  refused(connect_to(exactly(address)), DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  address.sin6_addr = in6addr_loopback;
  refused(connect_to(exactly(address)), DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  EXPECT_EQ(client.state(), DAT_EP_STATE_UNCONNECTED);
}

}  // namespace
}  // namespace dapple::test
