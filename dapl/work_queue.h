// An endpoint's requests or receives, from posting to completion.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/export.h"
#include "dapl/work.h"

namespace dapple {

// Numbers the work of one queue. It wraps, and does not start at zero for a new link.
using Sequence = uint32_t;

// The side of a queue that a transport uses, always under the lock of the queue's EVD. Work finishes in
// posting order. The core turns it into events, applies the completion flags and flushes what is left.
class DAPPLE_EXPORT WorkQueue {
 public:
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // Unfinished work is [finished(), posted()).
  [[nodiscard]] Sequence posted() const noexcept { return posted_; }
  [[nodiscard]] Sequence finished() const noexcept { return finished_; }
  [[nodiscard]] uint32_t outstanding() const noexcept { return posted_ - finished_; }
  [[nodiscard]] uint32_t depth() const noexcept { return depth_; }
  [[nodiscard]] uint32_t max_segments() const noexcept { return max_segments_; }

  // Stays in place until it finishes.
  [[nodiscard]] const Work& operator[](Sequence sequence) const noexcept { return *slot(sequence); }
  [[nodiscard]] const Work& oldest() const noexcept { return *slot(finished_); }

  // For a request of at most `unchecked_inline_size` bytes that has just been posted and must wait: from now
  // on it refers to a copy of `payload`.
  void keep_payload(const std::byte* payload) noexcept;

  // Each of these finishes the oldest work, which must exist. After a failure they finish it as flushed.
  void finish_request() noexcept;
  void finish_receive(Arrival arrival) noexcept;
  // The same within Source::poll_into, for a request or a solicited send. If they return true, the event has
  // gone to the consumer without passing through the EVD.
  bool hand_over_request(DAT_EVENT& event) noexcept;
  bool hand_over_receive(DAT_EVENT& event, uint32_t length) noexcept;
  // Any status but DAT_DTO_ERR_FLUSHED also breaks the connection; the core then halts the link.
  void fail(DAT_DTO_COMPLETION_STATUS status) noexcept;

  // For an endpoint on a shared receive queue: moves one buffer from there to the end of this queue.
  // The first form takes the oldest, and returns false if there is none or this queue is full. The second
  // takes the one that a device chose, by the token given to SharedQueue::offer.
  [[nodiscard]] bool claim_shared() noexcept;
  [[nodiscard]] bool claim_shared(uint32_t token) noexcept;

 protected:
  WorkQueue() = default;
  ~WorkQueue() = default;

  [[nodiscard]] Work* slot(Sequence sequence) const noexcept {
    return reinterpret_cast<Work*>(storage_ + size_t{(sequence - origin_) & mask_} * stride_);
  }

  std::byte* storage_ = nullptr;
  Sequence posted_ = 0;
  Sequence finished_ = 0;
  Sequence origin_ = 0;  // Moves whenever the queue is empty, so that a deep queue stays in the cache.
  uint32_t mask_ = 0;
  uint32_t stride_ = 0;
  uint32_t depth_ = 0;
  uint32_t max_segments_ = 0;
};

}  // namespace dapple
