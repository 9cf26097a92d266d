// An event dispatcher. Its lock also covers its Source and every work queue that reports to it.
// evd_dequeue.cpp and evd_waiter.cpp have the ways to take an event, and evd.cpp the rest.
#pragma once

#include <memory>

#include "base/fd.h"
#include "dapl/events/cno.h"
#include "dapl/events/spin_policy.h"
#include "dapl/objects/counters.h"
#include "dapl/objects/record.h"
#include "dapl/transport/event.h"
#include "dapl/transport/transport.h"

namespace dapple {

class Evd final : public CnoMember {
 public:
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE1;

  Evd(Ia& ia, uint32_t capacity, uint32_t flags);
  ~Evd() override;

  [[nodiscard]] bool takes(uint32_t any_of_flags) const noexcept { return (flags_ & any_of_flags) != 0; }
  // Only an EVD that takes completions has one.
  [[nodiscard]] Source& source() const noexcept { return *source_; }

  // ---- Under the lock ----

  [[nodiscard]] bool at_capacity() const noexcept { return ring_.size() >= capacity_; }
  // A work queue appends its plain successes itself, while there is room, and then calls `notify` if need be.
  EventRing& ring() noexcept { return ring_; }
  void notify() noexcept;
  // The ring grows rather than lose an event.
  void push(const Event& event, bool notifying) noexcept;
  // The same, but going over the capacity is reported as an overflow.
  void push_connection_event(const Event& event) noexcept;

  DAT_RETURN dequeue(DAT_EVENT& event) noexcept;
  // Whether that would find a DTO completion in the ring. It then makes no call.
  [[nodiscard]] bool has_completion_ready() const noexcept {
    return ring_.size() != 0 && !has_waiter() && ring_[0].number == DAT_DTO_COMPLETION_EVENT;
  }
  // Releases the lock while it spins or sleeps.
  DAT_RETURN wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                  DAT_EVENT& event, DAT_COUNT& left);
  DAT_RETURN post_software_event(void* pointer) noexcept;
  // Successful or failed receives of that endpoint that have not been dequeued.
  [[nodiscard]] uint32_t count_receives(DAT_EP_HANDLE ep) const noexcept;
  EvdCounters& counters() noexcept { return counters_; }

  // ---- Under the adapter's mutex, without the lock ----

  // Makes room for the completions of a work queue, so that the data path need not allocate.
  void expect(uint32_t completions);
  // Queues say whether they report here, and whether only their solicited completions notify.
  void add_queue(uint32_t depth, bool solicited_only) noexcept;
  void remove_queue(uint32_t depth, bool solicited_only) noexcept;
  // While any such request stands, work finishes even if the client makes no call.
  void request_progress(bool wanted) noexcept;
  void drain() noexcept;
  void discard_events() noexcept;
  void set_cno(Cno* cno) noexcept;
  void set_enabled(bool enabled) noexcept;
  void set_waitable(bool waitable) noexcept;
  DAT_RETURN resize(uint32_t capacity);
  // Kills the handle, and returns once any waiter has left with DAT_ABORT.
  void close() noexcept;
  [[nodiscard]] DAT_EVD_PARAM describe() const noexcept;
  // Brings its entry in the record up to date, and returns whether that has changed.
  bool sample() noexcept;

 private:
  class Waiter;

  [[nodiscard]] bool make_room() noexcept;
  void take(DAT_EVENT& event) noexcept;
  void poll_for(const Cno& cno, bool borrowing) noexcept override;
  void stop_lending() noexcept override;
  void set_capacity(uint32_t capacity) noexcept;
  void update_listeners() noexcept;
  void release_waiter(DAT_RETURN result) noexcept;
  void rouse_waiter() noexcept;
  [[nodiscard]] bool has_waiter() const noexcept { return waiter_ != nullptr; }

  EventRing ring_;
  std::unique_ptr<Source> source_;
  Waiter* waiter_ = nullptr;
  bool source_hands_over_ = false;
  EvdCounters counters_;

  uint32_t flags_;
  uint32_t capacity_ = 0;
  uint64_t expected_ = 0;  // The depths of the queues that report here.
  uint32_t plain_queues_ = 0;
  uint32_t solicited_queues_ = 0;
  uint32_t progress_requests_ = 0;
  bool watched_ = false;  // By the progress thread.
  bool lent_ = false;     // To the CNO.
  bool enabled_ = true;
  bool waitable_ = true;
  bool discards_ = false;
  Use<Cno> cno_;

  SpinPolicy spin_policy_;
  std::atomic<uint32_t> own_futex_{0};
  Fd wakeup_;  // Only beside a source that has a descriptor.
  Recorded<record::Evd> entry_{record_of(ia()), handle()};
};

// Holds a request for progress on one EVD, or on none.
class ProgressRequest {
 public:
  ProgressRequest() = default;
  ProgressRequest(const ProgressRequest&) = delete;
  ProgressRequest& operator=(const ProgressRequest&) = delete;
  ~ProgressRequest() { move_to(nullptr); }

  void move_to(Evd* evd) noexcept {
    if (evd == evd_) return;
    if (evd_ != nullptr) evd_->request_progress(false);
    evd_ = evd;
    if (evd_ != nullptr) evd_->request_progress(true);
  }

 private:
  Evd* evd_ = nullptr;
};

}  // namespace dapple
