// The bytes that consumers exchange while they connect.
#pragma once

#include <dat2/udat.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/status.h"

namespace dapple {

using PrivateData = std::span<const std::byte>;
inline constexpr size_t most_private_data = 256;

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
