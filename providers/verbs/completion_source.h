// The completion queues behind one EVD.
#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "dapl/transport/transport.h"
#include "providers/verbs/data_path.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

// Links a queue pair whose requests are waiting for their turn.
using StalledHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// A CQ never overflows, because whatever reports to it first reserves room for all its work. There is one CQ
// unless it could not grow, and none until the first link. All share the channel that sleepers wait on.
// Every call is [queue], and those that reserve, release, attach or detach are [adapter] too.
class CompletionSource final : public Source {
 public:
  struct Queue {
    Shared<ibv_cq> cq;
    PollFunction poll = nullptr;
    uint32_t reserved = 0;
    Attendance armed = Attendance::polling;
  };

  CompletionSource(const Port& port, Reactor& reactor, Lock& lock, uint32_t length);

  void poll() noexcept override;
  bool poll_into(DAT_EVENT& event) noexcept override;
  [[nodiscard]] bool hands_over() const noexcept override { return true; }
  void drain() noexcept override;
  void set_attendance(Attendance attendance) noexcept override;
  [[nodiscard]] int descriptor() const noexcept override { return channel_->fd; }

  Queue& reserve(uint32_t entries);
  [[nodiscard]] bool reserve_more(Queue& queue, uint32_t entries) noexcept;
  static void release(Queue& queue, uint32_t entries) noexcept { queue.reserved -= entries; }

  // Returns the slot that the pair's work ids must name.
  uint32_t attach(QueuePair& pair, bool for_requests);
  void detach(uint32_t slot, bool for_requests) noexcept;
  // Completions from a shared receive queue are known by their queue pair's number.
  void attach_sharer(uint32_t queue_number, QueuePair& pair) { sharers_.emplace(queue_number, &pair); }
  void detach_sharer(uint32_t queue_number) noexcept { sharers_.erase(queue_number); }

  // Reports all completions, but starts no request.
  void collect() noexcept;

  // Has the pair's `resume` called after each poll, until it unlinks itself.
  void stall(QueuePair& pair) noexcept;

  // A device reports most errors only by completion, and held work moves only when the CQ is read. So while
  // work is outstanding and no consumer polls, the progress thread looks now and then.
  void tend() noexcept {
    if (!tended_) [[unlikely]] {
      tended_ = true;
      tending_task_.schedule();
    }
  }
  void tend_soon() noexcept;

  [[nodiscard]] Lock& lock() const noexcept { return lock_; }
  [[nodiscard]] const Shared<ibv_comp_channel>& channel() const noexcept { return channel_; }

 private:
  friend struct DataPath;

  Queue& add_queue(uint32_t entries);
  void choose_poll() noexcept;
  inline bool poll_once(DAT_EVENT* event) noexcept;
  [[gnu::noinline]] bool poll_in_general() noexcept;
  void resume_stalled() noexcept;
  [[nodiscard]] QueuePair* sharer(uint32_t queue_number) const noexcept;
  void arm(Queue& queue) noexcept;
  void take_notifications() noexcept;
  void on_notification() noexcept;
  void start_watching();
  void look_in() noexcept;

  // `only_cq_` is null unless there is exactly one and no pair is stalled.
  ibv_cq* only_cq_ = nullptr;
  PollFunction poll_ = nullptr;
  std::vector<QueuePair*> pairs_;
  AttendanceRecord record_;
  std::atomic<bool> work_is_held_{false};
  bool tended_ = false;
  bool batch_was_full_ = false;
  std::array<ibv_wc, batch_size> batch_{};

  const Port& port_;
  Reactor& reactor_;
  Lock& lock_;
  uint32_t usual_length_;
  Attendance attendance_ = Attendance::polling;
  uint32_t requesters_ = 0;
  std::vector<uint32_t> free_slots_;
  std::unordered_map<uint32_t, QueuePair*> sharers_;
  boost::intrusive::list<StalledHook, boost::intrusive::constant_time_size<false>> stalled_;

  Shared<ibv_comp_channel> channel_;
  std::list<Queue> queues_;
  // Made only when first needed: even an idle watch would wake the progress thread along with each sleeper.
  std::optional<Watch> watch_;
  Task watch_task_;

  // [adapter]
  bool work_may_be_held_ = false;
  Clock::duration tending_delay_{};
  Timer tending_timer_;
  Task tending_task_;
};

}  // namespace dapple::verbs
