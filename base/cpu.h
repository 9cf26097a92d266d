// Processor and scheduler primitives for code that spins.
#pragma once

#include <atomic>
#include <cstddef>

namespace dapple {

inline constexpr size_t cache_line = 64;

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Orders earlier stores before later loads. ThreadSanitizer refuses std::atomic_thread_fence, and has no
// need to see this one, which never carries data.
inline void full_fence() noexcept {
#if defined(__x86_64__)
  asm volatile("lock orl $0, -4(%%rsp)" ::: "memory", "cc");
#elif defined(__aarch64__)
  asm volatile("dmb ish" ::: "memory");
#else
  __sync_synchronize();
#endif
}

// Orders earlier loads and stores before later ones, except stores before loads.
inline void order_fence() noexcept {
#if defined(__x86_64__)
  asm volatile("" ::: "memory");
#else
  full_fence();
#endif
}

inline void compiler_fence() noexcept { asm volatile("" ::: "memory"); }

// Asks for a line that is about to be written.
inline void prefetch_for_write(const void* address) noexcept {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" ::"m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Waits a little longer on each call: spinning, then yielding, then napping. Not a cancellation point.
class Backoff {
 public:
  void wait() noexcept;

 private:
  unsigned rounds_ = 0;
};

// The rare side of an asymmetric fence: it puts a full fence into every running thread, so that the common
// side needs only `compiler_fence`. The kernel may lack or forbid it.
namespace remote_fence {
// Registers this process. It is cheapest before the first thread starts.
void enable() noexcept;
bool available() noexcept;
void in_this_process() noexcept;
// Reaches every process that has called `enable`.
void in_all_processes() noexcept;
}  // namespace remote_fence

}  // namespace dapple
