#pragma once

#include <arpa/inet.h>

#include <array>

#include "dapl/transport/address.h"

namespace dapple {

using AddressText = std::array<char, INET6_ADDRSTRLEN>;

// The host part, for people to read.
inline AddressText address_text(const Address& address) noexcept {
  AddressText text{};
  const auto ipv4 = address.as<sockaddr_in>();
  const auto ipv6 = address.as<sockaddr_in6>();
  if (ipv4.sin_family == AF_INET) inet_ntop(AF_INET, &ipv4.sin_addr, text.data(), text.size());
  if (ipv6.sin6_family == AF_INET6) inet_ntop(AF_INET6, &ipv6.sin6_addr, text.data(), text.size());
  return text;
}

}  // namespace dapple
