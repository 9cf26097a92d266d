// At and beyond the limits of the device.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <set>

#include "test/support/peer.h"
#include "test/verbs/environment.h"
#include "test/verbs/loop.h"

namespace dapple::test {
namespace {

EndpointOptions with_depth(DAT_COUNT depth) {
  EndpointOptions options;
  options.attributes.max_recv_dtos = options.attributes.max_request_dtos = depth;
  return options;
}

DAPPLE_ROLE(limited_user) {
  const rlimit limit{65536, 65536};
  require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && setuid(65534) == 0, "the process gives up its privilege");
  const std::string log = log_of([] {
    Side side{scm};
    DAT_REGION_DESCRIPTION region{};
    region.for_va = side.memory(1'000'000);
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    refused(dat_lmr_create(side.ia, DAT_MEM_TYPE_VIRTUAL, region, 1'000'000, side.pz, DAT_MEM_PRIV_ALL_FLAG,
                           DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr, nullptr),
            DAT_INSUFFICIENT_RESOURCES);
  });
  EXPECT_TRUE(mentions(log, "cannot register 1000000 bytes"));
  EXPECT_TRUE(mentions(log, "the locked-memory limit is 65536 bytes"));
}

TEST(Limits, FailedRegistrationLogsTheSizeAndTheLimit) {
  // As udev would, had the guest any.
  ASSERT_EQ(std::system("chmod 666 /dev/infiniband/uverbs*"), 0);  // NOLINT(bugprone-command-processor)
  Peer{"limited_user"}.expect_success();
}

TEST(Limits, ZeroBasedMemoryMustStartAPage) {
  Side side{cma};
  DAT_REGION_DESCRIPTION region{};
  region.for_va = side.memory(200) + 100;
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  refused(dat_lmr_create(side.ia, DAT_MEM_TYPE_VIRTUAL, region, 100, side.pz, DAT_MEM_PRIV_ALL_FLAG,
                         DAT_VA_TYPE_ZB, &lmr, nullptr, nullptr, nullptr, nullptr),
          DAT_MODEL_NOT_SUPPORTED);
}

// The device takes 4096 requests and 32767 receives at a time.
TEST(Limits, QueuesMayBeDeeperThanTheDevices) {
  constexpr uint64_t count = 33'000;
  Loop loop{scm, with_depth(count)};
  const Buffer numbers = loop.side.buffer(8 * count);
  const Buffer landing = loop.side.buffer(8 * count);
  for (uint64_t index = 0; index < count; ++index) numbers.slot(index, 8).set_word(index + 1);
  const auto send = [&](uint64_t index) {
    ok(loop.client.send(numbers.slot(index, 8), index, DAT_COMPLETION_SUPPRESS_FLAG));
  };
  // With no receive posted, these back up.
  for (uint64_t index = 0; index < 5000; ++index) send(index);
  for (uint64_t index = 0; index < count; ++index) ok(loop.server.receive(landing.slot(index, 8), index));
  for (uint64_t index = 5000; index < count; ++index) send(index);

  // From here on no call helps them along.
  for (uint64_t index = 0; index < count; ++index)
    eventually([&] { return landing.word(8 * index) == index + 1; });
  for (uint64_t index = 0; index < count; ++index) loop.server.expect_receive(index, 8);
  expect_empty(loop.client.requests);
}

TEST(Limits, UnsignalledSuccessesAreNotFlushedByADisconnect) {
  const Loop loop{cma};
  ok(loop.server.receive(Buffer{}, 1));
  ok(loop.client.send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG));
  loop.server.expect_receive(1, 0);
  // The device acknowledges in order, so its answer to this send follows that of the first.
  ok(loop.client.receive(Buffer{}, 2));
  ok(loop.server.send(Buffer{}, 2));
  loop.server.expect_request(2);
  ok(loop.client.send(Buffer{}, 3, DAT_COMPLETION_SUPPRESS_FLAG));
  ok(loop.client.disconnect());
  loop.client.expect_request(3, DAT_DTO_ERR_FLUSHED);
  expect_empty(loop.client.requests);
}

class Managers : public testing::TestWithParam<const char*> {};

TEST_P(Managers, AThousandConnectionsOpenAtOnce) {
  constexpr DAT_COUNT count = 1000;
  std::array<Side, 2> sides{Side{GetParam()}, Side{GetParam()}};
  std::array<std::vector<Endpoint>, 2> endpoints;
  for (size_t index = 0; index < sides.size(); ++index) {
    EndpointOptions options = with_depth(2);
    options.receives = sides[index].evd(transfer_streams);
    options.requests = sides[index].evd(transfer_streams);
    options.connection = sides[index].evd(DAT_EVD_CONNECTION_FLAG, 2 * count);
    for (DAT_COUNT made = 0; made < count; ++made) endpoints[index].push_back(sides[index].endpoint(options));
  }
  const Listener listener = sides[1].listen(DAT_PSP_CONSUMER_FLAG, sides[1].evd(DAT_EVD_CR_FLAG, count));
  for (const Endpoint& client : endpoints[0]) ok(client.connect(listener.address));
  for (const Endpoint& server : endpoints[1]) ok(server.accept(listener.next_request()));

  for (const std::vector<Endpoint>& all : endpoints) {
    std::set<DAT_EP_HANDLE> established;
    for (DAT_COUNT left = count; left != 0; --left) {
      const DAT_EVENT event = expect_event(all.front().connection, DAT_CONNECTION_EVENT_ESTABLISHED);
      established.insert(event.event_data.connect_event_data.ep_handle);
    }
    EXPECT_EQ(established.size(), all.size());
  }
  for (const Endpoint& server : endpoints[1]) ok(server.receive(Buffer{}, 1));
  for (const Endpoint& client : endpoints[0]) ok(client.send(Buffer{}, 1));
  for (DAT_COUNT left = count; left != 0; --left) expect_completion(endpoints[1].front().receives, 1);
}

INSTANTIATE_TEST_SUITE_P(Both, Managers, testing::Values(cma, scm),
                         [](const auto& test) { return std::string{test.param}.substr(4); });

}  // namespace
}  // namespace dapple::test
