// Making test data and comparing it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace dapple::tool {

// Every eight bytes depend on the seed and on their place, so misplaced and stale data differ from it.
void fill_pattern(std::span<std::byte> bytes, uint64_t seed);
void fill_solid(std::span<std::byte> bytes, uint8_t value);

// Throws an Error that names `what` and the first wrong byte, unless `got` begins with `wanted`.
void compare(const std::string& what, std::span<const std::byte> got, std::span<const std::byte> wanted);

}  // namespace dapple::tool
