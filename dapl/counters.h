// What the extension's counters are made from. Counters that no provider keeps read as zero.
#pragma once

#include <dat2/udat.h>

// This one needs the types above.
#include <dat2/dat_ib_extensions.h>

#include <array>
#include <cstdint>

#include "dapl/work.h"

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

// The rest are under an EVD's lock.
struct EvdCounters {
  uint64_t dequeued = 0;
  uint64_t empty_dequeues = 0;
  uint64_t waits = 0;
  uint64_t blocked_waits = 0;
  uint64_t notifications = 0;
};

struct Traffic {
  uint64_t operations = 0;
  uint64_t bytes = 0;

  void add(uint32_t length) noexcept {
    ++operations;
    bytes += length;
  }
};

// By Op. A request queue counts what was posted. A receive queue counts its posts under Op::receive, and
// what arrived under the sender's operation.
using QueueCounters = std::array<Traffic, static_cast<size_t>(Op::receive) + 1>;

// The extension's operations. Each `id` may be the one for all counters.
DAT_RETURN query_counters(DAT_HANDLE handle, int id, uint64_t* values, bool reset);
DAT_RETURN print_counters(DAT_HANDLE handle, int id, bool reset);
DAT_RETURN run_counters(DAT_IA_HANDLE handle, int group, bool running);

}  // namespace dapple
