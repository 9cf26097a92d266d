#include "dtest/datperf/timing.h"

#include <algorithm>
#include <numeric>

namespace dapple::tool {

float percentile(std::vector<float>& values, unsigned percent) {
  const size_t rank = std::max<size_t>((values.size() * percent + 99) / 100, 1);
  const auto chosen = values.begin() + static_cast<ptrdiff_t>(rank - 1);
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

Latency Laps::finish(int trips) {
  const double microseconds = stopwatch_.microseconds() / trips;
  const double per_tick = microseconds / std::max(std::accumulate(laps_.begin(), laps_.end(), 0.0), 1.0);
  return {.iterations = laps_.size(),
          .median = percentile(laps_, 50) * per_tick,
          .p99 = percentile(laps_, 99) * per_tick,
          .mean = microseconds / static_cast<double>(laps_.size())};
}

}  // namespace dapple::tool
