#include "dtest/common/pattern.h"

#include <algorithm>
#include <cstring>

#include "dtest/common/error.h"

namespace dapple::tool {
namespace {

constexpr uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;

// One to one, so no two words of a pattern are alike.
constexpr uint64_t scramble(uint64_t word) {
  word *= golden_ratio;
  return word ^ word >> 29;
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, uint64_t seed) {
  uint64_t counter = scramble(scramble(seed + 1));
  std::byte* next = bytes.data();
  size_t left = bytes.size();
  for (; left >= sizeof counter; next += sizeof counter, left -= sizeof counter) {
    const uint64_t word = scramble(counter++);
    std::memcpy(next, &word, sizeof word);
  }
  const uint64_t tail = scramble(counter);
  if (left != 0) std::memcpy(next, &tail, left);
}

void fill_solid(std::span<std::byte> bytes, uint8_t value) {
  if (!bytes.empty()) std::memset(bytes.data(), value, bytes.size());
}

void compare(const std::string& what, std::span<const std::byte> got, std::span<const std::byte> wanted) {
  if (wanted.empty() || std::memcmp(got.data(), wanted.data(), wanted.size()) == 0) return;
  const auto [right, wrong] = std::mismatch(wanted.begin(), wanted.end(), got.begin());
  if (right == wanted.end()) throw Error{"data mismatch in " + what + ": it changed while it was compared"};
  throw Error{format("data mismatch in %s: byte %td of %zu is 0x%02x, not 0x%02x", what.c_str(),
                     right - wanted.begin(), wanted.size(), static_cast<unsigned>(*wrong),
                     static_cast<unsigned>(*right))};
}

}  // namespace dapple::tool
