// The wire formats and the table of adapters. These need no device.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "providers/verbs/cma_wire.h"
#include "providers/verbs/hca.h"
#include "providers/verbs/scm_wire.h"
#include "test/verbs/stock_message.h"

namespace dapple::verbs {
namespace {

using scm::Decoded;
using test::StockMessage;

auto outcome_of(const std::string& bytes, scm::Message& message) {
  return scm::decode(std::as_bytes(std::span{bytes}), message).outcome;
}

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

TEST(ScmWire, ReadsAndWritesStocksLayout) {
  const StockMessage sent{
      .operation = 2, .queue_number = 0x123456, .lid = 0x0708, .gid = "0123456789abcdef", .data = "hello"};
  scm::Message message;
  ASSERT_EQ(outcome_of(sent.bytes(), message), Decoded::complete);
  EXPECT_EQ(message.operation, scm::Operation::reply);
  EXPECT_EQ(message.queue_number, 0x123456U);
  EXPECT_EQ(message.lid, 0x0708);
  EXPECT_EQ(text_of(std::as_bytes(std::span{message.gid})), sent.gid);
  EXPECT_EQ(message.reads_in, sent.reads_in);
  EXPECT_EQ(message.mtu, sent.mtu);
  EXPECT_FALSE(message.datagram);
  EXPECT_EQ(text_of(message.private_data()), "hello");

  std::array<std::byte, scm::longest_message> buffer{};
  EXPECT_EQ(text_of(scm::encode(message, 9, buffer)), sent.bytes());
  EXPECT_EQ(text_of(scm::encode(message, 7, buffer)).substr(150), "hello");
}

TEST(ScmWire, EveryPrefixIsIncomplete) {
  for (const uint16_t version : std::array<uint16_t, 4>{6, 7, 8, 9}) {
    const std::string bytes =
        StockMessage{.version = version, .data = std::string(68, 'x'), .long_header = version < 8}.bytes();
    scm::Message message;
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_EQ(outcome_of(bytes.substr(0, size), message), Decoded::incomplete) << version << ' ' << size;
    }
    ASSERT_EQ(outcome_of(bytes, message), Decoded::complete);
    EXPECT_EQ(text_of(message.private_data()), std::string(68, 'x'));
  }
}

TEST(ScmWire, StocksSecondAttemptIsUnderstood) {
  scm::Message message;
  ASSERT_EQ(outcome_of(StockMessage{.data = "again", .long_header = true}.bytes(), message),
            Decoded::complete);
  EXPECT_EQ(text_of(message.private_data()), "again");
}

TEST(ScmWire, BadFieldsAreRefusedWithAReason) {
  for (const std::string& bytes : {
           StockMessage{.version = 5}.bytes(),
           StockMessage{.operation = 0}.bytes(),
           StockMessage{.operation = 5}.bytes(),
           StockMessage{.queue_number = 1}.bytes(),
           StockMessage{.queue_number = 0x1000000}.bytes(),
           StockMessage{.queue_type = 3}.bytes(),
           StockMessage{.mtu = 0}.bytes(),
           StockMessage{.mtu = 6}.bytes(),
           StockMessage{.data = std::string(69, 'x')}.bytes(),
           StockMessage{}.bytes() + "x",
           std::string{"GET /"},
       }) {
    scm::Message message;
    const Decoded decoded = scm::decode(std::as_bytes(std::span{bytes}), message);
    EXPECT_EQ(decoded.outcome, Decoded::invalid) << testing::PrintToString(bytes);
    EXPECT_NE(decoded.problem, nullptr);
  }
}

TEST(Qualifiers, FoldIntoPortsAsInStockButNeverToZero) {
  EXPECT_EQ(scm::port_of(45248), 46248);
  EXPECT_EQ(scm::port_of(0x1'0000'0001), 1001);
  EXPECT_NE(scm::port_of(64536), 0);
  EXPECT_EQ(cma::port_of(65535), 65535);
  EXPECT_EQ(cma::port_of(65536), 35068);
  EXPECT_EQ(cma::port_of(4'000'000), 65410);
  EXPECT_NE(cma::port_of(0), 0);
}

TEST(CmaWire, OnlyAConsumersRejectionCarriesData) {
  const auto read = [](int status, const std::string& data) {
    const cma::Rejection rejection = cma::read_rejection(status, std::as_bytes(std::span{data}));
    return std::pair{rejection.ending, text_of(rejection.reason)};
  };
  const std::string prefix{"\2\0\2\0", 4};
  EXPECT_EQ(read(28, prefix + "no"), std::pair(Ending::rejected, std::string{"no"}));
  EXPECT_EQ(read(-ECONNREFUSED, prefix).first, Ending::rejected);
  EXPECT_EQ(read(-ECONNRESET, prefix + "no"), std::pair(Ending::rejected, std::string{"no"}));
  EXPECT_EQ(read(-ECONNRESET, "").first, Ending::refused);
  EXPECT_EQ(read(28, std::string(148, '\0')).first, Ending::refused);
  EXPECT_EQ(read(28, "\2").first, Ending::refused);
  EXPECT_EQ(read(10, prefix).first, Ending::refused);
  EXPECT_EQ(read(8, "").first, Ending::no_listener);
  EXPECT_EQ(read(-ECONNREFUSED, "").first, Ending::no_listener);
}

TEST(HcaTable, VendorAndPartChooseTheRow) {
  const auto row = [](uint32_t vendor, uint32_t part) { return identify(vendor, part).hca.name; };
  EXPECT_EQ(row(0x02c9, 23108), "tavor");
  EXPECT_EQ(row(0x05ad, 25208), "tavor");
  EXPECT_EQ(row(0x02c9, 25218), "arbel");
  EXPECT_EQ(row(0x08f1, 25204), "arbel");
  EXPECT_EQ(row(0x02c9, 26428), "hermon");
  EXPECT_EQ(row(0x02c9, 4099), "hermon");
  EXPECT_EQ(row(0x02c9, 4113), "mlx5");
  EXPECT_EQ(row(0x15b3, 4129), "mlx5");
  EXPECT_EQ(row(0x02c9, 41686), "mlx5");
  EXPECT_EQ(row(0x14e4, 0x16d7), "bnxt_re");
  EXPECT_EQ(row(0x1175, 0x24f0), "rdmavt");
  EXPECT_EQ(row(0x1175, 0x7322), "rdmavt");
  EXPECT_EQ(row(0xffffff, 0), "rxe");
  EXPECT_EQ(row(0x8086, 0x159b), "irdma");
  EXPECT_EQ(row(0x626d74, 1), "siw");
  EXPECT_EQ(row(0x02c9, 0x9999), "generic");
  EXPECT_EQ(row(0x1425, 4099), "generic");
}

}  // namespace
}  // namespace dapple::verbs
