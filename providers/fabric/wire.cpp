#include "providers/fabric/wire.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"

namespace dapple::fabric {

GreetingMessage GreetingMessage::make(Verdict verdict, uint64_t qualifier, Bytes data) noexcept {
  GreetingMessage message;
  message.greeting.verdict = verdict;
  message.greeting.qualifier = qualifier;
  message.greeting.data_length = static_cast<uint8_t>(data.size());
  std::ranges::copy(data, message.data);
  return message;
}

std::optional<GreetingMessage> GreetingMessage::parse(Bytes bytes) noexcept {
  GreetingMessage message;
  const Greeting& greeting = message.greeting;
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof message), reinterpret_cast<std::byte*>(&message));
  if (bytes.size() < offsetof(Greeting, verdict) || greeting.magic != Greeting::our_magic) {
    log(Level::warning, "dapple-net: the peer is not a dapple-net adapter");
  } else if (greeting.version != wire_version) {
    log(Level::error, "dapple-net: the peer speaks version %u of the protocol, and this library version %u",
        unsigned{greeting.version}, unsigned{wire_version});
  } else if (greeting.verdict > Verdict::no_listener || greeting.data_length > most_greeting_data ||
             message.size() > bytes.size()) {
    log(Level::warning, "dapple-net: the peer's greeting is malformed");
  } else {
    return message;
  }
  return std::nullopt;
}

uint16_t port_for(uint64_t qualifier) noexcept {
  constexpr uint64_t first_unprivileged = 1024;
  if (qualifier >= first_unprivileged && qualifier <= UINT16_MAX) return static_cast<uint16_t>(qualifier);
  // A prime number of ports, below those that Linux gives to outgoing connections.
  return static_cast<uint16_t>(16384 + qualifier % 16381);
}

std::optional<Frame> parse_frame(Bytes rest) noexcept {
  Frame frame;
  if (rest.size() < sizeof frame) return std::nullopt;
  std::memcpy(&frame, rest.data(), sizeof frame);
  const size_t after_header = rest.size() - sizeof frame;
  if (frame.kind > Kind::compare_swap || frame.inline_length > after_header) return std::nullopt;

  bool sound = false;
  if (frame.has_payload()) {
    sound = uint64_t{frame.offset} + frame.bulk_length + frame.inline_length <= frame.length &&
            (frame.is_last() || frame.bulk_length != 0) && frame.bulk_length <= most_bulk &&
            (frame.bulk_length == 0 || frame.inline_length == after_header);
  } else {
    sound = frame.offset == 0 && frame.bulk_length == 0 &&
            frame.inline_length == (frame.is_atomic() ? sizeof(Operands) : 0) &&
            (frame.kind != Kind::failure || frame.value <= static_cast<uint32_t>(Fault::responder));
  }
  return sound ? std::optional{frame} : std::nullopt;
}

}  // namespace dapple::fabric
