// Whether the library may touch registered memory with its own instructions. Without a device the memory is
// not pinned, so the client may have unmapped it, and the library installs no signal handler: only the kernel
// can say. Asking costs a system call, or several.
#pragma once

#include <atomic>
#include <cstdint>

namespace dapple {

// How much is asked, from least to most. Up to two pages are always probed whole.
enum class Probe {
  never,      // The kernel will do the copying, and reports a bad page itself.
  first_use,  // As `ends`, unless the grant has passed before: asking would be most of the cost.
  ends,       // Whether every page is mapped, and the protection of the first and the last.
  long_ends,  // The same with as much of each end as libfabric's providers copy by themselves.
  whole,
};

// What a grant has passed before. They fit beside its rights.
inline constexpr uint32_t seen_readable = 0x100;
inline constexpr uint32_t seen_writable = 0x200;

bool ask_kernel(Probe probe, std::atomic<uint32_t>& seen, uint64_t address, uint64_t length,
                bool writing) noexcept;

[[nodiscard]] inline bool passes(Probe probe, std::atomic<uint32_t>& seen, uint64_t address, uint64_t length,
                                 bool writing) noexcept {
  if (probe == Probe::never) return true;
  const bool passed_before =
      (seen.load(std::memory_order_relaxed) & (writing ? seen_writable : seen_readable)) != 0;
  if (probe == Probe::first_use && passed_before) [[likely]]
    return true;
  return ask_kernel(probe, seen, address, length, writing);
}

}  // namespace dapple
