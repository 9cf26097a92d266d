// The core's side of a work queue: admitting work, and turning what finishes into events.
#pragma once

#include <vector>

#include "base/aligned.h"
#include "dapl/events/evd.h"
#include "dapl/queues/owner.h"
#include "dapl/transport/work_queue.h"

namespace dapple {

inline constexpr uint32_t known_completion_flags =
    DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
    DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
    DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;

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

  // `srq` is null unless this queue draws on one.
  Queue(QueueOwner& owner, Side side, Srq* srq) noexcept;

  // Under the locks of the old and the new EVD. Posted work must fit.
  void adopt(Shape shape) noexcept;
  [[nodiscard]] bool fits(uint32_t depth, uint32_t max_segments) const noexcept;

  [[nodiscard]] Evd& evd() const noexcept { return *evd_; }
  [[nodiscard]] bool solicited_only() const noexcept { return solicited_only_; }
  QueueCounters& counters() noexcept { return counters_; }

  // ---- Posting: admit, prepare, fill in, start ----

  // Admitting finds out whether the endpoint's state allows a post, and whether there is room for it.
  [[nodiscard]] bool admits_easily() const noexcept {
    return outstanding() < easy_limit_ && !events_->backlogged();
  }
  [[nodiscard]] DAT_RETURN admit() noexcept {
    return admits_easily() ? DAT_RETURN{DAT_SUCCESS} : admit_slowly();
  }
  [[nodiscard]] DAT_RETURN admit_datagram(bool has_peers) noexcept;
  // The next slot of the queue, which counts as posted only once it is started.
  Work& prepare(Op op, DAT_DTO_COOKIE cookie, uint32_t flags) noexcept {
    Work& work = *slot(posted_);
    work.cookie = cookie.as_64;
    work.op = op;
    work.flags = static_cast<uint8_t>(flags & honoured_flags_);
    return work;
  }
  // Hands the work to the transport. `op` is the work's own, repeated so that it can be a constant.
  [[gnu::always_inline]] void start(Op op, const Work& work) noexcept {
    ++posted_;
    count(op, work.length);
    if (link_ == nullptr) [[unlikely]]
      return flush_if_disconnected();
    op == Op::receive ? link_->start_receive(work) : link_->start_request(work);
  }

  // The link to offer an admitted request to before posting it, if there is one. See Link::send_at_once.
  [[nodiscard]] Link* short_cut() const noexcept {
    return short_cut_ != nullptr && posted_ == finished_ && can_report_directly() ? short_cut_ : nullptr;
  }
  [[gnu::always_inline]] void complete_at_once(Op op, DAT_DTO_COOKIE cookie, uint32_t flags,
                                               uint32_t length) noexcept {
    count(op, length);
    report(op, cookie.as_64, flags & honoured_flags_, length, true, nullptr);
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
  void report_when_empty() noexcept { conditions_ |= draining; }
  [[nodiscard]] bool faulted() const noexcept { return faulted_; }
  // Completes everything as flushed, and leaves the queue ready for another connection.
  void flush() noexcept;
  // Drops everything without events.
  void discard() noexcept;

  // A receive queue's high watermarks. Either may fire at once.
  void set_watermarks(uint32_t soft, uint32_t hard) noexcept;

  // ---- For the record: under the adapter's mutex, which keeps the storage in place, and no lock ----

  // These return whether anything has changed.
  bool sample(record::Queue& entry) const noexcept;
  bool sample_detours(record::Endpoint& entry) const noexcept;
  // `entry` has just been sampled.
  void sample_oldest(const record::Queue& entry, record::Oldest& oldest, record::Stamp now) const noexcept;

 private:
  struct Held {
    Event event;
    bool notifying;
    bool flushed;
  };

  [[nodiscard]] bool is(Condition condition) const noexcept { return (conditions_ & condition) != 0; }
  void clear(Condition condition) noexcept { conditions_ &= static_cast<uint8_t>(~condition); }
  bool claim_shared(uint32_t token) noexcept override;
  void notify() noexcept override { evd_->notify(); }
  void finish_in_general(DAT_DTO_COMPLETION_STATUS status, Arrival arrival) noexcept override;
  [[nodiscard]] Event event_for(const Work& work, DAT_DTO_COMPLETION_STATUS status,
                                Arrival arrival) const noexcept;
  void finish_bind(const Work& work, bool succeeded) noexcept;
  DAT_RETURN admit_slowly() noexcept;
  DAT_RETURN make_room() noexcept;
  void flush_if_disconnected() noexcept;
  void check_watermarks(uint32_t held) noexcept;
  void update_easy_limit() noexcept;

  Link* link_ = nullptr;
  Link* short_cut_ = nullptr;
  uint32_t easy_limit_ = 0;  // With fewer outstanding, a post needs no further thought.
  uint32_t honoured_flags_ = 0;
  Srq* srq_;
  Evd* evd_ = nullptr;
  QueueOwner& owner_;
  Side side_;
  Mode mode_ = Mode::refusing;
  bool faulted_ = false;
  uint32_t soft_watermark_ = UINT32_MAX;
  uint32_t hard_watermark_ = UINT32_MAX;
  std::vector<Held> held_;
  Sequence first_held_ = 0;
  Lines<std::byte> owned_storage_;
};

}  // namespace dapple
