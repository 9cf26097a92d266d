// The figures of the performance test, and their lines.
#pragma once

#include <cstdint>

#include "dtest/dapltest/command.h"

namespace dapple::tool::dapltest {

// Of durations in microseconds.
struct Summary {
  void add(double duration);

  uint64_t count = 0;
  double total = 0;
  double least = 0;
  double most = 0;
};

// Durations of one call, apart by whether the thread lost its CPU meanwhile.
struct CallTimes {
  [[nodiscard]] double mean() const;

  Summary undisturbed;
  Summary disturbed;
  uint64_t context_switches = 0;
};

struct PerformanceReport {
  void print(const Performance& test) const;

  uint32_t pipeline = 0;
  double seconds = 0;
  double busy_percent = 0;  // Of all the host's CPUs.
  Summary latency;
  CallTimes posts;
  CallTimes reaps;
};

}  // namespace dapple::tool::dapltest
