// The 64 bits that a work request carries to its completion.
#pragma once

#include <cstdint>

namespace dapple::verbs {

struct WorkId {
  enum Kind : uint32_t {
    request,
    receive,
    shared_receive,  // `number` is the core's token, and the completion names the queue pair.
    marker,          // An empty write of our own, which reports the requests before it.
    bind,
  };

  // `slot` is a queue pair's place in its completion source.
  static constexpr uint64_t make(Kind kind, uint32_t slot, uint32_t number = 0) noexcept {
    return uint64_t{number} << 32 | slot << 8 | kind;
  }

  [[nodiscard]] constexpr Kind kind() const noexcept { return static_cast<Kind>(bits & 0xff); }
  [[nodiscard]] constexpr uint32_t slot() const noexcept { return static_cast<uint32_t>(bits) >> 8; }
  [[nodiscard]] constexpr uint32_t number() const noexcept { return static_cast<uint32_t>(bits >> 32); }

  uint64_t bits;
};

}  // namespace dapple::verbs
