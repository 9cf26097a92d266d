// The InfiniBand extensions behind dat_extension_op.
#include <gtest/gtest.h>

#include <array>
#include <deque>

#include "test/support/peer.h"

namespace dapple::test {
namespace {

class Extensions : public testing::Test, public Pair {
 protected:
  static void expect_kind(const DAT_EVENT& event, DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation,
                          size_t length) {
    EXPECT_EQ(event_name(event.event_number), "IB_DTO_EVENT");
    EXPECT_EQ(extension_data(event).type, type);
    EXPECT_EQ(extension_data(event).status, DAT_OP_SUCCESS);
    const DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
    EXPECT_EQ(static_cast<int>(data.operation), static_cast<int>(operation));
    EXPECT_EQ(data.transfered_length, length);
  }

  Buffer old = client_side.buffer(64).slice(8, 8);
  Buffer words = server_side.buffer(24);
  Buffer counter = words.slice(8, 8);
};

TEST_F(Extensions, AreAdvertised) {
  EXPECT_EQ(client_side.limits.extension_supported, DAT_EXTENSION_IB);
  EXPECT_EQ(client_side.limits.extension_version, DAT_IB_EXTENSION_VERSION);
  for (const char* name : {"DAT_EXTENSION_INTERFACE", "DAT_IB_RDMA_READ", DAT_IB_ATTR_FETCH_AND_ADD,
                           DAT_IB_ATTR_CMP_AND_SWAP, DAT_IB_ATTR_IMMED_DATA}) {
    EXPECT_EQ(client_side.named_attribute(name).value_or("nothing"), "TRUE") << name;
  }
  EXPECT_TRUE(client_side.named_attribute(DAT_IB_ATTR_COUNTERS));
  EXPECT_GE(std::stoi(client_side.named_attribute("DAT_IB_TRANSPORT_MTU").value_or("0")), 256);
  refused(dat_extension_op(client.handle, 999), DAT_NOT_IMPLEMENTED);
}

TEST_F(Extensions, DatagramEndpointsExistExactlyWhereAdvertised) {
  DAT_EP_ATTR attributes = usual_attributes();
  attributes.service_type = as<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
  DAT_EP_HANDLE made = DAT_HANDLE_NULL;
  refused(dat_ep_create(client_side.ia, client_side.pz, client.receives, client.requests, client.connection,
                        &attributes, &made),
          client_side.named_attribute(DAT_IB_ATTR_UD) == "TRUE" ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
}

TEST_F(Extensions, FetchAndAddReturnsTheOldValue) {
  counter.set_word(0x0102030405060708);
  ok(client.fetch_add(old, counter.remote(), 0x100000001, 1));
  expect_kind(client.expect_request(1), DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD, 8);
  EXPECT_EQ(old.word(), 0x0102030405060708U);
  ok(client.fetch_add(old, counter.remote(), ~uint64_t{0}, 2));
  client.expect_request(2);
  EXPECT_EQ(old.word(), 0x0102030505060709U);
  EXPECT_EQ(counter.word(), 0x0102030505060708U);
  EXPECT_TRUE(words.first(8).is_clear() && words.from(16).is_clear());
  expect_empty(server.receives);
}

TEST_F(Extensions, CompareAndSwapSwapsOnlyOnAMatch) {
  counter.set_word(5);
  ok(client.compare_swap(old, counter.remote(), 4, 9, 1));
  expect_kind(client.expect_request(1), DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP, 8);
  EXPECT_EQ(old.word(), 5U);
  EXPECT_EQ(counter.word(), 5U);
  ok(client.compare_swap(old, counter.remote(), 5, uint64_t{9} << 40U, 2));
  client.expect_request(2);
  EXPECT_EQ(old.word(), 5U);
  EXPECT_EQ(counter.word(), uint64_t{9} << 40U);
}

TEST_F(Extensions, AtomicSeesAnEarlierWrite) {
  const Buffer value = client_side.buffer(8);
  value.set_word(70);
  ok(client.write(value, counter.remote(), 1, DAT_COMPLETION_SUPPRESS_FLAG));
  ok(client.fetch_add(old, counter.remote(), 7, 2));
  client.expect_request(2);
  EXPECT_EQ(old.word(), 70U);
  EXPECT_EQ(counter.word(), 77U);
}

TEST_F(Extensions, MalformedAtomicChangesNothing) {
  const auto expect_failure = [&](const Buffer& local, const DAT_RMR_TRIPLET& remote) {
    const DAT_RETURN code = client.fetch_add(local, remote, 1, 1);
    if (code == DAT_SUCCESS) {
      EXPECT_NE(status_of(next_event(client.requests)), DAT_DTO_SUCCESS);
      client.expect(DAT_CONNECTION_EVENT_BROKEN);
      reconnect();
    } else {
      EXPECT_TRUE(has_type(code, DAT_INVALID_PARAMETER) || has_type(code, DAT_LENGTH_ERROR))
          << code_name(code);
    }
    EXPECT_TRUE(words.is_clear());
  };
  expect_failure(old, words.slice(4, 8).remote());
  expect_failure(old.first(4), counter.remote());
}

TEST_F(Extensions, WriteWithImmediateConsumesAReceiveButNotItsBuffer) {
  constexpr size_t most = 100'000;
  const Buffer untouched = server_side.buffer(16);
  const Buffer target = server_side.buffer(most);
  const Buffer source = client_side.buffer(most);
  for (const size_t size : {size_t{0}, size_t{8}, size_t{1000}, most}) {
    SCOPED_TRACE(size);
    const auto value = static_cast<uint32_t>(0x11223344 + size);
    source.first(size).fill(size);
    ok(client.write_immediate(size == 0 ? Buffer{} : source.first(size), target.remote(), value, 1));
    expect_quiet(client.requests);  // Like a send, it waits for the receive.
    ok(server.receive(untouched, 2));
    const DAT_EVENT arrived = server.expect_receive(2, size);
    EXPECT_TRUE(target.first(size).holds(size));
    expect_kind(arrived, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED, size);
    EXPECT_EQ(extension_data(arrived).val.immed.data, value);
    expect_kind(client.expect_request(1), DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED, size);
  }
  EXPECT_TRUE(untouched.is_clear());
  expect_healthy();
}

TEST_F(Extensions, ImmediatesAndSendsShareOneOrder) {
  const Buffer source = client_side.filled(100, 1);
  const Buffer sink = server_side.buffer(100);
  for (uint32_t id = 0; id < 20; ++id) {
    ok(server.receive(sink, id));
    ok(id % 3 == 0 ? client.write_immediate(source.first(id), sink.remote(), id, id)
                   : client.send(source.first(id), id));
  }
  for (uint32_t id = 0; id < 20; ++id) {
    EXPECT_EQ(server.expect_receive(id, id).event_number == DAT_DTO_COMPLETION_EVENT, id % 3 != 0);
    client.expect_request(id);
  }
}

TEST_F(Extensions, WriteWithImmediateChecksItsKey) {
  DAT_RMR_TRIPLET wrong = counter.remote();
  wrong.rmr_context ^= 0x5A5A00U;
  ok(server.receive(Buffer{}, 2));
  ok(client.write_immediate(old, wrong, 1, 1));
  client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS);
  server.expect_end();
  EXPECT_NE(status_of(next_event(server.receives)), DAT_DTO_SUCCESS);
}

TEST_F(Extensions, CountersCountAndReset) {
  const auto read = [](DAT_HANDLE object, int id, bool reset = false) {
    std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> values{};
    ok(dat_ib_query_counters(object, id, values.data(), reset));
    return values;
  };
  const Buffer buffer = client_side.buffer(100);
  expect_delivery(client_side, client, server_side, server);
  ok(client.write(buffer.first(10), words.remote(), 1));
  ok(client.read(buffer.first(20), words.remote(), 2));
  ok(client.fetch_add(old, counter.remote(), 1, 3));
  for (uint64_t id = 1; id <= 3; ++id) client.expect_request(id);

  const auto sent = read(client.handle, DCNT_EP_ALL_COUNTERS);
  EXPECT_EQ(sent[DCNT_EP_CONNECT], 1U);
  EXPECT_EQ(sent[DCNT_EP_POST_SEND], 1U);
  EXPECT_EQ(sent[DCNT_EP_POST_SEND_DATA], 200U);
  EXPECT_EQ(sent[DCNT_EP_POST_WRITE_DATA], 10U);
  EXPECT_EQ(sent[DCNT_EP_POST_READ_DATA], 20U);
  EXPECT_EQ(sent[DCNT_EP_POST_FETCH_ADD], 1U);
  const auto received = read(server.handle, DCNT_EP_RECV_DATA, true);
  EXPECT_EQ(received[DCNT_EP_RECV_DATA], 200U);
  EXPECT_EQ(received[DCNT_EP_RECV], 0U);  // Only the counter asked for is written.
  EXPECT_EQ(read(server.handle, DCNT_EP_ALL_COUNTERS)[DCNT_EP_RECV_DATA], 0U);
  EXPECT_EQ(read(server.handle, DCNT_EP_ALL_COUNTERS)[DCNT_EP_RECV], 1U);

  EXPECT_EQ(read(client.requests, DCNT_EVD_WAIT)[DCNT_EVD_WAIT], 4U);
  EXPECT_EQ(read(server_side.ia, DCNT_IA_ALL_COUNTERS)[DCNT_IA_EP_CREATE], 1U);
  EXPECT_EQ(read(server_side.ia, DCNT_IA_ALL_COUNTERS)[DCNT_IA_SP_CR_ACCEPTED], 1U);

  DAT_UINT64 value = 0;
  for (const int id : {-1, DCNT_EP_ALL_COUNTERS + 1}) {
    refused(dat_ib_query_counters(client.handle, id, &value, 0), DAT_INVALID_PARAMETER);
  }
}

TEST_F(Extensions, ACounterIsPrintedIfItIsNamedOrNotZero) {
  DAT_EVD_HANDLE unused = client_side.evd(DAT_EVD_SOFTWARE_FLAG);
  const auto printed = [](DAT_HANDLE object, int id) {
    testing::internal::CaptureStdout();
    const DAT_RETURN code = dat_ib_print_counters(object, id, 0);
    std::string text = testing::internal::GetCapturedStdout();
    ok(code);
    return text;
  };
  EXPECT_EQ(printed(unused, DCNT_EVD_ALL_COUNTERS), "");
  EXPECT_TRUE(printed(unused, DCNT_EVD_WAIT).ends_with(": counter 0 = 0\n"));
  const std::string one_connect = ": counter " + std::to_string(DCNT_EP_CONNECT) + " = 1\n";
  EXPECT_NE(printed(client.handle, DCNT_EP_ALL_COUNTERS).find(one_connect), std::string::npos);
}

TEST(OpenQuery, ReportsWhatAnOpenAdapterDoes) {
  const Side side;
  DAT_HANDLE handle = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
  ok(dat_ib_open_query(adapter_name(), &handle, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL,
                       &provider));
  EXPECT_STREQ(limits.adapter_name, side.limits.adapter_name);
  EXPECT_EQ(limits.max_dto_per_ep, side.limits.max_dto_per_ep);
  EXPECT_STREQ(provider.provider_name, side.provider.provider_name);
  ASSERT_EQ(provider.num_provider_specific_attr, side.provider.num_provider_specific_attr);
  EXPECT_STREQ(provider.provider_specific_attr[0].name, side.provider.provider_specific_attr[0].name);
  ok(dat_ib_close_query(handle));
  refused(dat_ib_close_query(handle), DAT_INVALID_HANDLE);
  refused(dat_ib_open_query("no-such-adapter", &handle, DAT_IA_FIELD_ALL, &limits, 0, nullptr),
          DAT_PROVIDER_NOT_FOUND);
}

// Old values are reported in parts, so that no deadline covers the whole run.
constexpr size_t reports = 20;
size_t per_report() { return static_cast<size_t>(rounds(100, 5000)); }
size_t additions() { return reports * per_report(); }

// Adds 1 again and again, and reports every old value that it saw.
DAPPLE_ROLE(adder) {
  constexpr size_t window = 16;
  Side side;
  const Buffer olds = side.buffer(additions() * 8);
  const Endpoint endpoint = connect_to(parent, side);
  const auto counter = parent.get<DAT_RMR_TRIPLET>();
  std::vector<uint64_t> values;
  for (size_t id = 0; id < additions() + window; ++id) {
    if (id >= window) {
      endpoint.expect_request(id - window);
      values.push_back(olds.word((id - window) * 8));
    }
    if (id < additions()) ok(endpoint.fetch_add(olds.slot(id, 8), counter, 1, id));
    if (values.size() != per_report()) continue;
    parent.put_bytes(values.data(), values.size() * 8);
    values.clear();
  }
}

TEST(Atomics, FourProcessesCountTogether) {
  std::deque<Peer> adders;
  for (int count = 0; count < 4; ++count) adders.emplace_back("adder");
  Side side;
  const Buffer counter = side.buffer(8);
  for (const Peer& adder : adders) accept_from(adder, side);
  for (const Peer& adder : adders) adder.put(counter.remote());

  std::vector<uint64_t> seen(4 * additions());
  for (size_t part = 0; part < 4 * reports; ++part) {
    adders[part % 4].get_bytes(&seen[part * per_report()], per_report() * 8);
  }
  for (Peer& adder : adders) adder.expect_success();
  EXPECT_EQ(counter.word(), seen.size());
  std::vector<bool> taken(seen.size());
  for (const uint64_t value : seen) {
    ASSERT_TRUE(value < taken.size() && !taken[value]) << value << " was seen twice, or is out of range";
    taken[value] = true;
  }
}

}  // namespace
}  // namespace dapple::test
