// An EVD's view of its links: which to poll (source.cpp), and whether its consumer is polling
// (source_attendance.cpp).
#pragma once

#include <span>
#include <vector>

#include "base/aligned.h"
#include "dapl/transport/transport.h"
#include "providers/shm/handshake.h"
#include "providers/shm/turns.h"

namespace dapple::shm {

class Adapter;
class Half;

// All that a poll reads of a half with nothing to do.
struct Lookout {
  const std::atomic<uint64_t>* header;
  const void* also;  // Where the rest of the next message is likely to be. Both lines then travel together.
  Half* half;
  uint8_t serial;

  [[nodiscard]] bool sees_something() const noexcept {
    return static_cast<uint8_t>(header->load(std::memory_order_relaxed)) == serial;
  }
};

// Halves that have been busy are hot, and every poll looks at them. The others mark themselves on the board.
class ShmSource final : public Source, public OwnsItsLines {
 public:
  ShmSource(Adapter& adapter, Lock& lock);
  ~ShmSource() override;

  [[nodiscard]] Lock& lock() const noexcept { return lock_; }

  [[nodiscard]] bool has_links() const noexcept { return halves_.size() != free_indices_.size(); }

  // Without the lock. If so, the consumer or the next check of its attendance will find what has been marked.
  [[nodiscard]] bool is_being_polled() const noexcept {
    return board_.attendance.load() == Attendance::polling;
  }

  void poll() noexcept override;
  void drain() noexcept override { drain_all(); }
  void set_attendance(Attendance attendance) noexcept override;
  [[nodiscard]] std::atomic<uint32_t>* futex() noexcept override { return &board_.futex; }

  // ---- For its halves ----

  [[nodiscard]] uint32_t board_index() const noexcept { return board_index_; }
  [[nodiscard]] Attendance attendance() const noexcept { return attendance_; }
  // Whether the pass before this one was a poll that found a receive.
  [[nodiscard]] bool is_in_a_run() const noexcept { return passes_ == run_goes_on_at_; }
  ExpectedTurns& turns() noexcept { return turns_; }

  uint32_t attach(Half& half);
  void detach(Half& half) noexcept;
  // Makes it hot. The caller publishes the change.
  void warm(Half& half) noexcept;
  // Every half that a peer has had anything for. The list only grows until the next poll or drain ends.
  std::span<const Lookout> busy_halves() noexcept;
  // For a post that is waiting for a peer, which may be waiting for this side in the same way.
  void poll_inbound() noexcept;
  // Orders a change of bell flags or attendance before the look that follows it.
  static void fence_after_changes(bool stopped_streaming) noexcept;

 private:
  bool drain_all() noexcept;
  void warm_marked() noexcept;
  void end_pass() noexcept;
  void cool_idle() noexcept;
  void unlist(Half& half) noexcept;
  void show(Attendance attendance) noexcept;
  void attend() noexcept;
  void schedule_check() noexcept;
  void check_attendance() noexcept;

  AttendanceRecord record_;
  uint32_t passes_ = 0;  // Polls and drains.
  uint32_t run_goes_on_at_ = UINT32_MAX;
  Attendance attendance_ = Attendance::absent;
  uint32_t first_to_poll_ = 0;
  std::vector<Lookout> lookouts_;  // Of the hot halves, with room for all.
  uint32_t board_index_;
  Board& board_;
  Adapter& adapter_;
  Lock& lock_;
  std::vector<Half*> halves_;
  std::vector<uint32_t> free_indices_;
  ExpectedTurns turns_;

  bool checking_ = false;
  alignas(cache_line) Timer check_timer_;  // The progress thread writes these.
  Task start_checks_;
};

}  // namespace dapple::shm
