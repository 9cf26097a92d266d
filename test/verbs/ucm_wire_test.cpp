// ucm's messages and addresses.
#include "providers/verbs/ucm_wire.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

namespace dapple::verbs::ucm {
namespace {

// A connection request as stock lays it out.
std::vector<std::byte> stock_request() {
  std::vector<std::byte> bytes(150);
  const auto set = [&](size_t offset, std::initializer_list<uint8_t> values) {
    for (const uint8_t value : values) bytes[offset++] = std::byte{value};
  };
  set(0, {0, 9, 0, 1, 0, 3, 0xb0, 0xc0, 0, 0, 0, 0x12, 0, 0, 0, 0x11, 0, 2});
  set(20, {0, 1, 0, 3, 0, 0, 0, 0, 4, 1, 0, 2, 5});
  set(38, {0, 7, 0, 0, 0, 0x13, 0xfe, 0x80});
  set(63, {2});
  set(148, {'h', 'i'});
  return bytes;
}

TEST(UcmWire, ReadsAndWritesStocksRequest) {
  const std::vector<std::byte> bytes = stock_request();
  Message message;
  ASSERT_EQ(decode(bytes, message), nullptr);
  EXPECT_EQ(message.operation, Operation::connection_request);
  EXPECT_EQ(message.source.port, 0x10003U);
  EXPECT_EQ(message.destination.port, 45248U);
  EXPECT_EQ(message.sender.lid, 7);
  EXPECT_EQ(message.sender.queue_number, 0x12U);
  EXPECT_EQ(message.body.queue_number, 0x13U);
  EXPECT_EQ(message.resends, 2);
  EXPECT_EQ(message.body.data_size, 2);
  std::array<std::byte, scm::longest_message> buffer{};
  EXPECT_TRUE(std::ranges::equal(encode(message, buffer), bytes));
}

TEST(UcmWire, AStaleSizeIsBoundedByTheDatagram) {
  std::vector<std::byte> bytes = stock_request();
  bytes[3] = std::byte{2};
  bytes[32] = std::byte{0};
  bytes.resize(148);
  Message message;
  ASSERT_EQ(decode(bytes, message), nullptr);
  EXPECT_EQ(message.body.data_size, 0);
  EXPECT_EQ(message.body.mtu, 4);
}

TEST(UcmWire, RefusesWhatIsMalformed) {
  Message message;
  for (const auto& [offset, value] :
       {std::pair{1U, 5}, {3, 0}, {3, 8}, {11, 1}, {17, 69}, {32, 6}, {43, 0}, {63, 3}}) {
    std::vector<std::byte> bytes = stock_request();
    bytes[offset] = static_cast<std::byte>(value);
    EXPECT_NE(decode(bytes, message), nullptr) << offset;
  }
  for (const size_t size : {0U, 147U, 217U}) {
    std::vector<std::byte> bytes = stock_request();
    bytes.resize(size);
    EXPECT_NE(decode(bytes, message), nullptr) << size;
  }
}

TEST(UcmAddress, HasStocksFormWithALid) {
  const Address address = address_of({.lid = 7, .queue_number = 0x12});
  const auto form = address.as<sockaddr_in6>();
  EXPECT_EQ(form.sin6_family, AF_INET6);
  EXPECT_EQ(ntohs(form.sin6_port), 7);
  EXPECT_EQ(ntohl(form.sin6_flowinfo), 0x12U);
  EXPECT_EQ(ntohl(form.sin6_scope_id), 4U);
  EXPECT_EQ(station_at(address).value_or(Station{}).lid, 7);
}

TEST(UcmAddress, OnRoceItIsAnIpAddressWhosePaddingFitsNoOtherHost) {
  Station station{.queue_number = 0x123456};
  ASSERT_EQ(inet_pton(AF_INET6, "::ffff:198.51.100.1", station.gid.data()), 1);
  ASSERT_EQ(inet_pton(AF_INET, "192.0.2.1", &station.host), 1);
  auto form = address_of(station).as<sockaddr_in>();
  EXPECT_EQ(form.sin_addr.s_addr, station.host.s_addr);
  const Station found = station_at(Address::of(form)).value_or(Station{});
  EXPECT_EQ(found.gid, station.gid);
  EXPECT_EQ(found.queue_number, station.queue_number);

  for (uint32_t other = 1; other <= 250; ++other) {
    form.sin_addr.s_addr = htonl(ntohl(station.host.s_addr) + other);
    EXPECT_FALSE(station_at(Address::of(form))) << other;
  }
  for (const int filling : {0x00, 0xff}) {
    std::ranges::fill(form.sin_zero, filling);
    EXPECT_FALSE(station_at(Address::of(form)));
  }
}

}  // namespace
}  // namespace dapple::verbs::ucm
