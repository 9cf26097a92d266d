// The bytes that a batch moves. They depend on its seed and their place, and none is 0, so a byte that is
// missing from a cleared buffer, stale or misplaced shows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dtest/datperf/plan.h"

namespace dapple::tool {

// The last byte of a message. It differs from that of the message before.
constexpr std::byte stamp(uint64_t message) { return static_cast<std::byte>(0x80 | (message & 0x7f)); }

// Both take the batch's whole extent. `first` is the number of the message in the first buffer.
void fill_payload(std::byte* memory, const Batch& batch, uint64_t first);
void verify_payload(const std::byte* memory, const Batch& batch, uint64_t first);

[[noreturn]] void throw_wrong_byte(const Batch& batch, uint64_t message, uint64_t offset, std::byte found,
                                   std::byte expected);

}  // namespace dapple::tool
