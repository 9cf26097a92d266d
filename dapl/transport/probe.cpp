#include "dapl/transport/probe.h"

#include <algorithm>

#include "base/memory.h"

namespace dapple {

[[gnu::noinline]] bool ask_kernel(Probe probe, std::atomic<uint32_t>& seen, uint64_t address, uint64_t length,
                                  bool writing) noexcept {
  constexpr uint64_t two_pages = 8192;
  const uint64_t end = probe == Probe::whole ? length : probe == Probe::long_ends ? 9000 : 1;
  const bool passed = length <= std::max(2 * end, two_pages)
                          ? is_accessible(address, length, writing)
                          : is_mapped(address, length) && is_accessible(address, end, writing) &&
                                is_accessible(address + length - end, end, writing);
  const uint32_t use = writing ? seen_writable : seen_readable;
  if (passed && length != 0 && (seen.load(std::memory_order_relaxed) & use) == 0)
    seen.fetch_or(use, std::memory_order_relaxed);
  return passed;
}

}  // namespace dapple
