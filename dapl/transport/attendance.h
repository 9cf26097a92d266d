// How a consumer will learn that work has finished, and how a transport comes to believe that it is polling.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/reactor.h"

namespace dapple {

// Shared memory shows this to peers, so the values are part of its protocol.
enum class Attendance : uint32_t {
  absent,    // It will not, until it next calls. Work that must advance is left to the progress thread.
  polling,   // By looking, so nobody need be told.
  sleeping,  // By being woken, through the source's descriptor or futex.
  sleeping_for_solicited,  // The same, but successful unsolicited receives need not wake it.
  watched,                 // Through the progress thread, which the transport has drain the source.
};

// Leaving work to a polling consumer is the quickest way, but work is stranded if the consumer then stops
// calling, until the progress thread notices. Some clients dequeue once and then spin on their buffer. So a
// consumer counts as polling only after a number of calls, which each stranding raises and time spent
// polling lowers. The calls need the transport's lock unless they say otherwise.
class AttendanceRecord {
 public:
  explicit AttendanceRecord(uint32_t highest_bar = 1U << 21) noexcept : highest_bar_{highest_bar} {}

  void count_call() noexcept { calls_.store(calls() + 1, std::memory_order_relaxed); }
  // For an absent consumer.
  [[nodiscard]] bool has_called_enough() const noexcept { return calls() - calls_when_left_ >= bar_; }
  [[nodiscard]] bool is_clean() const noexcept { return bar_ == lowest_bar; }

  // The consumer begins, or ceases, to count as polling.
  void arrived() noexcept {
    if (!is_clean()) arrived_at_ = Clock::now();
  }
  void left(bool was_polling = true) noexcept {
    calls_when_left_ = calls();
    if (!was_polling || is_clean()) return;
    stayed_ += Clock::now() - arrived_at_;
    bar_ = std::max(bar_ >> std::min<Clock::rep>(stayed_ / stay_per_halving, 31), lowest_bar);
    stayed_ %= stay_per_halving;
  }
  // It has left, and work was waiting for it.
  void stranded_work() noexcept { bar_ = std::min(bar_ * 8, highest_bar_); }

  // For the progress thread, which takes no lock for it and so leaves a poller its lock's bias.
  [[nodiscard]] bool has_called_since_last_look() noexcept {
    const uint32_t now = calls();
    return std::exchange(calls_at_last_look_, now) != now;
  }

 private:
  static constexpr uint32_t lowest_bar = 8;
  static constexpr std::chrono::milliseconds stay_per_halving{5};

  [[nodiscard]] uint32_t calls() const noexcept { return calls_.load(std::memory_order_relaxed); }

  std::atomic<uint32_t> calls_{0};
  uint32_t calls_when_left_ = 0;
  uint32_t bar_ = lowest_bar;
  uint32_t highest_bar_;
  uint32_t calls_at_last_look_ = 0;
  Clock::time_point arrived_at_;
  Clock::duration stayed_{};
};

}  // namespace dapple
