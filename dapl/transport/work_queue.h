// An endpoint's requests or receives, from posting to completion.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/idle_polling.h"
#include "dapl/transport/diagnosis.h"
#include "dapl/transport/event.h"
#include "dapl/transport/fault.h"
#include "dapl/transport/work.h"

namespace dapple {

// Numbers the work of one queue. It wraps, and does not start at zero for a new link.
using Sequence = uint32_t;

struct Traffic {
  uint64_t operations = 0;
  uint64_t bytes = 0;
};

// By Op. A request queue counts what was posted. A receive queue counts its posts under Op::receive, and
// what arrived under the sender's operation.
using QueueCounters = std::array<Traffic, static_cast<size_t>(Op::receive) + 1>;

// The side of a queue that a transport uses, always under the lock of the queue's EVD. Work finishes in
// posting order. The core turns it into events, applies the completion flags and flushes what is left.
class WorkQueue {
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
  // Source::poll_into may pass its event as `taker`. The result says whether the completion has gone there,
  // and not into the EVD.
  bool finish_request(DAT_EVENT* taker = nullptr) noexcept;
  bool finish_receive(Arrival arrival, DAT_EVENT* taker = nullptr) noexcept;
  // This also breaks the connection; the core then halts the link.
  void fail(Fault fault) noexcept { finish_in_general(status_of(fault, oldest().op == Op::receive), {}); }

  // For datstat. Unlike the rest it needs no particular lock, but a link must always call it under the same.
  void count_detour(Detour why, uint32_t length) const noexcept {
    Traffic& traffic = detours_[static_cast<size_t>(why)];
    ++traffic.operations;
    traffic.bytes += length;
  }

  // For an endpoint on a shared receive queue: moves one buffer from there to the end of this queue. It is
  // the one that a device chose, by the token given to SharedQueue::offer, or else the oldest. False if there
  // is none, or this queue is full.
  static constexpr uint32_t oldest_buffer = UINT32_MAX;
  [[nodiscard]] virtual bool claim_shared(uint32_t token) noexcept = 0;

 protected:
  // Reasons for which even a plain success needs `finish_in_general`.
  enum Condition : uint8_t {
    stopped = 1,   // Something failed, so the rest is flushed.
    holding = 2,   // Completions are kept back from the EVD.
    draining = 4,  // The endpoint waits for the queue to empty.
  };

  WorkQueue() = default;
  ~WorkQueue() = default;

  // Every completion but the plain successes. It takes the oldest work off the queue.
  virtual void finish_in_general(DAT_DTO_COMPLETION_STATUS status, Arrival arrival) noexcept = 0;
  // Wakes whoever waits on the EVD or its CNO.
  virtual void notify() noexcept = 0;

  [[nodiscard]] Work* slot(Sequence sequence) const noexcept {
    return reinterpret_cast<Work*>(storage_ + size_t{(sequence - origin_) & mask_} * stride_);
  }
  void retire_oldest() noexcept {
    if (++finished_ == posted_) origin_ = finished_;
  }
  void count(Op op, uint32_t length) noexcept {
    Traffic& traffic = counters_[static_cast<size_t>(op)];
    ++traffic.operations;
    traffic.bytes += length;
  }
  [[nodiscard]] bool notifies(uint32_t flags, bool solicited) const noexcept {
    return (flags & DAT_COMPLETION_UNSIGNALLED_FLAG) == 0 && (solicited || !solicited_only_);
  }

  [[nodiscard]] bool can_report_directly() const noexcept { return conditions_ == 0 && !events_->full(); }
  // Makes the event for a plain success, which is that of a send, an RDMA write or a receive of a send,
  // whether or not the work was ever queued. It needs `can_report_directly`, and returns whether `taker` has
  // the event. Any call out of here is a last step, so that the callers need no stack frame.
  [[gnu::always_inline]] bool report(Op op, uint64_t cookie, uint32_t flags, uint32_t length, bool solicited,
                                     DAT_EVENT* taker) noexcept {
    if (op != Op::receive && (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0) {
      IdlePolling::worked();
      return false;
    }
    const DAT_DTOS operation = op == Op::receive ? DAT_DTO_RECEIVE
                               : op == Op::send  ? DAT_DTO_SEND
                                                 : DAT_DTO_RDMA_WRITE;
    if (taker != nullptr) {
      taker->event_data.dto_completion_event_data = {ep_handle_, {.as_64 = cookie}, DAT_DTO_SUCCESS,
                                                     length,     operation,         0};
      return true;
    }
    events_->append().set_completion(ep_handle_, cookie, DAT_DTO_SUCCESS, length, operation, 0);
    if (events_->listened_to && notifies(flags, solicited)) [[unlikely]]
      notify();
    return false;
  }

  std::byte* storage_ = nullptr;
  EventRing* events_ = nullptr;  // The EVD's.
  Sequence posted_ = 0;
  Sequence finished_ = 0;
  Sequence origin_ = 0;  // Moves whenever the queue is empty, so that a deep queue stays in the cache.
  uint32_t mask_ = 0;
  uint32_t stride_ = 0;
  uint32_t depth_ = 0;
  uint32_t max_segments_ = 0;
  uint8_t conditions_ = 0;
  bool solicited_only_ = false;  // Only solicited arrivals notify.
  DAT_EP_HANDLE ep_handle_ = DAT_HANDLE_NULL;
  QueueCounters counters_{};
  mutable std::array<Traffic, detour_kinds> detours_{};

 private:
  inline bool succeed(Op op, uint32_t length, Arrival arrival, DAT_EVENT* taker) noexcept;
};

}  // namespace dapple
