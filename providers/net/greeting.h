// The messages that begin a TCP connection: a connection request and its answer. Where there is a key, a
// challenge and its response come between them.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "dapl/transport/diagnosis.h"
#include "providers/net/wire.h"

namespace dapple::net {

enum class Verdict : uint8_t {
  connection_request,
  accepted,
  rejected,
  refused,
  no_listener,
  challenge,
  response,
  other_key,  // The last greeting's proof was wrong, missing or not expected.
  busy,       // The listener had to make room before it had heard all. Call again.
};

template <size_t Capacity>
struct ShortBytes {
  static constexpr size_t capacity = Capacity;

  // Keeps as much as fits.
  void assign(Bytes given) noexcept {
    length = static_cast<uint16_t>(std::min(given.size(), capacity));
    std::copy_n(given.begin(), length, bytes.begin());
  }
  [[nodiscard]] Bytes view() const noexcept { return {bytes.data(), length}; }
  [[nodiscard]] bool is_sound() const noexcept { return length <= capacity; }

  uint16_t length = 0;
  std::array<std::byte, Capacity> bytes{};
};

// Every version keeps the first two fields.
struct Greeting {
  static constexpr uint32_t our_magic = 0x4e4c5044;
  using Nonce = std::array<uint64_t, 3>;
  using Proof = std::array<unsigned char, 32>;

  Greeting() = default;
  Greeting(Verdict verdict, std::string_view medium_name, Bytes private_data = {}) noexcept;

  uint32_t magic = our_magic;
  uint16_t version = wire_version;
  Verdict verdict = Verdict::connection_request;
  uint8_t has_proof = 0;
  uint64_t qualifier = 0;
  uint64_t identity = 0;         // Of the sender's adapter. See Neighbours.
  uint32_t connection = 0;       // The sender's number for this one.
  ShortBytes<50> medium;         // See Medium::name.
  ShortBytes<148> carrier_name;  // See Carrier::name.
  ShortBytes<256> data;          // The consumer's.
  Nonce nonce{};
  Proof proof{};  // See Proofs.
};
static_assert(sizeof(Greeting) == 544 && std::has_unique_object_representations_v<Greeting>);

inline constexpr size_t most_greeting_data = decltype(Greeting::data)::capacity;

enum class Heard { part, whole, nonsense, other_version, other_medium };

// Judges what has come of a peer's greeting so far, and says why it is not for an adapter on that medium.
[[nodiscard]] Heard judge_greeting(Bytes so_far, std::string_view medium_name, Cause& objection) noexcept;

// The TCP port on which a qualifier is served. Several qualifiers may share one.
uint16_t port_for(uint64_t qualifier) noexcept;

}  // namespace dapple::net
