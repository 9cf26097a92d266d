// Timing that is cheap enough to do for every message.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "dtest/common/stopwatch.h"

namespace dapple::tool {

// The processor's own counter. Its rate is learnt from each run.
inline uint64_t ticks() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t value = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
  return value;
#else
  return static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
#endif
}

// In microseconds.
struct Latency {
  uint64_t iterations = 0;
  double median = 0;
  double p99 = 0;
  double mean = 0;
};

// Times `count` laps of a loop. Laps lie end to end, so no time goes uncounted.
class Laps {
 public:
  explicit Laps(uint64_t count) : laps_(count) {}

  void start() {
    stopwatch_.restart();
    last_ = ticks();
  }

  void lap() {
    const uint64_t now = ticks();
    laps_[taken_++] = static_cast<float>(static_cast<int64_t>(now - last_));
    last_ = now;
  }

  // Call it straight after the last lap. `trips` is 2 where a lap is there and back.
  Latency finish(int trips);

 private:
  std::vector<float> laps_;
  size_t taken_ = 0;
  uint64_t last_ = 0;
  Stopwatch stopwatch_;
};

// The smallest of `values` that `percent` of them do not exceed. Reorders them.
float percentile(std::vector<float>& values, unsigned percent);

}  // namespace dapple::tool
