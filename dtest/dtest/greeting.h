// What the server tells its client over the side channel, before any DAT connection exists.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>

#include "dtest/common/channel.h"

namespace dapple::tool::dtest {

inline constexpr uint16_t greeting_port = 15828;

struct Greeting {
  sockaddr_in6 address{};  // Holds a sockaddr_in if its family is AF_INET.
  std::string adapter;
};

void send_greeting(const Channel& channel, const Greeting& greeting);
Greeting receive_greeting(const Channel& channel);

}  // namespace dapple::tool::dtest
