// The core's side of a work queue: admitting work, and turning what finishes into events.
#pragma once

#include <vector>

#include "base/aligned.h"
#include "dapl/counters.h"
#include "dapl/evd.h"
#include "dapl/work_queue.h"

namespace dapple {

class Ep;

inline constexpr uint32_t known_completion_flags =
    DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;

constexpr uint32_t work_stride(uint32_t max_segments) {
  return static_cast<uint32_t>(sizeof(Work) + max_segments * sizeof(Segment));
}

// Field by field, as the client has just written them: see Event.
inline Segment read_segment(const volatile Segment& given) noexcept {
  return {given.virtual_address, given.segment_length, given.lmr_context};
}

inline void set_only_segment(Work& work, const Segment& segment) noexcept {
  *reinterpret_cast<Segment*>(&work + 1) = read_segment(segment);
  work.segment_count = 1;
  work.length = segment.segment_length;
}

// Copies a client's segments behind `work`, leaving out empty ones, and returns their total length. Their
// number has been checked.
inline uint64_t gather(Work& work, const Segment* given, uint32_t count) noexcept {
  auto* kept = reinterpret_cast<Segment*>(&work + 1);
  uint64_t total = 0;
  uint16_t used = 0;
  for (uint32_t index = 0; index < count; ++index) {
    const Segment segment = read_segment(given[index]);
    if (segment.segment_length == 0) continue;
    kept[used++] = segment;
    total += segment.segment_length;
  }
  work.segment_count = used;
  // Only a receive may be longer, and no message can fill it.
  work.length = static_cast<uint32_t>(std::min<uint64_t>(total, UINT32_MAX));
  return total;
}

// Everything here is under the EVD's lock, unless it says otherwise.
class Queue final : public WorkQueue {
 public:
  enum class Mode {
    refusing,  // Posts fail with the endpoint's state.
    accepting,
    datagrams_only,
    flushing,  // Posts succeed, and complete at once as flushed.
  };

  // A queue's size and storage, made ready in advance so that adopting it cannot fail.
  struct Shape {
    Shape(Side side, Evd& evd, uint32_t depth, uint32_t max_segments, uint32_t notification_model);

    Evd& evd;
    uint32_t depth;
    uint32_t max_segments;
    uint32_t notification_model;  // The endpoint's completion flags for this direction.
    uint32_t stride;
    Lines<std::byte> storage;
  };

  Queue(Ep& ep, Side side) noexcept;

  // Under the locks of the old and the new EVD. Posted work must fit.
  void adopt(Shape shape) noexcept;
  [[nodiscard]] bool fits(uint32_t depth, uint32_t max_segments) const noexcept;

  [[nodiscard]] Evd& evd() const noexcept { return *evd_; }
  [[nodiscard]] bool solicited_only() const noexcept { return solicited_only_; }
  QueueCounters& counters() noexcept { return counters_; }

  // ---- Posting: admit, prepare, fill in, start ----

  [[nodiscard]] bool admits_easily() const noexcept {
    return outstanding() < easy_limit_ && !evd_->backlogged();
  }
  [[nodiscard]] DAT_RETURN admit() noexcept {
    return admits_easily() ? DAT_RETURN{DAT_SUCCESS} : admit_slowly();
  }
  [[nodiscard]] DAT_RETURN admit_datagram() noexcept;
  Work& prepare(Op op, DAT_DTO_COOKIE cookie, uint32_t flags) noexcept {
    Work& work = *slot(posted_);
    work.cookie = cookie.as_64;
    work.op = op;
    work.flags = static_cast<uint8_t>(flags & honoured_flags_);
    return work;
  }
  // `op` is the work's own, repeated so that it can be a constant.
  [[gnu::always_inline]] void start(Op op, const Work& work) noexcept {
    ++posted_;
    counters_[static_cast<size_t>(op)].add(work.length);
    if (link_ == nullptr) [[unlikely]]
      return flush_if_disconnected();
    op == Op::receive ? link_->start_receive(work) : link_->start_request(work);
  }

  // The link to offer an admitted request to before posting it, if there is one. See Link::send_at_once.
  [[nodiscard]] Link* short_cut() const noexcept {
    return short_cut_ != nullptr && posted_ == finished_ && evd_->has_free_slot() ? short_cut_ : nullptr;
  }
  void complete_at_once(Op op, DAT_DTO_COOKIE cookie, uint32_t flags, uint32_t length) noexcept {
    counters_[static_cast<size_t>(op)].add(length);
    report_request(op, cookie.as_64, flags & honoured_flags_, length);
  }

  // ---- The connection's life ----

  void set_mode(Mode mode) noexcept;
  void attach(Link* link) noexcept;
  // Keeps completions back while the connection is not yet established.
  void hold() noexcept;
  [[nodiscard]] bool holds_arrivals() const noexcept;
  void release_held() noexcept;
  // Undoes the flushes of an attempt that will be repeated.
  void forget_held() noexcept;
  // Reports to the endpoint once nothing is outstanding.
  void report_when_empty() noexcept { draining_ = true; }
  [[nodiscard]] bool faulted() const noexcept { return faulted_; }
  // Completes everything as flushed, and leaves the queue ready for another connection.
  void flush() noexcept;
  // Drops everything without events.
  void discard() noexcept;

  // A receive queue's high watermarks. Either may fire at once.
  void set_watermarks(uint32_t soft, uint32_t hard) noexcept;

 private:
  friend WorkQueue;
  struct Held {
    Event event;
    bool notifying;
    bool flushed;
  };

  void retire_oldest() noexcept {
    if (++finished_ == posted_) origin_ = finished_;
  }
  // These two are for plain successes, when the EVD has a free slot.
  void report(uint64_t cookie, uint32_t length, DAT_DTOS operation) noexcept {
    evd_->free_slot().set_completion(ep_handle_, cookie, DAT_DTO_SUCCESS, length, operation, 0);
  }
  void report_request(Op op, uint64_t cookie, uint32_t flags, uint32_t length) noexcept {
    if ((flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0) return IdlePolling::worked();
    report(cookie, length, op == Op::send ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE);
    evd_->announce([&] { return (flags & DAT_COMPLETION_UNSIGNALLED_FLAG) == 0; });
  }
  void describe_success(DAT_EVENT& event, uint64_t cookie, uint32_t length,
                        DAT_DTOS operation) const noexcept {
    event.event_data.dto_completion_event_data = {ep_handle_, {.as_64 = cookie}, DAT_DTO_SUCCESS,
                                                  length,     operation,         0};
  }
  void finish_unusual_request() noexcept;
  void finish_unusual_receive(Arrival arrival) noexcept;
  void finish(DAT_DTO_COMPLETION_STATUS status, Arrival arrival) noexcept;
  [[nodiscard]] Event event_for(const Work& work, DAT_DTO_COMPLETION_STATUS status,
                                Arrival arrival) const noexcept;
  [[nodiscard]] bool notifies(const Work& work, bool solicited) const noexcept {
    return (work.flags & DAT_COMPLETION_UNSIGNALLED_FLAG) == 0 && (solicited || !solicited_only_);
  }
  DAT_RETURN admit_slowly() noexcept;
  DAT_RETURN make_room() noexcept;
  void flush_if_disconnected() noexcept;
  void check_watermarks(uint32_t held) noexcept;
  void update_easy_limit() noexcept;
  bool claim(const uint32_t* token) noexcept;

  Evd* evd_ = nullptr;
  Link* link_ = nullptr;
  Link* short_cut_ = nullptr;
  DAT_EP_HANDLE ep_handle_;
  uint32_t easy_limit_ = 0;  // With fewer outstanding, a post needs no further thought.
  uint32_t honoured_flags_ = 0;
  bool solicited_only_ = false;
  bool holding_ = false;
  bool stopped_ = false;  // Something failed, so the rest is flushed.
  bool draining_ = false;
  bool faulted_ = false;
  Side side_;
  Mode mode_ = Mode::refusing;
  QueueCounters counters_{};

  Ep& ep_;
  uint32_t soft_watermark_ = UINT32_MAX;
  uint32_t hard_watermark_ = UINT32_MAX;
  std::vector<Held> held_;
  Sequence first_held_ = 0;
  Lines<std::byte> owned_storage_;
};

}  // namespace dapple
