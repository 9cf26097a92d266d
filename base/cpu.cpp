#include "base/cpu.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace dapple {
namespace {

std::atomic<bool> fences_available{false};

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

void nap(long nanoseconds) {
  const timespec duration{0, nanoseconds};
  syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &duration, nullptr);
}

// A process that forbids membarrier after using it leaves only time to drain the other store buffers.
void fence_with(int command) {
  if (membarrier(command)) return;
  fences_available.store(false, std::memory_order_relaxed);
  nap(1'000'000);
}

}  // namespace

void Backoff::wait() noexcept {
  constexpr unsigned spins = 128;
  constexpr unsigned yields = 32;
  if (rounds_ < spins) {
    cpu_relax();
  } else if (rounds_ < spins + yields) {
    sched_yield();
  } else {
    nap(50'000);
    return;
  }
  ++rounds_;
}

namespace remote_fence {

void enable() noexcept {
  fences_available.store(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                             membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED),
                         std::memory_order_relaxed);
}

bool available() noexcept { return fences_available.load(std::memory_order_relaxed); }
void in_this_process() noexcept { fence_with(MEMBARRIER_CMD_PRIVATE_EXPEDITED); }
void in_all_processes() noexcept { fence_with(MEMBARRIER_CMD_GLOBAL_EXPEDITED); }

}  // namespace remote_fence
}  // namespace dapple
