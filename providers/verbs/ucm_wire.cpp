#include "providers/verbs/ucm_wire.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/network.h"
#include "providers/verbs/big_endian.h"

namespace dapple::verbs::ucm {
namespace {

// Offsets in the header, beyond scm's.
constexpr size_t operation_at = 2;
constexpr size_t source_port_at = 4;
constexpr size_t destination_port_at = 6;
constexpr size_t source_queue_at = 8;
constexpr size_t destination_queue_at = 12;
constexpr size_t data_size_at = 16;
constexpr size_t source_id_at = 20;
constexpr size_t destination_id_at = 24;
constexpr size_t source_port_top_at = 29;
constexpr size_t destination_port_top_at = 30;
constexpr size_t resends_at = 31;
constexpr size_t destination_at = 64;
// Ours, for a sender without a LID. They travel as an alternate path, which stock ignores.
constexpr size_t sender_host_at = 124;
constexpr size_t sender_gid_at = 128;

// Stock's address.
struct Place {
  uint16_t family;
  uint16_t lid;  // These two are big-endian.
  uint32_t queue_number;
  scm::Gid gid;
  uint16_t port;
  uint8_t service_level;
  uint8_t queue_type;
};
static_assert(sizeof(Place) == sizeof(sockaddr_in6));

// The padding of a sockaddr_in.
struct Hint {
  std::array<uint8_t, 4> gid_end;
  std::array<uint8_t, 3> queue_number;
  uint8_t check;
};
static_assert(sizeof(Hint) == sizeof(sockaddr_in::sin_zero));

Place place(uint16_t family, uint16_t lid, uint32_t queue_number, const scm::Gid& gid, bool datagram) {
  return {
      family, htons(lid), htonl(queue_number), gid, 0, 0, datagram ? scm::datagram_type : scm::reliable_type};
}

bool is_ipv4(const scm::Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

// Clients leave padding unset, and put another host into a copy of an address. Neither must pass for a hint.
uint8_t check_of(const Hint& hint, in_addr host) {
  unsigned sum = 0xd7;
  const auto add = [&](const auto& bytes) {
    for (const uint8_t byte : bytes) sum = (sum * 37 + byte) % 251;
  };
  add(std::bit_cast<std::array<uint8_t, sizeof host>>(host));
  add(hint.gid_end);
  add(hint.queue_number);
  return static_cast<uint8_t>(sum + 1);
}

bool carries_data(Operation operation) { return operation <= Operation::reject; }

}  // namespace

std::span<const std::byte> encode(const Message& message,
                                  std::array<std::byte, scm::longest_message>& buffer) noexcept {
  scm::Message body = message.body;
  body.version = scm::current_version;
  if (!carries_data(message.operation)) body.data_size = 0;
  const std::span<const std::byte> bytes = scm::encode(body, scm::current_version, buffer);
  put(buffer, operation_at, message.operation);
  put(buffer, source_port_at, static_cast<uint16_t>(message.source.port));
  put(buffer, source_port_top_at, static_cast<uint8_t>(message.source.port >> 16));
  put(buffer, destination_port_at, static_cast<uint16_t>(message.destination.port));
  put(buffer, destination_port_top_at, static_cast<uint8_t>(message.destination.port >> 16));
  put(buffer, source_queue_at, message.sender.queue_number);
  put(buffer, destination_queue_at, message.destination_queue_number);
  put(buffer, source_id_at, message.source.id);
  put(buffer, destination_id_at, message.destination.id);
  put(buffer, resends_at, message.resends);
  std::ranges::copy(message.destination_address, &buffer[destination_at]);
  if (message.sender.lid == 0) {
    std::memcpy(&buffer[sender_host_at], &message.sender.host, sizeof message.sender.host);
    std::memcpy(&buffer[sender_gid_at], message.sender.gid.data(), message.sender.gid.size());
  }
  return bytes;
}

const char* decode(std::span<const std::byte> bytes, Message& message) noexcept {
  if (bytes.size() < scm::header_size || bytes.size() > longest_message)
    return "a datagram of the wrong size";
  Message read;
  read.operation = get<Operation>(bytes, operation_at);
  if (read.operation < Operation::connection_request || read.operation > Operation::disconnect_reply)
    return "an unknown operation";

  // Stock leaves an earlier message's size in one that has no data.
  const size_t claimed = get<uint16_t>(bytes, data_size_at);
  if (read.operation == Operation::connection_request && claimed > scm::most_data)
    return "too much private data";
  const size_t data_size =
      carries_data(read.operation) ? std::min(claimed, bytes.size() - scm::header_size) : 0;
  read.body = scm::read_header(bytes);
  read.body.operation = static_cast<scm::Operation>(std::min(read.operation, Operation::refuse));
  read.body.sender = {};
  read.body.set_private_data(bytes.subspan(scm::header_size, data_size));
  if (!scm::is_known_version(read.body.version)) return "an unknown protocol version";
  if (read.body.mtu == 0) read.body.mtu = 4;  // 2048 bytes.
  if (const char* problem = scm::check_queue_pair(bytes, read.body)) return problem;

  read.resends = get<uint8_t>(bytes, resends_at);
  read.source = {
      get<uint16_t>(bytes, source_port_at) | uint32_t{get<uint8_t>(bytes, source_port_top_at)} << 16,
      get<uint32_t>(bytes, source_id_at)};
  read.destination = {get<uint16_t>(bytes, destination_port_at) |
                          uint32_t{get<uint8_t>(bytes, destination_port_top_at)} << 16,
                      get<uint32_t>(bytes, destination_id_at)};
  read.destination_queue_number = get<uint32_t>(bytes, destination_queue_at);
  std::copy_n(&bytes[destination_at], read.destination_address.size(), read.destination_address.begin());
  read.sender = {read.body.lid, get<uint32_t>(bytes, source_queue_at), read.body.gid, {}};
  if (!scm::is_queue_number(read.sender.queue_number)) return "a bad management queue pair number";
  if (read.sender.lid == 0) {
    std::memcpy(&read.sender.host, &bytes[sender_host_at], sizeof read.sender.host);
    std::memcpy(read.sender.gid.data(), &bytes[sender_gid_at], read.sender.gid.size());
  }
  message = read;
  return nullptr;
}

Message addressed_to(const Station& own, End source, const Station& peer, uint16_t port) noexcept {
  Message message;
  message.sender = own;
  message.source = source;
  message.destination.port = port;
  message.destination_queue_number = peer.queue_number;
  message.destination_address =
      std::bit_cast<decltype(message.destination_address)>(place(AF_INET6, peer.lid, 0, peer.gid, true));
  return message;
}

Message in_answer_to(const Message& received, const Station& own, uint32_t id) noexcept {
  const scm::Message& peer = received.body;
  Message message;
  message.sender = own;
  message.source = {received.destination.port, id};
  message.destination = received.source;
  message.destination_queue_number = received.sender.queue_number;
  message.destination_address = std::bit_cast<decltype(message.destination_address)>(
      place(0, peer.lid, peer.queue_number, peer.gid, peer.datagram));
  // Stock matches an answer by its LID, and chooses the event for a refusal by its type.
  message.body.lid = own.lid;
  message.body.gid = own.gid;
  message.body.datagram = peer.datagram;
  return message;
}

Address address_of(const Station& station, uint16_t port) noexcept {
  if (station.lid != 0 || station.host.s_addr == 0)
    return Address::of(place(AF_INET6, station.lid, station.queue_number, station.gid, true));
  sockaddr_in address = socket_address(station.host, port);
  if (is_ipv4(station.gid)) {
    Hint hint{};
    std::copy_n(&station.gid[ipv4_in_gid], hint.gid_end.size(), hint.gid_end.begin());
    for (size_t index = 0; index < hint.queue_number.size(); ++index)
      hint.queue_number[index] = static_cast<uint8_t>(station.queue_number >> 8 * index);
    hint.check = check_of(hint, station.host);
    std::memcpy(address.sin_zero, &hint, sizeof hint);
  }
  return Address::of(address);
}

std::optional<Station> station_at(const Address& address) noexcept {
  Station station;
  if (const auto given = address.as<Place>(); given.family == AF_INET6 && !is_ipv4(given.gid)) {
    station = {ntohs(given.lid), ntohl(given.queue_number), given.gid, {}};
  } else if (given.family == AF_INET) {
    const auto ip = address.as<sockaddr_in>();
    const auto hint = std::bit_cast<Hint>(ip.sin_zero);
    if (hint.check != check_of(hint, ip.sin_addr)) return std::nullopt;
    station.host = ip.sin_addr;
    station.gid[ipv4_in_gid - 2] = station.gid[ipv4_in_gid - 1] = 0xff;
    std::ranges::copy(hint.gid_end, &station.gid[ipv4_in_gid]);
    for (size_t index = 0; index < hint.queue_number.size(); ++index)
      station.queue_number |= uint32_t{hint.queue_number[index]} << 8 * index;
  }
  return scm::is_queue_number(station.queue_number) ? std::optional{station} : std::nullopt;
}

}  // namespace dapple::verbs::ucm
