#include "dtest/dtest/greeting.h"

#include <array>
#include <charconv>
#include <cstring>
#include <string_view>

namespace dapple::tool::dtest {
namespace {

// "LID:QPN:SCOPE:IPV4:ADAPTER" and a NUL, padded. The numbers are hexadecimal, and each is a field in network
// order read as a host integer. Stock's ucm provider keeps the first three in the port, flow and scope of an
// AF_INET6 address; all others use the fourth.
using Message = std::array<char, 128>;

constexpr const char* not_dtest = "the server's greeting is not dtest's";

uint32_t take_number(std::string_view& text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  if (error != std::errc{} || !text.starts_with(':')) throw Error{not_dtest};
  text.remove_prefix(1);
  return value;
}

}  // namespace

void send_greeting(const Channel& channel, const Greeting& greeting) {
  sockaddr_in ip{};
  sockaddr_in6 ucm{};
  if (greeting.address.sin6_family == AF_INET6) {
    ucm = greeting.address;
  } else {
    std::memcpy(&ip, &greeting.address, sizeof ip);
  }
  const std::string text = format("%04x:%08x:%08x:%08x:%s", ucm.sin6_port, ucm.sin6_flowinfo,
                                  htonl(ucm.sin6_scope_id), ip.sin_addr.s_addr, greeting.adapter.c_str());
  Message message{};
  if (text.size() >= message.size()) throw Error{"the adapter's name is too long for the greeting"};
  text.copy(message.data(), text.size());
  channel.send(message);
}

Greeting receive_greeting(const Channel& channel) {
  const auto message = channel.receive<Message>();
  std::string_view text{message.data(), strnlen(message.data(), message.size())};
  const uint32_t lid = take_number(text);
  const uint32_t queue_pair = take_number(text);
  const uint32_t scope = take_number(text);
  const uint32_t host = take_number(text);
  if (text.empty()) throw Error{not_dtest};

  Greeting greeting{{}, std::string{text}};
  if (host != 0) {
    sockaddr_in ip{};
    ip.sin_family = AF_INET;
    ip.sin_addr.s_addr = host;
    std::memcpy(&greeting.address, &ip, sizeof ip);
  } else if (lid != 0 && queue_pair != 0) {
    greeting.address.sin6_family = AF_INET6;
    greeting.address.sin6_port = static_cast<in_port_t>(lid);
    greeting.address.sin6_flowinfo = queue_pair;
    greeting.address.sin6_scope_id = ntohl(scope);
  } else {
    throw Error{"the server's adapter has no IPv4 address"};
  }
  return greeting;
}

}  // namespace dapple::tool::dtest
