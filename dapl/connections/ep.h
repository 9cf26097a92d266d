// An endpoint. ep.cpp makes and configures it, ep_connection.cpp is its state machine, and ep_post.cpp its
// data path; ep_record.cpp shows it to datstat. Calls are under the adapter's mutex unless they say
// otherwise.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "dapl/connections/connection_log.h"
#include "dapl/events/evd_locks.h"
#include "dapl/memory/pz.h"
#include "dapl/queues/queue.h"
#include "dapl/queues/srq.h"

namespace dapple {

class Datagrams;

// What an endpoint is made from. Any pointer may be null.
struct EpSetup {
  Pz* pz = nullptr;
  Evd* receive_evd = nullptr;
  Evd* request_evd = nullptr;
  Evd* connection_evd = nullptr;
  DAT_EP_ATTR attributes{};  // After fit_attributes.
};

class Ep final : public QueueOwner {
 public:
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_EP;

  Ep(Ia& ia, const EpSetup& setup, Srq* srq);
  ~Ep() override;

  // ---- Any locks ----

  Queue& queue(Side side) noexcept { return side == request_side ? requests_ : receives_; }
  [[nodiscard]] DAT_EP_STATE state() const noexcept { return state_.load(std::memory_order_relaxed); }
  [[nodiscard]] Srq* srq() const noexcept override { return srq_.get(); }
  // Changes only under the locks of both queues.
  [[nodiscard]] Pz* pz() const noexcept { return pz_.get(); }
  // DAT_INVALID_STATE, naming the state.
  [[nodiscard]] DAT_RETURN wrong_state() const noexcept;
  [[nodiscard]] DAT_RETURN refusal(Side side) const noexcept override;
  void ended(Ending ending, PrivateData reason = {}) noexcept override;
  void explain(const Cause& cause) noexcept override;

  // ---- Configuration ----

  [[nodiscard]] EvdLocks lock_evds() const noexcept;
  DAT_RETURN modify(DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM& parameters);
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard) noexcept;
  void update_receive_progress() noexcept override;
  uint32_t count_shared_buffers() noexcept override;
  // Brings that queue up to date, and returns how much work it still holds.
  uint32_t outstanding(Side side) noexcept;
  [[nodiscard]] DAT_EP_PARAM describe() noexcept;
  [[nodiscard]] const DAT_COMM& comm() const noexcept { return comm_; }
  // Brings its entry in the record up to date, and returns whether that has changed.
  bool sample(record::Stamp now) noexcept;

  // ---- Connections ----

  // For service points: moves between the states that have no link.
  void set_idle_state(DAT_EP_STATE state, const Remote& remote = {},
                      DAT_CONN_QUAL local_qualifier = 0) noexcept;
  // DAT_SUCCESS if the endpoint has what a connection needs.
  [[nodiscard]] DAT_RETURN check_ready() const noexcept;
  DAT_RETURN connect(const Remote& remote, DAT_TIMEOUT timeout, PrivateData data);
  void accept(ConnectionRequest& connection_request, const Remote& remote, DAT_CONN_QUAL local_qualifier,
              PrivateData reply);
  DAT_RETURN disconnect(bool graceful) noexcept;
  DAT_RETURN reset() noexcept;
  // MVAPICH2 discards other events while it waits for an accept to complete. If a rejection was among them,
  // it never resets that endpoint, yet accepts the peer's crossing connection request on it.
  [[nodiscard]] bool may_have_missed_rejection() const noexcept;
  void break_connection() noexcept;
  [[nodiscard]] const Remote& remote() const noexcept { return remote_; }
  // That of its latest link.
  [[nodiscard]] uint32_t link_number() const noexcept { return link_number_; }

  // Null until a datagram endpoint first connects or accepts. Set under the locks of both queues.
  [[nodiscard]] Datagrams* datagrams() const noexcept { return datagrams_.get(); }
  [[nodiscard]] bool is_for_datagrams() const noexcept;
  [[nodiscard]] Evd& connection_evd() const noexcept { return *connection_evd_; }

  uint64_t connects = 0;
  uint64_t disconnects = 0;

 private:
  // A connection that this side asked for, until it is established.
  struct Attempt {
    Clock::time_point deadline;
    Clock::duration next_pause;
    PrivateBuffer data;
  };

  void configure(const EpSetup& setup);
  [[nodiscard]] EpSetup setup() const noexcept;
  void leave_evds() noexcept;
  void set_state(DAT_EP_STATE state) noexcept;

  template <class MakeLink>
  void start_link(MakeLink make);
  void dial();
  Link& datagram_link();
  void drop_link() noexcept;
  [[nodiscard]] bool pause_to_redial() noexcept;
  void on_timer() noexcept;
  void on_ending() noexcept;
  void established(PrivateData reply) noexcept override;
  void announce_established() noexcept;
  void post_event(DAT_EVENT_NUMBER number, bool with_data) noexcept;
  [[nodiscard]] Connection connection() const noexcept;
  void conclude(std::optional<Ending> ending, DAT_EVENT_NUMBER event) noexcept;

  void record_state() noexcept;
  void record_facts() noexcept;
  void record_new_link() noexcept;
  void record_failure(const char* event) noexcept;

  alignas(cache_line) Queue requests_;
  alignas(cache_line) Queue receives_;
  alignas(cache_line) std::atomic<DAT_EP_STATE> state_{DAT_EP_STATE_UNCONNECTED};

  Use<Pz> pz_;
  Use<Srq> srq_;
  Use<Evd> receive_evd_;
  Use<Evd> request_evd_;
  Use<Evd> connection_evd_;
  DAT_EP_ATTR attributes_{};
  DAT_COMM comm_{};
  bool has_watermark_ = false;

  Remote remote_;
  Address remote_address_;  // The client's copy, which outlasts a reset.
  DAT_PORT_QUAL local_qualifier_ = 0;
  PrivateBuffer peer_data_;
  std::unique_ptr<Attempt> attempt_;
  std::optional<uint64_t> accepts_before_rejection_;
  std::unique_ptr<Link> link_;
  uint32_t link_number_ = 0;
  std::unique_ptr<Datagrams> datagrams_;
  static constexpr int not_ended = -1;
  std::atomic<int> ending_{not_ended};
  bool active_ = false;  // This side asked for the latest link.
  std::atomic<bool> explained_{false};
  Cause cause_;  // Written by whoever sets `explained_`, and read once the link has been halted.
  ProgressRequest request_progress_;
  ProgressRequest receive_progress_;
  Timer timer_;
  Task ending_task_;
  Recorded<record::Endpoint> entry_{record_of(ia()), handle()};
};

// The data path's way to an endpoint: one of its queues, under that queue's lock.
class LockedQueue {
 public:
  LockedQueue(DAT_EP_HANDLE handle, Side side) noexcept {
    const Cell* cell = cell_at(handle);
    if (cell == nullptr) [[unlikely]]
      return;
    // The lock changes when dat_ep_modify gives the queue another EVD, and is null in other objects' cells.
    while ((lock_ = cell->queue_lock[side].load(std::memory_order_acquire)) != nullptr) {
      lock_->lock();
      if (cell->queue_lock[side].load(std::memory_order_relaxed) == lock_) [[likely]] {
        ep_ = static_cast<Ep*>(cell->object.load(std::memory_order_relaxed));
        queue_ = &ep_->queue(side);
        return;
      }
      lock_->unlock();
    }
  }
  LockedQueue(const LockedQueue&) = delete;
  LockedQueue& operator=(const LockedQueue&) = delete;
  ~LockedQueue() {
    if (lock_ != nullptr) lock_->unlock();
  }

  explicit operator bool() const noexcept { return lock_ != nullptr; }
  Queue* operator->() const noexcept { return queue_; }
  [[nodiscard]] Ep& ep() const noexcept { return *ep_; }

 private:
  Lock* lock_ = nullptr;
  Ep* ep_ = nullptr;
  Queue* queue_ = nullptr;
};

// The same without a call or a wait: it is false unless the lock is biased to this thread.
class BiasedQueue {
 public:
  [[gnu::always_inline]] BiasedQueue(DAT_EP_HANDLE handle, Side side) noexcept {
    const Cell* cell = cell_at(handle);
    if (cell == nullptr) [[unlikely]]
      return;
    Lock* lock = cell->queue_lock[side].load(std::memory_order_acquire);
    if (lock == nullptr || !lock->try_lock_by_bias()) [[unlikely]]
      return;
    if (cell->queue_lock[side].load(std::memory_order_relaxed) != lock) [[unlikely]] {
      Lock::unlock_by_bias();
      return;
    }
    queue_ = &static_cast<Ep*>(cell->object.load(std::memory_order_relaxed))->queue(side);
    if (queue_ == nullptr) __builtin_unreachable();
  }
  BiasedQueue(const BiasedQueue&) = delete;
  BiasedQueue& operator=(const BiasedQueue&) = delete;
  [[gnu::always_inline]] ~BiasedQueue() {
    if (queue_ != nullptr) Lock::unlock_by_bias();
  }

  explicit operator bool() const noexcept { return queue_ != nullptr; }
  Queue* operator->() const noexcept { return queue_; }

 private:
  Queue* queue_ = nullptr;
};

}  // namespace dapple
