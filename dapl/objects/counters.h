// What the extension's counters are made from. Counters that no provider keeps read as zero.
#pragma once

#include <dat2/udat.h>

// This one needs the types above.
#include <dat2/dat_ib_extensions.h>

#include <array>
#include <cstdint>

namespace dapple {

// Under the adapter's mutex.
class AdapterCounters {
 public:
  void count(DAT_IA_COUNTERS counter) noexcept;
  void count_creation(DAT_HANDLE_TYPE type) noexcept;
  void count_destruction(DAT_HANDLE_TYPE type) noexcept;
  // Starting a group clears it; stopping one freezes it.
  void set_running(DAT_IA_COUNTER_TYPE group, bool running) noexcept;

  std::array<uint64_t, DCNT_IA_ALL_COUNTERS> values{};

 private:
  std::array<bool, DCNT_IA_DIAG + 1> stopped_{};
};

// Under an EVD's lock.
struct EvdCounters {
  uint64_t dequeued = 0;
  uint64_t empty_dequeues = 0;
  uint64_t waits = 0;
  uint64_t blocked_waits = 0;
  uint64_t notifications = 0;
};

}  // namespace dapple
