// Chooses how two processors copy a long transfer, by timing the client's own. No way wins everywhere: it
// depends on the processor, the kernel, the size and how far apart the two cores are.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>

#include "providers/shm/tuning.h"

namespace dapple::shm {

enum class CopyMethod : uint8_t {
  ring_in_steps,  // Each byte is copied twice, in a pipeline. See copy_bulk.
  ring_at_once,
  halves,  // Each side has the kernel copy half.
};

// For transfers of one direction and about one size. Every so often each method gets a few transfers, and the
// one with the best time is used from then on. They come in a row, since a method leaves the buffers in the
// caches where it wants them.
class CopyContest {
 public:
  static constexpr uint32_t methods = 3;
  static constexpr uint32_t trials_each = 4;
  static constexpr uint32_t trials = trials_each * methods;

  [[nodiscard]] CopyMethod winner() const noexcept { return winner_; }

  // Counts a transfer, and returns the method to time on it, if any.
  std::optional<CopyMethod> next_trial() noexcept {
    const uint32_t position = transfers_++ % period;
    if (position < trials) return static_cast<CopyMethod>(position / trials_each);
    if (position == trials) {
      const auto* best = std::ranges::min_element(best_);
      if (*best != untimed) winner_ = static_cast<CopyMethod>(best - best_.data());
      best_.fill(untimed);
    }
    return std::nullopt;
  }

  void record(CopyMethod method, float time_per_byte) noexcept {
    float& best = best_[static_cast<size_t>(method)];
    best = std::min(best, time_per_byte);
  }

 private:
  static constexpr uint32_t period = 512;
  static constexpr float untimed = std::numeric_limits<float>::max();

  std::array<float, methods> best_{untimed, untimed, untimed};
  uint16_t transfers_ = 0;
  CopyMethod winner_ = CopyMethod::ring_in_steps;
};

class CopyTrials {
 public:
  // `length` is that of a long transfer.
  CopyContest& contest(uint32_t length, bool reading) noexcept {
    const auto doublings = static_cast<size_t>(std::bit_width(length / tuning::smallest_long_transfer / 2));
    return contests_[reading ? 1 : 0][std::min(doublings, sizes - 1)];
  }

 private:
  static constexpr size_t sizes = 7;
  std::array<std::array<CopyContest, sizes>, 2> contests_;
};

}  // namespace dapple::shm
