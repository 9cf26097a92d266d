// The messages of stock's socket connection manager, version 9.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace dapple::verbs::scm {

inline constexpr uint16_t current_version = 9;
inline constexpr size_t header_size = 148;
inline constexpr size_t old_header_size = 150;  // Before version 8.
inline constexpr size_t most_data = 68;
inline constexpr size_t longest_message = old_header_size + most_data;

inline constexpr uint8_t reliable_type = 2;
inline constexpr uint8_t datagram_type = 4;

// The third message of a handshake, and the only one of a disconnect.
inline constexpr std::array ready_message{std::byte{0}, std::byte{current_version}, std::byte{0},
                                          std::byte{5}};
inline constexpr std::array goodbye_message{std::byte{0}, std::byte{0}, std::byte{0xde}, std::byte{0xad}};

enum class Operation : uint16_t { connection_request = 1, reply = 2, reject = 3, refuse = 4 };

using Gid = std::array<uint8_t, 16>;

struct Message {
  uint16_t version = current_version;
  Operation operation = Operation::connection_request;
  // The sender's queue pair.
  bool datagram = false;
  uint32_t queue_number = 0;
  uint16_t lid = 0;
  Gid gid{};
  // Another GID of the same port, or zeroes. It travels as the alternate path, which stock ignores.
  Gid better_gid{};
  uint8_t reads_in = 0;  // From version 7.
  uint8_t mtu = 0;       // From version 9, as in ibv_mtu.
  sockaddr_in sender{};
  uint8_t data_size = 0;
  std::array<std::byte, most_data> data{};

  [[nodiscard]] std::span<const std::byte> private_data() const noexcept { return {data.data(), data_size}; }
  // Takes what fits.
  void set_private_data(std::span<const std::byte> bytes) noexcept;
};

// Never zero, which would ask for any free port.
uint16_t port_of(uint64_t qualifier) noexcept;

// Returns the part of `buffer` to send. It has the header size that a peer of that version reads.
std::span<const std::byte> encode(const Message& message, uint16_t peer_version,
                                  std::array<std::byte, longest_message>& buffer) noexcept;

// The steps of `decode` that ucm shares. `bytes` holds a whole header. The check returns a problem, or null.
bool is_known_version(uint16_t version) noexcept;
Message read_header(std::span<const std::byte> bytes) noexcept;
const char* check_queue_pair(std::span<const std::byte> bytes, const Message& read) noexcept;
// Numbers 0 and 1 are the subnet's own, and the last is for multicast.
constexpr bool is_queue_number(uint32_t number) noexcept { return number >= 2 && number < 0xffffff; }

struct Decoded {
  enum { incomplete, complete, invalid } outcome;
  const char* problem = nullptr;
};

// `bytes` is all that the peer has sent so far. Nothing may follow a message until it has been answered.
Decoded decode(std::span<const std::byte> bytes, Message& message) noexcept;

}  // namespace dapple::verbs::scm
