#pragma once

#include <atomic>
#include <cstdint>

#include "base/cpu.h"

namespace dapple::shm {

// Credits ride on messages going the other way. The two halves of a link have different locks, so they pass
// them through these words, each a Credit.
struct CreditExchange {
  alignas(cache_line) std::atomic<uint64_t> to_send{0};
  std::atomic<uint64_t> received{0};
};

}  // namespace dapple::shm
