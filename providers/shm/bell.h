// Telling one half of the peer's link that there is something for it. The other side is in half.h, and
// test/models/wakeup.pml checks the two together.
#pragma once

#include "providers/shm/handshake.h"
#include "providers/shm/layout.h"
#include "providers/shm/peer.h"

namespace dapple::shm {

class Bell {
 public:
  // `rung` is set while a doorbell is on its way over `socket`.
  Bell(const std::atomic<uint32_t>& bell_flags, std::atomic<uint32_t>& rung, const Fd& socket) noexcept
      : bell_flags_{bell_flags}, rung_{rung}, socket_{socket} {}

  void open(const Peer& peer, BellAddress address) noexcept {
    board_ = &peer.board(address.board);
    mark_ = address.mark;
  }

  [[nodiscard]] Attendance attendance() const noexcept {
    return board_->attendance.load(std::memory_order_relaxed);
  }

  // Call after publishing something. If it is not `urgent`, it can wait for an absent consumer's next poll.
  // Returns false if the peer has closed, in which case it may never see what was published.
  bool ring(bool urgent = true) noexcept { return is_needless() || ring_with_fence(urgent); }
  // The first half of that.
  [[nodiscard]] bool is_needless() const noexcept {
    compiler_fence();  // Pairs with the remote fence in ShmSource::fence_after_changes.
    return bell_flags_.load(std::memory_order_relaxed) == streaming;
  }

 private:
  bool ring_with_fence(bool urgent) noexcept;

  const std::atomic<uint32_t>& bell_flags_;
  std::atomic<uint32_t>& rung_;
  const Fd& socket_;
  Board* board_ = nullptr;
  uint32_t mark_ = 0;
};

}  // namespace dapple::shm
