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

// Wakes a thread that sleeps, or is about to, for as long as the word is 1. One system call both clears and
// wakes: a process that was stopped between the two would make all others think the sleeper awake.
inline void futex_release(std::atomic<uint32_t>& word) noexcept {
  if (word.load() == 0) return;
  syscall(SYS_futex, &word, FUTEX_WAKE_OP, INT_MAX, 0L, &word, FUTEX_OP(FUTEX_OP_SET, 0, FUTEX_OP_CMP_EQ, 0));
}

}  // namespace dapple
