#include "base/memory.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/valgrind.h"

namespace dapple {
namespace {

// Two cheap system calls that touch the word and do nothing else: the first is refused after the kernel has
// read its mask, and the second ORs in zero atomically.
bool faults(uint64_t word, bool writing) noexcept {
  uint32_t no_waiters = 0;
  const long result = writing ? syscall(SYS_futex, &no_waiters, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                                        FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0x7ff))
                              : syscall(SYS_rt_sigprocmask, -1, word, nullptr, sizeof(uint64_t));
  return word == 0 || (result < 0 && errno == EFAULT);
}

}  // namespace

// MS_ASYNC does nothing but look for holes. The raw call is not a cancellation point.
bool is_mapped(uint64_t address, uint64_t length) noexcept {
  const auto page_size = static_cast<uint64_t>(getpagesize());
  const uint64_t start = address & ~(page_size - 1);
  if (address + length < address) return false;
  if (length != 0 && valgrind::is_running) return valgrind::is_mapped(start, address + length);
  return length == 0 || syscall(SYS_msync, start, address + length - start, MS_ASYNC) == 0;
}

bool is_accessible(uint64_t address, uint64_t length, bool writing) noexcept {
  const auto page_size = static_cast<uint64_t>(getpagesize());
  constexpr int populate_read = 22;  // Since Linux 5.14, and not for device memory.
  constexpr int populate_write = 23;
  const uint64_t start = address & ~(page_size - 1);
  const uint64_t end = address + length;
  if (length == 0 || end < address) return length == 0;
  if (valgrind::is_running) return valgrind::is_accessible(start, end, writing);
  if (end - start > 3 * page_size &&
      syscall(SYS_madvise, start, end - start, writing ? populate_write : populate_read) == 0) {
    return true;
  }
  for (uint64_t word = address & ~uint64_t{7}; word < end; word = (word | (page_size - 1)) + 1) {
    if (faults(word, writing)) return false;
  }
  return true;
}

}  // namespace dapple
