// The messages and addresses of stock's datagram connection manager. A message is scm's, with more fields.
#pragma once

#include <optional>

#include "dapl/transport/address.h"
#include "providers/verbs/scm_wire.h"

namespace dapple::verbs::ucm {

inline constexpr size_t longest_message = scm::header_size + scm::most_data;
inline constexpr size_t ipv4_in_gid = 12;

enum class Operation : uint16_t {
  connection_request = 1,
  reply,
  reject,  // By the consumer.
  refuse,  // By the provider.
  ready,
  disconnect,
  disconnect_reply,
};

// An adapter's management queue pair.
struct Station {
  uint16_t lid = 0;
  uint32_t queue_number = 0;
  scm::Gid gid{};
  in_addr host{};  // Where its sockets listen. Only without a LID, and zero if it has none.
};

// One side of a handshake.
struct End {
  uint32_t port = 0;  // Of 24 bits, but only 16 count.
  uint32_t id = 0;    // Zero until the other side has learnt it.
};

struct Message {
  Operation operation = Operation::connection_request;
  uint8_t resends = 0;
  Station sender;
  End source;
  End destination;
  uint32_t destination_queue_number = 0;
  // The receiver as it has described itself, which stock expects back.
  std::array<std::byte, 28> destination_address{};
  // The sender's data queue pair, and the private data. Its operation repeats the first four.
  scm::Message body;
};

// `bytes` is one whole datagram. Returns what is wrong with it, or null.
const char* decode(std::span<const std::byte> bytes, Message& message) noexcept;
// Returns the part of `buffer` to send.
std::span<const std::byte> encode(const Message& message,
                                  std::array<std::byte, scm::longest_message>& buffer) noexcept;

// These two leave the body and the operation to the caller.
Message addressed_to(const Station& own, End source, const Station& peer, uint16_t port) noexcept;
Message in_answer_to(const Message& received, const Station& own, uint32_t id) noexcept;

// With a LID, or without IPv4, an address has stock's 28 bytes. Otherwise no peer can be stock, and it is a
// sockaddr_in, so that clients may print it or copy 16 bytes; the padding then names the station. A station
// whose GID is no IPv4 address does not fit there, and is reached by sockets.
Address address_of(const Station& station, uint16_t port = 0) noexcept;
// Nothing, for a mere IP address.
std::optional<Station> station_at(const Address& address) noexcept;

}  // namespace dapple::verbs::ucm
