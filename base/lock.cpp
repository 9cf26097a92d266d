#include "base/lock.h"

namespace dapple {
namespace {

__attribute__((tls_model("initial-exec"))) constinit thread_local bool declines_bias = false;

}  // namespace

void Lock::decline_bias_in_this_thread() noexcept { declines_bias = true; }

[[gnu::noinline]] void Lock::lock_shared_flag() noexcept {
  // Long enough to pay for the revocation that may follow.
  constexpr uint16_t streak_for_bias = 1024;

  Backoff backoff;
  while (flag_.exchange(true, std::memory_order_acquire)) {
    while (flag_.load(std::memory_order_relaxed)) backoff.wait();
  }

  void* const self = __builtin_thread_pointer();
  void* const usual = usual_thread_.load(std::memory_order_relaxed);
  if (biased_.load(std::memory_order_relaxed)) {
    biased_.store(false, std::memory_order_relaxed);
    if (usual != self) remote_fence::in_this_process();
    while (entered_.load(std::memory_order_acquire)) backoff.wait();
  }
  holds_flag_ = true;

  const auto thread = static_cast<uint16_t>(reinterpret_cast<uintptr_t>(self) >> 12);
  streak_ = thread == last_thread_ ? static_cast<uint16_t>(streak_ + 1) : uint16_t{0};
  last_thread_ = thread;
  if (streak_ == streak_for_bias) {
    streak_ = 0;
    if ((usual == nullptr || usual == self) && !declines_bias && remote_fence::available()) {
      usual_thread_.store(self, std::memory_order_relaxed);
      biased_.store(true, std::memory_order_relaxed);
    }
  }
}

}  // namespace dapple
