#include "providers/verbs/scm_wire.h"

#include <algorithm>
#include <cstring>

#include "providers/verbs/big_endian.h"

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

constexpr size_t header_size_of(uint16_t version) { return version < 8 ? old_header_size : header_size; }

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

// Later versions have only ever added fields, but a number in the hundreds is another protocol's text.
bool is_known_version(uint16_t version) noexcept { return version >= oldest_version && version <= UINT8_MAX; }

Message read_header(std::span<const std::byte> bytes) noexcept {
  Message read;
  read.version = get<uint16_t>(bytes, version_at);
  read.operation = get<Operation>(bytes, operation_at);
  read.reads_in = get<uint8_t>(bytes, reads_in_at);
  read.mtu = get<uint8_t>(bytes, mtu_at);
  read.lid = get<uint16_t>(bytes, lid_at);
  read.queue_number = get<uint32_t>(bytes, queue_number_at);
  read.datagram = get<uint8_t>(bytes, queue_type_at) == datagram_type;
  std::memcpy(read.gid.data(), &bytes[gid_at], read.gid.size());
  std::memcpy(read.better_gid.data(), &bytes[better_gid_at], read.better_gid.size());
  std::memcpy(&read.sender, &bytes[sender_at], sizeof read.sender);
  return read;
}

const char* check_queue_pair(std::span<const std::byte> bytes, const Message& read) noexcept {
  if (read.operation != Operation::connection_request && read.operation != Operation::reply) return nullptr;
  if (!read.datagram && get<uint8_t>(bytes, queue_type_at) != reliable_type)
    return "an unknown type of queue pair";
  if (!is_queue_number(read.queue_number)) return "a bad queue pair number";
  return read.version >= 9 && (read.mtu < 1 || read.mtu > 5) ? "a bad MTU" : nullptr;
}

Decoded decode(std::span<const std::byte> bytes, Message& message) noexcept {
  if (bytes.size() < operation_at + sizeof(Operation)) return {Decoded::incomplete};
  const auto version = get<uint16_t>(bytes, version_at);
  if (!is_known_version(version)) return {Decoded::invalid, "an unknown protocol version"};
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

  Message read = read_header(bytes);
  read.set_private_data(bytes.subspan(start));
  if (const char* problem = check_queue_pair(bytes, read)) return {Decoded::invalid, problem};
  message = read;
  return {Decoded::complete};
}

}  // namespace dapple::verbs::scm
