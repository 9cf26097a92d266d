// The first message in each direction of a TCP connection: a connection request, and its answer.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "providers/net/wire.h"

namespace dapple::net {

enum class Verdict : uint8_t { connection_request, accepted, rejected, refused, no_listener };

template <size_t Capacity>
struct ShortBytes {
  static constexpr size_t capacity = Capacity;

  // Keeps as much as fits.
  void assign(Bytes given) noexcept {
    length = static_cast<uint8_t>(std::min(given.size(), capacity));
    std::copy_n(given.begin(), length, bytes.begin());
  }
  [[nodiscard]] Bytes view() const noexcept { return {bytes.data(), length}; }
  [[nodiscard]] bool is_sound() const noexcept { return length <= capacity; }

  uint8_t length = 0;
  std::array<std::byte, Capacity> bytes{};
};

// Every version keeps the first two fields.
struct Greeting {
  static constexpr uint32_t our_magic = 0x4e4c5044;

  Greeting() = default;
  Greeting(Verdict verdict, std::string_view medium_name, Bytes private_data = {}) noexcept;

  uint32_t magic = our_magic;
  uint16_t version = wire_version;
  Verdict verdict = Verdict::connection_request;
  uint8_t unused = 0;
  uint64_t qualifier = 0;
  uint64_t identity = 0;         // Of the sender's adapter. See Neighbours.
  uint32_t connection = 0;       // The sender's number for this one.
  ShortBytes<50> medium;         // See Medium::name.
  ShortBytes<143> carrier_name;  // See Carrier::name.
  ShortBytes<240> data;          // The consumer's.
};
static_assert(sizeof(Greeting) == 464);

inline constexpr size_t most_greeting_data = decltype(Greeting::data)::capacity;

enum class Heard { part, whole, nonsense };

// Judges what has come of a peer's greeting so far, and logs why it is not for an adapter on that medium.
[[nodiscard]] Heard judge_greeting(Bytes so_far, std::string_view medium_name) noexcept;

// The TCP port on which a qualifier is served. Several qualifiers may share one.
uint16_t port_for(uint64_t qualifier) noexcept;

}  // namespace dapple::net
