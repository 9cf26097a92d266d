#include "dtest/datperf/payload.h"

#include <cinttypes>

#include "dtest/common/error.h"

namespace dapple::tool {
namespace {

// Calls `visit(message, offset, place, value)` for every byte.
template <class Visit>
void each_byte(const Batch& batch, uint64_t first, Visit visit) {
  uint64_t place = 0;
  for (uint64_t message = first; place < batch.extent(); ++message) {
    for (uint64_t offset = 0; offset + 1 < batch.size; ++offset, ++place) {
      const uint64_t mixed = (place + (batch.seed << 32)) * 0x9e3779b97f4a7c15;
      visit(message, offset, place, static_cast<std::byte>((mixed >> 56 ^ mixed >> 32) | 1));
    }
    visit(message, batch.size - 1, place++, stamp(message));
  }
}

}  // namespace

void fill_payload(std::byte* memory, const Batch& batch, uint64_t first) {
  each_byte(Batch{batch}, first,
            [memory](uint64_t, uint64_t, uint64_t place, std::byte value) { memory[place] = value; });
}

void verify_payload(const std::byte* memory, const Batch& batch, uint64_t first) {
  each_byte(batch, first, [&](uint64_t message, uint64_t offset, uint64_t place, std::byte value) {
    if (memory[place] != value) throw_wrong_byte(batch, message, offset, memory[place], value);
  });
}

void throw_wrong_byte(const Batch& batch, uint64_t message, uint64_t offset, std::byte found,
                      std::byte expected) {
  throw Error{format("wrong data: byte %" PRIu64 " of %s %" PRIu64 " (%" PRIu64
                     " bytes) is 0x%02x, not 0x%02x",
                     offset, name_of(batch.operation), message, batch.size, std::to_integer<unsigned>(found),
                     std::to_integer<unsigned>(expected))};
}

}  // namespace dapple::tool
