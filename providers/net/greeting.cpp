#include "providers/net/greeting.h"

#include <cctype>
#include <cstring>

namespace dapple::net {
namespace {

constexpr size_t preamble_size = offsetof(Greeting, verdict);

// Zero if these bytes do not begin a greeting of any version.
uint16_t version_at(Bytes bytes) noexcept {
  Greeting greeting;
  if (bytes.size() < preamble_size) return 0;
  std::copy_n(bytes.begin(), preamble_size, reinterpret_cast<std::byte*>(&greeting));
  return greeting.magic == Greeting::our_magic ? greeting.version : 0;
}

// Version 1 put its greeting behind a header of libfabric's.
uint16_t version_within(Bytes bytes) noexcept {
  for (; !bytes.empty(); bytes = bytes.subspan(1)) {
    if (const uint16_t version = version_at(bytes)) return version;
  }
  return 0;
}

bool is_printable(Bytes text) noexcept {
  return std::ranges::all_of(text, [](std::byte letter) { return std::isprint(static_cast<int>(letter)); });
}

}  // namespace

Greeting::Greeting(Verdict verdict, std::string_view medium_name, Bytes private_data) noexcept
    : verdict{verdict} {
  medium.assign(std::as_bytes(std::span{medium_name}));
  data.assign(private_data);
}

Heard judge_greeting(Bytes so_far, std::string_view medium_name, Cause& objection) noexcept {
  if (so_far.size() < preamble_size) return Heard::part;
  if (version_at(so_far) != wire_version) {
    if (const unsigned version = version_within(so_far); version != 0 && version != wire_version) {
      objection = {while_connecting, use_one_release,
                   "the peer speaks version %u of the network protocol, and this library version %u", version,
                   unsigned{wire_version}};
      return Heard::other_version;
    }
    objection = {while_connecting, "check the address and the qualifier",
                 "the peer is not a network adapter of Dapple's"};
    return Heard::nonsense;
  }
  Greeting greeting;
  if (so_far.size() < sizeof greeting) return Heard::part;
  std::memcpy(&greeting, so_far.data(), sizeof greeting);

  if (greeting.verdict > Verdict::busy || !greeting.medium.is_sound() || !greeting.carrier_name.is_sound() ||
      !greeting.data.is_sound() || !is_printable(greeting.medium.view())) {
    objection = {while_connecting, use_one_release, "the peer's greeting is malformed"};
    return Heard::nonsense;
  }
  if (!std::ranges::equal(greeting.medium.view(),
                          Greeting{Verdict::connection_request, medium_name}.medium.view())) {
    objection = {while_connecting,
                 "give every host the same adapter, or the same DAPPLE_REMOTE",
                 "the peer's adapter is %.*s, and this one is %.*s",
                 int{greeting.medium.length},
                 reinterpret_cast<const char*>(greeting.medium.bytes.data()),
                 static_cast<int>(medium_name.size()),
                 medium_name.data()};
    return Heard::other_medium;
  }
  return Heard::whole;
}

uint16_t port_for(uint64_t qualifier) noexcept {
  constexpr uint64_t first_unprivileged = 1024;
  if (qualifier >= first_unprivileged && qualifier <= UINT16_MAX) return static_cast<uint16_t>(qualifier);
  // A prime number of ports, below those that Linux gives to outgoing connections.
  return static_cast<uint16_t>(16384 + qualifier % 16381);
}

}  // namespace dapple::net
