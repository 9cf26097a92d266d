#include "providers/verbs/scm_wire.h"

#include <algorithm>
#include <cstring>

namespace dapple::verbs::scm {
namespace {

// Offsets in the header. Numbers are big-endian.
constexpr size_t version_at = 0;
constexpr size_t operation_at = 2;
constexpr size_t data_size_at = 16;
constexpr size_t reads_in_at = 28;
constexpr size_t mtu_at = 32;
constexpr size_t lid_at = 38;
constexpr size_t queue_number_at = 40;
constexpr size_t gid_at = 44;
constexpr size_t queue_type_at = 63;
constexpr size_t sender_at = 64;
constexpr size_t better_gid_at = 100;

constexpr uint16_t oldest_version = 6;
constexpr uint8_t reliable_type = 2;
constexpr uint8_t datagram_type = 4;

constexpr size_t header_size_of(uint16_t version) { return version < 8 ? old_header_size : header_size; }

template <class Number>
Number get(std::span<const std::byte> bytes, size_t offset) {
  uint32_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, sizeof(Number)))
    value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<Number>(value);
}

template <class Number>
void put(std::span<std::byte> bytes, size_t offset, Number number) {
  auto value = static_cast<uint32_t>(number);
  for (size_t index = sizeof(Number); index-- != 0; value >>= 8)
    bytes[offset + index] = static_cast<std::byte>(value);
}

}  // namespace

void Message::set_private_data(std::span<const std::byte> bytes) noexcept {
  data_size = static_cast<uint8_t>(std::min(bytes.size(), most_data));
  std::copy_n(bytes.begin(), data_size, data.begin());
}

uint16_t port_of(uint64_t qualifier) noexcept {
  const auto port = static_cast<uint16_t>(qualifier + 1000);
  return port != 0 ? port : UINT16_MAX;
}

std::span<const std::byte> encode(const Message& message, uint16_t peer_version,
                                  std::array<std::byte, longest_message>& buffer) noexcept {
  buffer.fill({});
  put(buffer, version_at, message.version);
  put(buffer, operation_at, message.operation);
  put(buffer, data_size_at, uint16_t{message.data_size});
  put(buffer, reads_in_at, message.reads_in);
  put(buffer, mtu_at, message.mtu);
  put(buffer, lid_at, message.lid);
  put(buffer, queue_number_at, message.queue_number);
  put(buffer, queue_type_at, message.datagram ? datagram_type : reliable_type);
  std::memcpy(&buffer[gid_at], message.gid.data(), message.gid.size());
  std::memcpy(&buffer[better_gid_at], message.better_gid.data(), message.better_gid.size());
  std::memcpy(&buffer[sender_at], &message.sender, sizeof message.sender);
  const size_t start = header_size_of(peer_version);
  std::ranges::copy(message.private_data(), &buffer[start]);
  return std::span{buffer}.first(start + message.data_size);
}

Decoded decode(std::span<const std::byte> bytes, Message& message) noexcept {
  if (bytes.size() < operation_at + sizeof(Operation)) return {Decoded::incomplete};
  // Later versions have only ever added fields, but a number in the hundreds is another protocol's text.
  const auto version = get<uint16_t>(bytes, version_at);
  if (version < oldest_version || version > UINT8_MAX)
    return {Decoded::invalid, "an unknown protocol version"};
  const auto operation = get<Operation>(bytes, operation_at);
  if (operation < Operation::connection_request || operation > Operation::refuse)
    return {Decoded::invalid, "an unknown operation"};
  if (bytes.size() < header_size) return {Decoded::incomplete};
  const size_t data_size = get<uint16_t>(bytes, data_size_at);
  if (data_size > most_data) return {Decoded::invalid, "too much private data"};

  size_t start = header_size_of(version);
  // On its second attempt stock sends the old header, in case the peer is old, but still names its own
  // version.
  if (operation == Operation::connection_request && bytes.size() == old_header_size + data_size)
    start = old_header_size;
  if (bytes.size() < start + data_size) return {Decoded::incomplete};
  if (bytes.size() > start + data_size) return {Decoded::invalid, "bytes after the end of its message"};

  Message read;
  read.version = version;
  read.operation = operation;
  read.reads_in = get<uint8_t>(bytes, reads_in_at);
  read.mtu = get<uint8_t>(bytes, mtu_at);
  read.lid = get<uint16_t>(bytes, lid_at);
  read.queue_number = get<uint32_t>(bytes, queue_number_at);
  const auto type = get<uint8_t>(bytes, queue_type_at);
  read.datagram = type == datagram_type;
  std::memcpy(read.gid.data(), &bytes[gid_at], read.gid.size());
  std::memcpy(read.better_gid.data(), &bytes[better_gid_at], read.better_gid.size());
  std::memcpy(&read.sender, &bytes[sender_at], sizeof read.sender);
  read.set_private_data(bytes.subspan(start));

  if (operation == Operation::connection_request || operation == Operation::reply) {
    if (type != reliable_type && type != datagram_type)
      return {Decoded::invalid, "an unknown type of queue pair"};
    // Numbers 0 and 1 are the management queue pairs.
    if (read.queue_number < 2 || read.queue_number >= 0xffffff)
      return {Decoded::invalid, "a bad queue pair number"};
    if (version >= 9 && (read.mtu < 1 || read.mtu > 5)) return {Decoded::invalid, "a bad MTU"};
  }
  message = read;
  return {Decoded::complete};
}

}  // namespace dapple::verbs::scm
