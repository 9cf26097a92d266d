// The endpoint state table, cell by cell, and endpoint attributes.
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "test/support/peer.h"

namespace dapple::test {
namespace {

enum class Outcome {
  refused,     // DAT_INVALID_STATE, and nothing changes.
  nothing,     // Success, and nothing changes.
  proceeds,    // The call does what it is for.
  flushed,     // A post succeeds and is flushed at once.
  own_request  // Only the request that brought the endpoint to this state can be accepted.
};

struct Row {
  const char* name;
  DAT_EP_STATE state;
  DAT_RETURN_SUBTYPE subtype;
  Outcome connect, accept, abrupt, graceful, reset, free, request;
  // Which fields dat_ep_modify may change.
  bool zone, attributes, specifics;
};

constexpr Outcome no = Outcome::refused;
constexpr Outcome nop = Outcome::nothing;
constexpr Outcome yes = Outcome::proceeds;
constexpr Outcome own = Outcome::own_request;
constexpr Outcome flushed = Outcome::flushed;

// A receive is queued in every state but the last, which flushes it. Every cell checks that.
// clang-format off
constexpr std::array<Row, 9> rows{{
  // connect accept abrupt graceful reset free request    zone attributes specifics
  {"Unconnected", DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED,
     yes,    yes,   no,    no,      nop,  yes, no,        true,  true,  true},
  {"Reserved", DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED,
     no,     no,    no,    no,      no,   no,  no,        false, true,  false},
  {"Passive", DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_PASSCONNPENDING,
     no,     own,   no,    no,      no,   no,  no,        false, true,  false},
  {"Tentative", DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_TENTCONNPENDING,
     no,     own,   no,    no,      no,   no,  no,        true,  true,  false},
  {"Active", DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_ACTCONNPENDING,
     no,     no,    yes,   yes,     no,   yes, no,        false, false, false},
  {"Completing", DAT_EP_STATE_COMPLETION_PENDING, DAT_INVALID_STATE_EP_COMPLPENDING,
     no,     no,    yes,   yes,     no,   yes, no,        false, false, false},
  {"Connected", DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED,
     no,     no,    yes,   yes,     no,   yes, yes,       false, false, false},
  {"Disconnecting", DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING,
     no,     no,    yes,   nop,     no,   yes, no,        false, false, false},
  {"Disconnected", DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED,
     no,     no,    nop,   nop,     yes,  yes, flushed,   false, false, false},
}};
// clang-format on

void PrintTo(const Row& row, std::ostream* out) { *out << row.name; }

// An accepted endpoint stays in COMPLETION_PENDING only while the active side cannot answer.
constexpr int stalled_requests = 3;

DAPPLE_ROLE(asks_and_is_stopped) {
  const Side side;
  const auto address = parent.get<Address>();
  for (int count = 0; count < stalled_requests; ++count) ok(side.endpoint().connect(address));
  parent.await_close();
}

constexpr uint64_t early_receive = 1;
constexpr uint64_t waiting_send = 2;

// The subject is an endpoint of the server's side in the row's state, with one receive posted.
class StateTable : public testing::TestWithParam<Row>, public Pair {
 protected:
  void SetUp() override { renew(); }

  void renew() {
    subject = server_side.endpoint();
    peer = client_side.endpoint();
    enter(GetParam().state);
    require(subject.state() == GetParam().state, "the endpoint reaches the state");
    ok(subject.receive(sink, early_receive));
    if (GetParam().state == DAT_EP_STATE_DISCONNECTED) subject.expect_failed_receive(early_receive);
  }

  void enter(DAT_EP_STATE state) {
    switch (state) {
      case DAT_EP_STATE_RESERVED: server_side.reserve(subject.handle); break;
      case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING:
        own_request = request_at(server_side.reserve(subject.handle));
        break;
      case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: adopt_provider_endpoint(); break;
      case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: ok(subject.connect(client_side.listen().address)); break;
      case DAT_EP_STATE_COMPLETION_PENDING: ok(subject.accept(stalled_request())); break;
      case DAT_EP_STATE_CONNECTED: connect(peer, server_side, subject); break;
      case DAT_EP_STATE_DISCONNECT_PENDING:
        connect(peer, server_side, subject);
        ok(subject.send(Buffer{}, waiting_send));
        ok(subject.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
        break;
      case DAT_EP_STATE_DISCONNECTED:
        connect(peer, server_side, subject);
        ok(subject.disconnect());
        subject.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        break;
      default: break;
    }
  }

  DAT_CR_HANDLE request_at(const Listener& listener) const {
    ok(peer.connect(listener.address));
    return listener.next_request();
  }

  void adopt_provider_endpoint() {
    own_request = request_at(server_side.listen(DAT_PSP_PROVIDER_FLAG));
    DAT_CR_PARAM request{};
    ok(dat_cr_query(own_request, DAT_CR_FIELD_ALL, &request));
    const DAT_EP_PARAM model = subject.query();
    subject.handle = request.local_ep_handle;
    refused(subject.receive(sink, early_receive), DAT_INVALID_STATE);  // It has no zone yet.
    ok(dat_ep_modify(subject.handle,
                     DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                         DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                     &model));
  }

  DAT_CR_HANDLE stalled_request() {
    if (stalled.empty()) {
      stopped = std::make_unique<Peer>("asks_and_is_stopped");
      const Listener listener = server_side.listen();
      stopped->put(listener.address);
      for (int count = 0; count < stalled_requests; ++count) stalled.push_back(listener.next_request());
      stopped->stop();
    }
    DAT_CR_HANDLE request = stalled.back();
    stalled.pop_back();
    return request;
  }

  void expect_unchanged(Where where = {}) const {
    require(subject.state() == GetParam().state, "the state is unchanged", where);
    for (DAT_EVD_HANDLE evd : {subject.connection, subject.receives, subject.requests})
      expect_empty(evd, where);
  }

  // Checks the outcomes that change nothing, and returns whether it was one of them.
  bool changed_nothing(Outcome outcome, DAT_RETURN code, Where where = {}) const {
    if (outcome == Outcome::refused) {
      refused(code, DAT_INVALID_STATE, GetParam().subtype, where);
    } else {
      ok(code, where);
    }
    if (outcome != Outcome::refused && outcome != Outcome::nothing) return false;
    expect_unchanged(where);
    return true;
  }

  // The subject connects to `other`, and its early receive takes the first message.
  void expect_connection_to(const Endpoint& other, Where where = {}) {
    subject.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    other.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    ok(other.send(client_side.filled(100, 1), 0), where);
    subject.expect_receive(early_receive, 100, where);
    renew();
  }

  void check_connect() {
    const Listener listener = client_side.listen();
    const Endpoint original = server_side.endpoint();
    connect(original, listener, client_side.endpoint());
    const std::array<std::function<DAT_RETURN()>, 2> calls{
        [&] { return subject.connect(listener.address); },
        [&] {
          return dat_ep_dup_connect(subject.handle, original.handle, DAT_TIMEOUT_INFINITE, 0, nullptr,
                                    DAT_QOS_BEST_EFFORT);
        }};
    for (const auto& call : calls) {
      if (changed_nothing(GetParam().connect, call())) continue;
      EXPECT_EQ(subject.state(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
      ok(peer.accept(listener.next_request()));
      expect_connection_to(peer);
    }
  }

  void check_accept() {
    const Listener listener = server_side.listen();
    const Endpoint stranger = client_side.endpoint();
    ok(stranger.connect(listener.address));
    DAT_CR_HANDLE request = listener.next_request();
    const DAT_RETURN code = subject.accept(request);
    if (GetParam().accept == Outcome::proceeds) {
      ok(code);
      return expect_connection_to(stranger);
    }
    refused(code, DAT_INVALID_STATE);
    expect_unchanged();
    ok(dat_cr_reject(request, 0, nullptr));
    if (GetParam().accept == Outcome::own_request) {
      ok(dat_cr_accept(own_request, DAT_HANDLE_NULL, 0, nullptr));
      expect_connection_to(peer);
    }
  }

  void check_requests() {
    const DAT_RMR_TRIPLET remote = client_side.buffer(100).remote();
    const DAT_LMR_TRIPLET window = sink.local();
    DAT_RMR_HANDLE rmr = server_side.rmr();
    DAT_RMR_CONTEXT context = 0;
    const std::array<std::function<DAT_RETURN()>, 5> posts{
        [&] { return subject.send(Buffer{}, 10); }, [&] { return subject.write(sink, remote, 10); },
        [&] { return subject.read(sink, remote, 10); },
        [&] { return subject.fetch_add(sink.first(8), remote, 1, 10); },
        [&] {
          return dat_rmr_bind(rmr, sink.lmr, &window, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                              subject.handle, cookie(10), DAT_COMPLETION_DEFAULT_FLAG, &context);
        }};
    if (GetParam().request == Outcome::proceeds) ok(peer.receive(Buffer{}, 0));
    for (const auto& post : posts) {
      if (changed_nothing(GetParam().request, post())) continue;
      subject.expect_request(10,
                             GetParam().request == Outcome::flushed ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS);
      expect_unchanged();
    }
  }

  void check_disconnect(DAT_CLOSE_FLAGS how, Outcome outcome) {
    if (changed_nothing(outcome, subject.disconnect(how))) return;
    subject.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    EXPECT_EQ(subject.state(), DAT_EP_STATE_DISCONNECTED);
    subject.expect_failed_receive(early_receive);
    if (GetParam().state == DAT_EP_STATE_DISCONNECT_PENDING)
      subject.expect_request(waiting_send, DAT_DTO_ERR_FLUSHED);
    expect_empty(subject.connection);
    renew();
  }

  void check_reset() {
    if (changed_nothing(GetParam().reset, dat_ep_reset(subject.handle))) return;
    EXPECT_EQ(subject.state(), DAT_EP_STATE_UNCONNECTED);
    peer = client_side.endpoint();
    ok(subject.receive(sink, early_receive));
    ok(subject.accept(request_at(server_side.listen())));
    expect_connection_to(peer);
  }

  void check_modify() {
    const DAT_EP_PARAM parameters = subject.query();
    const auto check = [&](DAT_EP_PARAM_MASK mask, bool allowed) {
      SCOPED_TRACE(mask);
      changed_nothing(allowed ? Outcome::nothing : Outcome::refused,
                      dat_ep_modify(subject.handle, mask, &parameters));
    };
    check(DAT_EP_FIELD_PZ_HANDLE, GetParam().zone);
    for (const DAT_EP_PARAM_MASK mask :
         {DAT_EP_FIELD_COMM, DAT_EP_FIELD_RECV_EVD_HANDLE, DAT_EP_FIELD_REQUEST_EVD_HANDLE,
          DAT_EP_FIELD_CONNECT_EVD_HANDLE, DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE,
          DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, DAT_EP_FIELD_EP_ATTR_QOS,
          DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
          DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV,
          DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN,
          DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV,
          DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV}) {
      check(mask, GetParam().attributes);
    }
    check(DAT_EP_FIELD_EP_ATTR_NUM_PROVIDER_ATTR | DAT_EP_FIELD_EP_ATTR_PROVIDER_SPECIFIC_ATTR,
          GetParam().specifics);
    check(DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR,
          GetParam().specifics);
    for (const DAT_EP_PARAM_MASK never :
         {DAT_EP_FIELD_IA_HANDLE, DAT_EP_FIELD_EP_STATE, DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR,
          DAT_EP_FIELD_LOCAL_PORT_QUAL, DAT_EP_FIELD_REMOTE_IA_ADDRESS_PTR, DAT_EP_FIELD_REMOTE_PORT_QUAL,
          DAT_EP_FIELD_SRQ_HANDLE}) {
      refused(dat_ep_modify(subject.handle, never, &parameters), DAT_INVALID_PARAMETER);
    }
    ok(dat_ep_set_watermark(subject.handle, DAT_WATERMARK_INFINITE, DAT_WATERMARK_INFINITE));
  }

  void check_free() {
    if (changed_nothing(GetParam().free, dat_ep_free(subject.handle))) return;
    refused(dat_ep_free(subject.handle), DAT_INVALID_HANDLE);
    if (GetParam().state == DAT_EP_STATE_CONNECTED || GetParam().state == DAT_EP_STATE_DISCONNECT_PENDING) {
      peer.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    expect_quiet(subject.connection);
    for (DAT_EVD_HANDLE evd : {subject.connection, subject.receives, subject.requests}) ok(dat_evd_free(evd));
  }

  Buffer sink = server_side.buffer(100);
  Endpoint subject;
  Endpoint peer;
  DAT_CR_HANDLE own_request = DAT_HANDLE_NULL;
  std::unique_ptr<Peer> stopped;
  std::vector<DAT_CR_HANDLE> stalled;
};

// The cells that change nothing come first, so that the later ones prove it.
TEST_P(StateTable, EveryCall) {
  check_modify();
  check_requests();
  check_reset();
  check_disconnect(DAT_CLOSE_GRACEFUL_FLAG, GetParam().graceful);
  check_disconnect(DAT_CLOSE_ABRUPT_FLAG, GetParam().abrupt);
  check_connect();
  check_accept();
  check_free();
}

INSTANTIATE_TEST_SUITE_P(Endpoint, StateTable, testing::ValuesIn(rows), testing::PrintToStringParamName());

class EndpointAttributes : public testing::Test, public TwoSides {
 protected:
  DAT_RETURN create(const DAT_EP_ATTR* attributes) {
    return dat_ep_create(client_side.ia, client_side.pz, client.receives, client.requests, client.connection,
                         attributes, &client.handle);
  }

  Endpoint client = client_side.endpoint();
  Endpoint server = server_side.endpoint();
};

TEST_F(EndpointAttributes, QueryReportsWhatWasGiven) {
  EndpointOptions options;
  options.attributes.max_message_size = 1234;
  options.attributes.max_rdma_size = 5678;
  options.attributes.max_rdma_read_in = 2;
  options.attributes.max_rdma_read_out = 3;
  options.attributes.max_recv_dtos = 21;
  options.attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
  const Endpoint endpoint = client_side.endpoint(options);
  const DAT_EP_PARAM found = endpoint.query();
  EXPECT_EQ(found.ia_handle, client_side.ia);
  EXPECT_EQ(found.ep_state, DAT_EP_STATE_UNCONNECTED);
  EXPECT_EQ(found.pz_handle, client_side.pz);
  EXPECT_EQ(found.recv_evd_handle, endpoint.receives);
  EXPECT_EQ(found.request_evd_handle, endpoint.requests);
  EXPECT_EQ(found.connect_evd_handle, endpoint.connection);
  EXPECT_EQ(found.srq_handle, DAT_HANDLE_NULL);
  EXPECT_EQ(found.local_ia_address_ptr->sa_family, AF_INET);
  EXPECT_EQ(found.ep_attr.max_message_size, 1234U);
  EXPECT_EQ(found.ep_attr.max_rdma_size, 5678U);
  EXPECT_EQ(found.ep_attr.max_rdma_read_in, 2);
  EXPECT_EQ(found.ep_attr.max_rdma_read_out, 3);
  EXPECT_EQ(found.ep_attr.request_completion_flags, DAT_COMPLETION_UNSIGNALLED_FLAG);
  EXPECT_GE(found.ep_attr.max_recv_dtos, 21);
  EXPECT_GE(found.ep_attr.max_request_dtos, 64);
  EXPECT_GE(found.ep_attr.max_request_iov, 4);
}

TEST_F(EndpointAttributes, DefaultsAreStocksOrLargerAndValidInput) {
  ok(create(nullptr));
  const DAT_EP_ATTR defaults = client.query().ep_attr;
  EXPECT_GE(defaults.max_recv_dtos, 16);
  EXPECT_GE(defaults.max_request_dtos, 16);
  EXPECT_GE(defaults.max_recv_iov, 4);
  EXPECT_GE(defaults.max_request_iov, 4);
  EXPECT_GE(defaults.max_rdma_read_in, 4);
  EXPECT_GE(defaults.max_rdma_read_out, 4);
  EXPECT_GE(defaults.max_message_size, std::min(client_side.limits.max_message_size, 1U << 31U));
  ok(create(&defaults));
  connect(client, server_side, server);
  expect_delivery(client_side, client, server_side, server);
}

TEST_F(EndpointAttributes, NonsenseIsRefused) {
  for (DAT_COUNT DAT_EP_ATTR::*field :
       {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos, &DAT_EP_ATTR::max_recv_iov,
        &DAT_EP_ATTR::max_request_iov, &DAT_EP_ATTR::max_rdma_read_in, &DAT_EP_ATTR::max_rdma_read_out}) {
    DAT_EP_ATTR attributes = usual_attributes();
    attributes.*field = -1;
    refused(create(&attributes), DAT_INVALID_PARAMETER);
    // A huge value is refused or capped.
    attributes.*field = INT32_MAX;
    const DAT_RETURN code = create(&attributes);
    if (code == DAT_SUCCESS) {
      EXPECT_LE(client.query().ep_attr.*field, client_side.limits.max_dto_per_ep);
    } else {
      refused(code, DAT_INVALID_PARAMETER);
    }
  }
  DAT_EP_ATTR attributes = usual_attributes();
  attributes.service_type = as<DAT_SERVICE_TYPE>(7);
  const DAT_RETURN code = create(&attributes);
  EXPECT_TRUE(has_type(code, DAT_INVALID_PARAMETER) || has_type(code, DAT_MODEL_NOT_SUPPORTED))
      << code_name(code);
}

TEST_F(EndpointAttributes, EachEvdMustCarryItsStream) {
  const auto create_with = [&](DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connection) {
    DAT_EP_HANDLE made = DAT_HANDLE_NULL;
    return dat_ep_create(client_side.ia, client_side.pz, receives, requests, connection, nullptr, &made);
  };
  DAT_EVD_HANDLE dto = client.receives;
  DAT_EVD_HANDLE connection = client.connection;
  refused(create_with(connection, dto, connection), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_RECV);
  refused(create_with(dto, connection, connection), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_REQUEST);
  refused(create_with(dto, dto, dto), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EVD_CONN);
}

TEST_F(EndpointAttributes, ModifyMovesQueuesWithTheirReceives) {
  const Buffer sink = client_side.buffer(100);
  ok(client.receive(sink, 1));
  const Endpoint old = client;
  DAT_EP_PARAM change{};
  change.recv_evd_handle = client.receives = client_side.evd(DAT_EVD_DTO_FLAG);
  change.request_evd_handle = client.requests = client_side.evd(DAT_EVD_DTO_FLAG);
  change.connect_evd_handle = client.connection = client_side.evd(DAT_EVD_CONNECTION_FLAG);
  change.ep_attr.max_recv_dtos = 200;
  change.ep_attr.max_request_dtos = -5;  // Not masked, so not read.
  ok(dat_ep_modify(client.handle,
                   DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                       DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
                   &change));
  for (DAT_EVD_HANDLE evd : {old.receives, old.requests, old.connection}) ok(dat_evd_free(evd));
  for (uint64_t id = 2; id <= 200; ++id) ok(client.receive(sink, id));

  connect(client, server_side, server);
  ok(server.send(server_side.filled(100, 1), 1));
  server.expect_request(1);
  client.expect_receive(1, 100);
  EXPECT_TRUE(sink.holds(1));
  expect_delivery(client_side, client, server_side, server);
}

TEST_F(EndpointAttributes, ModifyAppliesAllOrNothing) {
  DAT_EP_PARAM change = client.query();
  change.pz_handle = client_side.zone();
  change.ep_attr.max_message_size = 99;
  change.ep_attr.max_recv_iov = -1;
  constexpr DAT_EP_PARAM_MASK valid = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE;
  refused(dat_ep_modify(client.handle, valid | DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &change),
          DAT_INVALID_PARAMETER);
  EXPECT_EQ(client.query().pz_handle, client_side.pz);
  EXPECT_EQ(client.query().ep_attr.max_message_size, usual_attributes().max_message_size);

  ok(dat_ep_modify(client.handle, valid, &change));
  EXPECT_EQ(client.query().pz_handle, change.pz_handle);
  EXPECT_EQ(client.query().ep_attr.max_message_size, 99U);
  ok(dat_pz_free(client_side.pz));
  refused(dat_pz_free(change.pz_handle), DAT_INVALID_STATE);
  connect(client, server_side, server);
  expect_delivery(server_side, server, client_side, client);
}

TEST_F(EndpointAttributes, ReceiveOutsideANewZoneFails) {
  const Buffer sink = client_side.buffer(100);
  ok(client.receive(sink, 1));
  DAT_EP_PARAM change{};
  change.pz_handle = client_side.zone();
  ok(dat_ep_modify(client.handle, DAT_EP_FIELD_PZ_HANDLE, &change));
  connect(client, server_side, server);
  ok(server.send(server_side.filled(100, 1), 1));
  client.expect_failed_receive(1, DAT_DTO_ERR_LOCAL_PROTECTION);
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(EndpointAttributes, ReceiveFlagsAreFixedByTheFirstReceive) {
  DAT_EP_PARAM change{};
  change.ep_attr.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  ok(dat_ep_modify(client.handle, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &change));
  ok(client.receive(Buffer{}, 1));
  change.ep_attr.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG;
  refused(dat_ep_modify(client.handle, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &change),
          DAT_INVALID_STATE);
  EXPECT_EQ(client.query().ep_attr.recv_completion_flags, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
}

}  // namespace
}  // namespace dapple::test
