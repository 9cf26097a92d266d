#pragma once

#include <cstddef>
#include <string>

namespace dapple::datinfo {

inline constexpr size_t transfer_size = 256 << 10;

struct Transfer {
  std::string adapter;
  std::string error;  // Empty if it worked.
};

// Connects two processes over the adapter, then sends, writes and reads `transfer_size` bytes, comparing
// each.
Transfer try_transfer(const std::string& adapter);

}  // namespace dapple::datinfo
