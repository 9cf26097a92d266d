// Numbers in stock's messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace dapple::verbs {

template <class Number>
Number get(std::span<const std::byte> bytes, size_t offset) {
  uint32_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, sizeof(Number)))
    value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<Number>(value);
}

template <class Number>
void put(std::span<std::byte> bytes, size_t offset, Number number) {
  auto value = static_cast<uint32_t>(number);
  for (size_t index = sizeof(Number); index-- != 0; value >>= 8)
    bytes[offset + index] = static_cast<std::byte>(value);
}

}  // namespace dapple::verbs
