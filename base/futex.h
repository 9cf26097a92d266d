// Futex words, which may lie in shared memory.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>

namespace dapple {

inline void futex_wake(std::atomic<uint32_t>& word, int threads = INT_MAX) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE, threads, nullptr, nullptr, 0);
}

// Wakes a thread that sleeps, or is about to, for as long as the word is 1.
inline void futex_release(std::atomic<uint32_t>& word) noexcept {
  if (word.exchange(0) != 0) futex_wake(word);
}

}  // namespace dapple
