#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/status.h"
#include "dapl/transport.h"

namespace dapple {

// An IPv4 address that clients get a pointer to. Some copy a whole sockaddr_in6 from there.
struct Address {
  sockaddr_in ipv4{};
  std::array<std::byte, sizeof(sockaddr_storage) - sizeof(sockaddr_in)> padding{};

  DAT_IA_ADDRESS_PTR pointer() noexcept { return reinterpret_cast<DAT_IA_ADDRESS_PTR>(&ipv4); }
};

// Reads a client's address, which is argument number `position`.
[[nodiscard]] inline DAT_RETURN read_address(const DAT_SOCK_ADDR* given, int position, sockaddr_in& address) {
  if (given == nullptr) return invalid_argument(position);
  std::memcpy(&address, given, sizeof address);
  if (address.sin_family != AF_INET) return error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
  const uint32_t host = ntohl(address.sin_addr.s_addr);
  if (IN_MULTICAST(host) || host == INADDR_BROADCAST) {
    return error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  }
  return DAT_SUCCESS;
}

// Reads a client's private data, whose size is argument number `position` and whose pointer is the next.
[[nodiscard]] inline DAT_RETURN read_private_data(DAT_COUNT size, const void* bytes, uint32_t limit,
                                                  int position, PrivateData& data) {
  if (size < 0 || static_cast<uint32_t>(size) > limit) return invalid_argument(position);
  if (size > 0 && bytes == nullptr) return invalid_argument(position + 1);
  data = {static_cast<const std::byte*>(bytes), static_cast<size_t>(size)};
  return DAT_SUCCESS;
}

// Private data that clients get a pointer to. They may read as much as they expect, so it is zero-padded.
class PrivateBuffer {
 public:
  void assign(PrivateData data) noexcept {
    size_ = std::min(data.size(), bytes_.size());
    std::fill(std::copy_n(data.begin(), size_, bytes_.begin()), bytes_.end(), std::byte{});
  }
  [[nodiscard]] PrivateData view() const noexcept { return {bytes_.data(), size_}; }
  [[nodiscard]] DAT_COUNT size() const noexcept { return static_cast<DAT_COUNT>(size_); }
  void* pointer() noexcept { return bytes_.data(); }

 private:
  size_t size_ = 0;
  std::array<std::byte, most_private_data> bytes_{};
};

}  // namespace dapple
