#pragma once

#include <chrono>

namespace dapple::tool {

class Stopwatch {
 public:
  void restart() { start_ = Clock::now(); }
  [[nodiscard]] double microseconds() const {
    return std::chrono::duration<double, std::micro>{Clock::now() - start_}.count();
  }
  [[nodiscard]] double seconds() const { return microseconds() / 1e6; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace dapple::tool
