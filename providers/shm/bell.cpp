#include "providers/shm/bell.h"

#include "base/futex.h"

namespace dapple::shm {

[[gnu::noinline]] bool Bell::ring_with_fence(bool urgent) noexcept {
  full_fence();  // Pairs with those that follow each change of interest or attendance in half.cpp and
                 // source.cpp.
  const uint32_t interest = interest_.load(std::memory_order_relaxed);
  if ((interest & closed) != 0) return false;
  if ((interest & awaited) == 0 || board_ == nullptr) return true;
  if ((interest & hot) == 0) {
    board_->marks[mark_ / 64].fetch_or(uint64_t{1} << mark_ % 64);
    board_->marked_words.fetch_or(uint64_t{1} << mark_ / 64);
  }

  const Attendance attendance = board_->attendance.load();
  if (attendance == Attendance::sleeping) {
    futex_release(board_->futex);
  } else if (attendance == Attendance::watching ||
             (attendance == Attendance::absent && urgent && (interest & patient) == 0)) {
    if (rung_.exchange(1) == 0 && send_message(socket_, {.type = Message::Type::doorbell}) != 0)
      rung_.store(0);
  }
  return true;
}

}  // namespace dapple::shm
