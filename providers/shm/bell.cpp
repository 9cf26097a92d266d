#include "providers/shm/bell.h"

#include "base/futex.h"

namespace dapple::shm {

[[gnu::noinline]] bool Bell::ring_with_fence(bool urgent) noexcept {
  full_fence();  // Pairs with those that follow each change of bell flags or attendance in half.cpp and
                 // source_attendance.cpp.
  const uint32_t bell_flags = bell_flags_.load(std::memory_order_relaxed);
  if ((bell_flags & closed) != 0) return false;
  if ((bell_flags & awaited) == 0 || board_ == nullptr) return true;
  if ((bell_flags & hot) == 0) {
    board_->marks[mark_ / 64].fetch_or(uint64_t{1} << mark_ % 64);
    board_->marked_words.fetch_or(uint64_t{1} << mark_ / 64);
  }

  const Attendance attendance = board_->attendance.load();
  if (attendance == Attendance::sleeping) {
    futex_release(board_->futex);
  } else if (attendance == Attendance::watched ||
             (attendance == Attendance::absent && urgent && (bell_flags & patient) == 0)) {
    if (rung_.exchange(1) == 0 && send_message(socket_, {.type = Message::Type::doorbell}) != 0)
      rung_.store(0);
  }
  return true;
}

}  // namespace dapple::shm
