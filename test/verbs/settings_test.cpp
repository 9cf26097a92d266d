// What the environment chooses: the row of the adapter table, stock's variables, the GID and ordering.
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "test/verbs/environment.h"
#include "test/verbs/loop.h"

namespace dapple::test {
namespace {

struct Row {
  const char* name;
  const char* posting;
  const char* polling;
  int inline_size;  // Of the 512 bytes that are asked for.
  const char* mtu;
  bool resizes_cq;
  bool windows;
};

void PrintTo(const Row& row, std::ostream* stream) { *stream << row.name; }

class Rows : public testing::TestWithParam<Row> {};

TEST_P(Rows, DecideTheCallsAndTheFeatures) {
  const Row& row = GetParam();
  const Setting forced{"DAPPLE_HCA", row.name};
  const Setting inline_size{"DAPL_MAX_INLINE", "512"};
  const std::string log = log_of([&] {
    Side side{scm};
    EXPECT_EQ(side.named_attribute("DAPPLE_HCA"), row.name);
    EXPECT_EQ(side.named_attribute("DAT_IB_TRANSPORT_MTU"), row.mtu);
    EXPECT_EQ(side.provider.rmr_scope_supported, row.windows ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ);

    // The EVD's CQ must grow for each connection, while it holds the first one's completions.
    EndpointOptions options;
    options.receives = side.evd(transfer_streams, 4);
    const Buffer message = side.filled(500, 1);
    const Buffer landing = side.buffer(3 * message.size);
    std::set<uint64_t> awaited;
    for (uint64_t index = 0; index < 3; ++index) {
      const Endpoint client = side.endpoint();
      const Endpoint server = side.endpoint(options);
      connect(client, side, server);
      ok(server.receive(landing.slot(index, message.size), index));
      ok(client.send(message, 0));
      client.expect_request(0);
      awaited.insert(index);
    }
    while (!awaited.empty()) {
      const uint64_t index = cookie_of(next_event(*options.receives));
      ASSERT_EQ(awaited.erase(index), 1U);
      EXPECT_TRUE(landing.slot(index, message.size).holds(1));
    }
  });
  EXPECT_TRUE(
      mentions(log, " " + std::to_string(row.inline_size) + " bytes inline, posted with the " + row.posting));
  EXPECT_TRUE(mentions(log, std::string{"polled with the "} + row.polling));
  EXPECT_EQ(static_cast<bool>(mentions(log, "resized a CQ")), row.resizes_cq);
}

INSTANTIATE_TEST_SUITE_P(Hca, Rows,
                         testing::Values(Row{"tavor", "classic", "classic", 512, "1024", true, false},
                                         Row{"arbel", "classic", "classic", 512, "4096", true, false},
                                         Row{"hermon", "classic", "extended", 512, "4096", true, true},
                                         Row{"mlx5", "extended", "extended", 512, "4096", true, true},
                                         Row{"bnxt_re", "classic", "classic", 96, "4096", false, false},
                                         Row{"rdmavt", "classic", "classic", 0, "4096", true, false},
                                         Row{"rxe", "extended", "classic", 512, "4096", true, true},
                                         Row{"generic", "classic", "classic", 512, "4096", true, true}),
                         testing::PrintToStringParamName());

TEST(Settings, TheDefaultAdapterIsTheFirstActivePort) {
  Loop loop{"dapple-verbs"};
  EXPECT_EQ(loop.side.named_attribute("DAT_IB_PROVIDER_NAME"), "CMA");
  EXPECT_EQ(loop.side.named_attribute("DAT_IB_DEVICE_NAME"), "rxe0");
  EXPECT_EQ(loop.side.named_attribute("DAT_IB_PORT_NUMBER"), "1");
  EXPECT_EQ(loop.side.named_attribute("DAPPLE_HCA"), "rxe");
  loop.deliver();
}

TEST(Settings, StocksVariablesShapeThePath) {
  const std::array<Setting, 7> settings{{{"DAPL_IB_MTU", "512"},
                                         {"DAPL_IB_SL", "3"},
                                         {"DAPL_IB_PKEY", "0xffff"},
                                         {"DAPL_ACK_TIMER", "0x12"},
                                         {"DAPL_WR_MAX", "32"},
                                         {"DAPL_MAX_INLINE", "2048"},
                                         {"DAPL_SCM_NETDEV", "rdma0"}}};
  const std::string log = log_of([] { Loop{scm}.deliver(); });
  EXPECT_TRUE(mentions(log, "MTU 512, service level 3, ack timer 18"));
  EXPECT_TRUE(mentions(log, "32 requests, 32 receives, 512 bytes inline"));
}

TEST(Settings, FiniteRetriesEndASendThatFindsNoReceive) {
  const Setting retries{"DAPL_RNR_RETRY", "1"};
  for (const char* name : {cma, scm}) {
    const std::string log = log_of([&] {
      const Loop loop{name};
      ok(loop.client.send(Buffer{}, 1));
      loop.client.expect(DAT_CONNECTION_EVENT_BROKEN);  // Although nobody polls for the completion.
      loop.client.expect_request(1, DAT_DTO_ERR_RECEIVER_NOT_READY);
    });
    EXPECT_TRUE(mentions(log, "RNR retry counter exceeded (vendor syndrome"));
  }
}

TEST(Settings, WrongValuesAreNamed) {
  for (const auto& [name, value] : {std::pair{"DAPPLE_HCA", "mlx9"},
                                    {"DAPL_IB_SL", "16"},
                                    {"DAPPLE_GID_INDEX", "77"},
                                    {"DAPL_IB_PKEY", "0x8123"},
                                    {"DAPL_SCM_NETDEV", "absent0"}}) {
    const Setting wrong{name, value};
    EXPECT_TRUE(mentions(failure_of(scm), name));
  }
}

TEST(Settings, TuningThatStockRunsWithIsClampedAndLogged) {
  const std::array<Setting, 5> settings{{{"DAPL_ACK_RETRY", "10"},
                                         {"DAPL_ACK_TIMER", "20s"},
                                         {"DAPL_RNR_RETRY", "-1"},
                                         {"DAPL_MAX_INLINE", "many"},
                                         {"DAPL_IB_MTU", "1500"}}};
  const std::string log = log_of([] { Loop{scm}.deliver(); });
  for (const char* line : {"DAPL_ACK_RETRY=10 is taken as 7", "DAPL_ACK_TIMER=20s is taken as 20",
                           "DAPL_RNR_RETRY=-1 is ignored", "DAPL_MAX_INLINE=many is ignored",
                           "DAPL_IB_MTU=1500 is taken as 1024"}) {
    EXPECT_TRUE(mentions(log, line));
  }
}

TEST(Settings, TheRoutableGidIsUsedUnlessAnotherIsNamed) {
  EXPECT_EQ(Side{scm}.named_attribute("DAT_IB_GID"), "0000:0000:0000:0000:0000:ffff:c000:0201");
  const std::string chosen = log_of([] { Loop{scm}.deliver(); });
  EXPECT_TRUE(mentions(chosen, "from GID"));
  EXPECT_FALSE(mentions(chosen, "from GID 0,"));

  // A peer that has only the first GID, as stock does, is met there in either role.
  const std::string named = log_of([] {
    Side plain{scm};
    Side narrow = [] {
      const Setting index{"DAPPLE_GID_INDEX", "0"};
      return Side{scm};
    }();
    for (const auto& [active, passive] : {std::pair{&plain, &narrow}, {&narrow, &plain}}) {
      const Endpoint client = active->endpoint();
      const Endpoint server = passive->endpoint();
      connect(client, *passive, server);
      expect_delivery(*active, client, *passive, server);
    }
  });
  EXPECT_TRUE(mentions(named, "from GID 0,"));
  EXPECT_FALSE(mentions(named, "from GID 1,"));
}

TEST(Settings, OrderingIsRelaxedOnlyOnRequest) {
  const std::string strict = log_of([] { Loop{cma}.deliver(); });
  EXPECT_TRUE(mentions(strict, "with strict ordering"));
  EXPECT_FALSE(mentions(strict, "relaxed"));
  EXPECT_TRUE(mentions(log_of([] { Loop{"RO_AWARE_rxe-cma"}.deliver(); }), "with relaxed ordering"));
}

TEST(Settings, ModerationThatTheDeviceLacksIsOnlyLogged) {
  const Setting count{"DAPPLE_CQ_MODERATION_COUNT", "16"};
  const Setting period{"DAPPLE_CQ_MODERATION_USEC", "10"};
  EXPECT_TRUE(mentions(log_of([] { Loop{cma}.deliver(); }), "rxe0 does not moderate completions"));
}

}  // namespace
}  // namespace dapple::test
