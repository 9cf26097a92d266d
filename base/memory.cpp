#include "base/memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace dapple {

// MS_ASYNC does nothing but look for holes. The raw call is not a cancellation point.
bool is_mapped(uint64_t address, uint64_t length) noexcept {
  static const auto page_size = static_cast<uint64_t>(getpagesize());
  const uint64_t start = address & ~(page_size - 1);
  if (address + length < address) return false;
  return length == 0 || syscall(SYS_msync, start, address + length - start, MS_ASYNC) == 0;
}

}  // namespace dapple
