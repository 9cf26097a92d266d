// What an initiator has learnt about leaving work to a target that claims to be polling.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace dapple::shm {

// A target that dequeues now and then, and otherwise spins on its memory, also counts as polling. So until
// it has earned trust, a post waits to see its work done.
class TargetRecord {
 public:
  // Each miss doubles the number of requests for which the target is not even asked.
  [[nodiscard]] bool worth_asking() noexcept {
    if (skips_left_ == 0) return true;
    --skips_left_;
    return false;
  }
  [[nodiscard]] bool trusted() const noexcept { return served_ >= bar_; }
  // How much longer the initiator waits for a target with a long record: a small part of the system calls
  // that it has saved.
  [[nodiscard]] std::chrono::nanoseconds grace() const noexcept {
    return std::chrono::nanoseconds{std::min<uint64_t>(unmissed_, most_graced) * 250};
  }
  [[nodiscard]] uint32_t misses() const noexcept { return misses_; }

  void served() noexcept {
    penalty_ /= 2;
    ++unmissed_;
    if (++served_ == bar_ * steady_factor) [[unlikely]]
      served_ = bar_ = std::max(bar_ / 2, lowest_bar);
  }
  // The initiator had to take work back.
  void missed() noexcept {
    ++misses_;
    unmissed_ = 0;
    served_ = 0;
    skips_left_ = penalty_;
    penalty_ = std::min(penalty_ * 2 + 1, most_skips);
  }
  // A post trusted the target and returned, and the work then waited for the target's progress thread.
  void stranded() noexcept {
    served_ = 0;
    bar_ = std::min(bar_ * 4, highest_bar);
  }

 private:
  static constexpr uint32_t most_skips = 255;
  static constexpr uint32_t lowest_bar = 32;
  static constexpr uint32_t highest_bar = 1U << 15;
  static constexpr uint32_t most_graced = 400;
  static constexpr uint32_t steady_factor = 8;

  uint32_t served_ = 0;  // In a row.
  uint32_t bar_ = lowest_bar;
  uint32_t skips_left_ = 0;
  uint32_t penalty_ = 0;
  uint32_t misses_ = 0;
  uint64_t unmissed_ = 0;
};

}  // namespace dapple::shm
