#pragma once

#include <algorithm>

#include "base/network.h"

namespace dapple {

inline bool is_loopback(in_addr host) noexcept {
  return ntohl(host.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Whether the address is one of this network namespace's. `own` is one that is known to be. Throws a Failure.
inline bool is_this_host(in_addr host, in_addr own) {
  if (host.s_addr == INADDR_ANY || is_loopback(host) || host.s_addr == own.s_addr) return true;
  return std::ranges::any_of(interface_addresses(), [&](const InterfaceAddress& other) {
    return other.address.s_addr == host.s_addr;
  });
}

}  // namespace dapple
