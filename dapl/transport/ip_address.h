// The form of Address on IP transports, and in the calls that are addressed like sockets: a sockaddr_in.
#pragma once

#include <netinet/in.h>

#include "base/network.h"
#include "base/status.h"
#include "dapl/transport/address.h"

namespace dapple {

inline Address ip_address(in_addr host, uint16_t port = 0) noexcept {
  return Address::of(socket_address(host, port));
}
inline in_addr ip_host(const Address& address) noexcept { return address.as<sockaddr_in>().sin_addr; }
inline uint16_t ip_port(const Address& address) noexcept { return ntohs(address.as<sockaddr_in>().sin_port); }
inline Remote ip_remote(const sockaddr_in& peer) noexcept {
  return {Address::of(peer), ntohs(peer.sin_port)};
}

// Takes an IPv4 address, also in IPv6 form (::ffff:a.b.c.d). It reads no more than the family's own
// structure.
[[nodiscard]] inline DAT_RETURN parse_ip_address(const DAT_SOCK_ADDR* given, Address& address) noexcept {
  sockaddr_in ipv4{};
  std::memcpy(&ipv4, given, sizeof ipv4);
  if (ipv4.sin_family == AF_INET6) {
    sockaddr_in6 ipv6{};
    std::memcpy(&ipv6, given, sizeof ipv6);
    if (IN6_IS_ADDR_V4MAPPED(&ipv6.sin6_addr)) {
      ipv4 = socket_address({ipv6.sin6_addr.s6_addr32[3]}, ntohs(ipv6.sin6_port));
    }
  }
  if (ipv4.sin_family != AF_INET) return error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  const uint32_t host = ntohl(ipv4.sin_addr.s_addr);
  if (IN_MULTICAST(host) || host == INADDR_BROADCAST) {
    return error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  }
  address = Address::of(ipv4);
  return DAT_SUCCESS;
}

}  // namespace dapple
