// This host's network interfaces.
#pragma once

#include <netinet/in.h>

#include <string>
#include <vector>

namespace dapple {

struct InterfaceAddress {
  std::string name;
  in_addr address{};
  bool up = false;
  bool loopback = false;
};

// One entry for each IPv4 address, in the kernel's order. Throws a Failure.
std::vector<InterfaceAddress> interface_addresses();

std::string to_text(in_addr address);

inline sockaddr_in socket_address(in_addr host, uint16_t port = 0) noexcept {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = host, .sin_zero = {}};
}

}  // namespace dapple
