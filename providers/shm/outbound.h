// The initiator's half of a link. A target that is polling is the quickest to do work, through the ring.
// Otherwise the initiator does it, like an adapter, so that the target need not run. Whatever the initiator
// cannot do or finds wrong also goes through the ring, and the target judges it.
//
// outbound.cpp makes progress and completes work, outbound_routes.cpp starts it, outbound_help.cpp deals with
// a target that may or may not be polling, and outbound_short_cuts.cpp has the common small requests.
#pragma once

#include "providers/shm/bell.h"
#include "providers/shm/copy_trials.h"
#include "providers/shm/half.h"
#include "providers/shm/idle_timer.h"
#include "providers/shm/peer_blocks.h"
#include "providers/shm/published_keys.h"
#include "providers/shm/remote_memory.h"
#include "providers/shm/ring_writer.h"
#include "providers/shm/target_record.h"
#include "providers/shm/tickets.h"
#include "providers/shm/wide_ring.h"

namespace dapple::shm {

class Outbound final : public Half {
 public:
  Outbound(const LinkSpec& spec, const Lane& lane, const Lane& opposite, PublishedKeys& keys,
           const KeyView& own, Riders& riders, const Fd& socket, Reactor& reactor, uint32_t& wide_rings);

  void open(Peer& peer, const Greeting& greeting) noexcept;
  bool send_at_once(const Segment& data, bool solicited) noexcept;
  bool write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept;
  void start(const Work& work) noexcept;
  Found poll() noexcept override;
  bool drain() noexcept override;
  [[nodiscard]] bool has_work_with_target() const noexcept { return !is_oldest(); }
  // For the inbound half: completes what the target has done. `counted` says that a slot has just brought
  // its count of consumed slots: see Riders.
  void collect(bool counted) noexcept;
  // Reports what the target has finished, and starts nothing more.
  void halt() noexcept;
  PeerBlocks& blocks() noexcept { return blocks_; }
  void hear_about_wide_ring(const Message& answer) noexcept;

 private:
  using Outcome = RemoteMemory::Outcome;
  enum class Step { moved, blocked };

  // How the work that is being started travels.
  enum class Route : uint8_t {
    undecided,
    direct,            // The initiator copies what is left.
    halves,            // Both sides copy directly.
    sharing,           // The same, while the target has its half.
    ring_trusted,      // It is sure to be delivered, so it is finished once it is in the ring.
    ring_judged,       // It is finished when the target has consumed it.
    ring_retractable,  // The same, unless the initiator takes it back.
    ring_doomed,       // It is judged, but a direct copy has shown that the target must refuse it.
  };

  // A slot that holds part of the bulk ring, or whose consumption means something here.
  struct InFlight {
    std::byte* data;  // In the slot or the bulk ring.
    uint32_t length;
    uint32_t work_offset = 0;
    Kind kind;
    bool finishes_work = false;
    bool retractable = false;
    bool has_reply = false;
    bool is_first = false;  // Of its work in the ring.
    // `launch` fills these in.
    uint32_t slot_end = 0;
    uint32_t after = 0;  // `data_end_` at its launch: it may be taken back once the target is past that.
    uint32_t bulk_end = 0;
  };

  // ---- outbound.cpp ----

  void start_in_general(const Work& work) noexcept;
  void keep_payload(const Work& work) noexcept;
  bool advance() noexcept;
  void start_queued() noexcept;
  void update_need() noexcept;
  [[nodiscard]] bool target_took_all() noexcept;
  void reap() noexcept;
  void reap_flights() noexcept;
  bool finish_flight(bool by_target) noexcept;
  bool take_reply(const InFlight& flight) noexcept;
  void give_back_bulk() noexcept;

  // ---- outbound_routes.cpp ----

  Step try_start(const Work& work) noexcept;
  Step start_send(const Work& work) noexcept;
  Step start_rdma(const Work& work) noexcept;
  Step copy_directly(const Work& work, const Granted& range, std::byte* mapped) noexcept;
  Step place(const Work& work, const Granted& buffer) noexcept;
  Step stage(const Work& work, Route route) noexcept;
  Step after_copy_failed(const Work& work, Outcome outcome) noexcept;
  Step finish_now() noexcept;
  Step fail_locally() noexcept;
  Step stop() noexcept;
  [[nodiscard]] bool receive_surely_holds(uint32_t length) noexcept;
  [[nodiscard]] bool goes_direct(uint32_t length) noexcept;
  [[nodiscard]] bool target_answers() noexcept;
  [[nodiscard]] bool may_bypass_ring() noexcept;
  [[nodiscard]] bool has_free_slot() noexcept;

  // ---- outbound_help.cpp ----

  [[nodiscard]] CopyMethod method_for(const Work& work) noexcept;
  [[nodiscard]] bool asks_target() noexcept;
  [[nodiscard]] bool must_stay() const noexcept;
  [[nodiscard]] bool wait_a_moment() noexcept;
  [[nodiscard]] bool wait_until_clear() noexcept;
  [[nodiscard]] bool watch_for_stall() noexcept;
  void take_back_all() noexcept;
  bool take_back() noexcept;
  Outcome carry_out(const InFlight& flight) noexcept;
  Step share(const Work& work, const Granted& remote) noexcept;
  void end_share(const InFlight& flight, bool by_target) noexcept;
  void run_trial(const Work& work) noexcept;

  // ---- outbound_short_cuts.cpp ----

  [[nodiscard]] Granted readable(const Segment& data) const noexcept;
  std::byte* fill(Kind kind, const Granted& source, uint32_t length, uint64_t target, uint32_t key) noexcept;
  template <Kind kind>
  bool send_whole(const Segment& data, bool solicited) noexcept;
  bool send_fragment_at_once(const Segment& data, bool solicited) noexcept;
  bool start_small(const Work& work) noexcept;
  template <Kind kind>
  bool start_whole(const Work& work) noexcept;
  bool write_directly(const Segment& data, const DAT_RMR_TRIPLET& target, bool mappable) noexcept;
  bool send_once_there_is_room(const Segment& data, bool solicited) noexcept;
  bool write_through_kernel(KeyEntry& entry, uint32_t key, uint32_t opening, uint64_t target, uint64_t source,
                            uint32_t length) noexcept;

  // Both publish the next slot, and return false if the target has closed without it. The second records a
  // flight.
  bool publish(Kind kind, uint32_t length, uint8_t flags, bool urgent = true) noexcept;
  bool launch(InFlight flight, bool solicited) noexcept;

  bool ring_for_newest(bool urgent) noexcept { return bell_.ring(urgent) || target_took_all(); }

  void note_bulk_use(uint32_t length) noexcept {
    bulk_use_.note_use();
    wide_ring_.count(length);
  }
  void use_credit() noexcept {
    if (peer_shares_receives_) return;
    ring_.use_credit();
    if (suspect_receives_ != 0) --suspect_receives_;
  }

  [[nodiscard]] bool is_oldest() const noexcept { return started_ == queue_.finished(); }
  // Whether everything earlier has taken effect.
  [[nodiscard]] bool is_clear() const noexcept { return is_oldest() && ring_.has_consumed(data_end_); }
  [[nodiscard]] bool has_flights() const noexcept { return flights_reaped_ != flights_sent_; }
  [[nodiscard]] bool has_free_flight() const noexcept { return flights_sent_ - flights_reaped_ < slot_count; }
  [[nodiscard]] InFlight& oldest_flight() noexcept { return flights_[flights_reaped_ % slot_count]; }
  [[nodiscard]] bool target_polls() const noexcept { return bell_.attendance() == Attendance::polling; }
  // Whether a post may return before the target has done work that this side could have.
  [[nodiscard]] bool may_leave_work() const noexcept {
    return record_.trusted() && source().attendance() == Attendance::polling;
  }
  // A hint that the key is for dapple_mem_alloc memory, which this side stores to by itself.
  [[nodiscard]] bool is_mappable(uint32_t key) const noexcept {
    return entry_for(*theirs_.adapter, key).allocation.load(std::memory_order_relaxed) != 0;
  }
  // Changes whenever either side does anything.
  [[nodiscard]] uint32_t position() const noexcept {
    return queue_.finished() + ring_.sent() + ring_.consumed() + flights_reaped_ + pieces_copied_;
  }
  // It judges the next receive without reading its descriptor, or catching up with revocations.
  [[nodiscard]] bool receive_is_known_to_hold(uint32_t length) const noexcept {
    return theirs_.adapter->revocations.load(std::memory_order_acquire) == seen_revocations_ &&
           suspect_receives_ == 0 && length <= ring_.shortest_receive();
  }

  RingWriter ring_;
  WorkQueue& queue_;
  KeyView own_;
  KeyView theirs_;
  Bell bell_;
  const Slot* opposite_;  // The inbound half's slots, if polling this EVD does not serve them.
  TurnCounter* turns_ = nullptr;
  Peer* peer_ = nullptr;
  Sequence started_;          // Work before this is in the ring, or finished.
  uint32_t data_end_ = 0;     // Slots before this carry data or effects, which nothing may overtake.
  uint32_t trusted_end_ = 0;  // Slots before this belong to finished work.
  uint32_t seen_revocations_ = 0;
  uint32_t suspect_receives_ = 0;  // Published before the peer's last revocation, so possibly invalid.
  uint32_t work_offset_ = 0;       // How much of the work that is being started has gone.
  uint32_t staged_from_ = 0;
  Route route_ = Route::undecided;
  CopyMethod method_{};
  bool running_ = false;
  bool peer_shares_receives_ = false;
  bool posting_ = false;
  bool cut_short_ = false;  // Work could go on, but the lock has been held for long enough.
  uint32_t unhurried_polls_ = 0;
  uint32_t flights_reaped_ = 0;
  uint32_t flights_sent_ = 0;
  uint32_t retractable_flights_ = 0;
  uint32_t replies_due_ = 0;
  Tickets tickets_;
  TargetRecord record_;
  uint32_t seen_rescues_ = 0;
  uint32_t nudged_at_ = 0;
  uint32_t asked_at_ = 0;
  uint32_t pieces_copied_ = 0;
  uint64_t copied_in_hold_ = 0;
  uint64_t mapping_shift_ = 0;  // From the peer's address to ours, for the last word that was stored.

  uint32_t stalled_at_ = 0;  // A position.
  uint32_t stalled_looks_ = 0;
  Clock::time_point stalled_since_;
  std::optional<CopyMethod> trial_;

  LinkOwner& owner_;
  PublishedKeys& keys_;
  RemoteMemory remote_;
  PeerBlocks blocks_;
  IdleTimer bulk_use_;
  WideRingOffer wide_ring_;
  Task resume_;
  CopyTrials trials_;
  std::array<InFlight, slot_count> flights_;
};

[[gnu::always_inline]] inline bool Outbound::publish(Kind kind, uint32_t length, uint8_t flags,
                                                     bool urgent) noexcept {
  if (!takes_turn(kind)) {
    ring_.publish(kind, length);
    return ring_for_newest(urgent);
  }
  TurnCounter& turns = *turns_;
  turns.lock.lock();
  ring_.publish(kind, length, flags, turns.next++);
  const bool delivered = ring_for_newest(urgent);
  turns.lock.unlock();
  return delivered;
}

[[gnu::always_inline]] inline bool Outbound::launch(InFlight flight, bool solicited) noexcept {
  const bool in_slot = flight.kind == Kind::small_send || flight.kind == Kind::small_write;
  const bool delivered =
      publish(flight.kind, in_slot ? flight.length : 0, slot_flags(solicited, flight.finishes_work));
  flight.slot_end = ring_.sent();
  flight.after = std::exchange(data_end_, ring_.sent());
  flight.bulk_end = ring_.bulk_end();
  flights_[flights_sent_++ % slot_count] = flight;
  retractable_flights_ += flight.retractable ? 1 : 0;
  replies_due_ += flight.has_reply ? 1 : 0;
  return delivered;
}

}  // namespace dapple::shm
