// The initiator's half of a link. Like an adapter it does the work itself where it can, so that the target
// need not run. Whatever it cannot do or finds wrong goes through the ring, and the target judges it.
#pragma once

#include "providers/shm/bell.h"
#include "providers/shm/idle_timer.h"
#include "providers/shm/key_table.h"
#include "providers/shm/peer_blocks.h"
#include "providers/shm/remote_memory.h"
#include "providers/shm/ring_writer.h"
#include "providers/shm/source.h"

namespace dapple::shm {

class Outbound final : public Half {
 public:
  Outbound(const LinkSpec& spec, const Lane& lane, KeyTable& keys, const Scope& own, CreditExchange& credits,
           const Fd& socket, Reactor& reactor);

  void open(Peer& peer, const Greeting& greeting) noexcept;
  bool send_at_once(const Segment& data, bool solicited) noexcept;
  bool write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept;
  void start(const Work& work) noexcept;
  bool poll() noexcept override { return drain(); }
  bool drain() noexcept override;
  // Reports what the target has finished, and starts nothing more.
  void halt() noexcept;
  PeerBlocks& blocks() noexcept { return blocks_; }

 private:
  enum class Step { started, blocked };

  // How the work that is being started travels.
  enum class Route : uint8_t {
    undecided,
    ring_trusted,  // It is sure to be delivered, so it is finished once it is in the ring.
    ring_judged,   // It is finished when the target has consumed it.
    ring_doomed,   // The same, but a direct copy has shown that the target must refuse it.
  };

  // A slot that holds part of the bulk ring, or whose consumption means something here.
  struct InFlight {
    uint32_t slot_end;
    uint32_t bulk_end;
    uint32_t bulk_offset;
    uint32_t work_offset;
    uint32_t reply_length;  // Of the data that the target leaves in the bulk ring.
    bool finishes_work;
  };

  bool send_once_there_is_room(const Segment& data, bool solicited) noexcept;
  bool ring_for_send() noexcept;
  bool write_through_kernel(KeyEntry& entry, uint32_t key, uint64_t target, uint64_t source,
                            uint32_t length) noexcept;
  void keep_payload(const Work& work) noexcept;
  bool advance() noexcept;
  void reap() noexcept;
  void give_back_bulk() noexcept;
  bool take_reply(const InFlight& flight) noexcept;

  Step try_start(const Work& work) noexcept;
  Step start_send(const Work& work) noexcept;
  Step start_rdma(const Work& work) noexcept;
  Step place(const Work& work, const Granted& buffer) noexcept;
  Step stage(const Work& work, Route route) noexcept;
  Step after_copy_failed(const Work& work, RemoteMemory::Outcome outcome) noexcept;
  Step finish_now() noexcept;
  Step fail_locally() noexcept;
  Step stop() noexcept;

  [[nodiscard]] bool is_oldest() const noexcept { return started_ == queue_.finished(); }
  // Both judge the next receive without reading its descriptor. The second first catches up with revocations.
  [[nodiscard]] bool receive_is_known_to_hold(uint32_t length) const noexcept {
    return theirs_.adapter->revocations.load(std::memory_order_acquire) == seen_revocations_ &&
           suspect_receives_ == 0 && length <= ring_.shortest_receive();
  }
  [[nodiscard]] bool receive_surely_holds(uint32_t length) noexcept;
  [[nodiscard]] bool goes_direct(uint32_t length) noexcept;
  [[nodiscard]] bool target_answers() noexcept;
  [[nodiscard]] bool may_bypass_ring() noexcept;
  [[nodiscard]] bool has_free_slot() noexcept;
  void use_credit() noexcept;

  RingWriter ring_;
  WorkQueue& queue_;
  Scope own_;
  Scope theirs_;
  Bell bell_;
  Sequence started_;          // Work before this is in the ring, or finished.
  uint32_t data_end_ = 0;     // Slots before this carry data or effects, which nothing may overtake.
  uint32_t trusted_end_ = 0;  // Slots before this belong to finished work.
  uint32_t seen_revocations_ = 0;
  uint32_t suspect_receives_ = 0;  // Published before the peer's last revocation, so possibly invalid.
  uint32_t work_offset_ = 0;
  Route route_ = Route::undecided;
  bool running_ = false;
  bool peer_shares_receives_ = false;
  uint32_t flights_reaped_ = 0;
  uint32_t flights_sent_ = 0;
  uint32_t nudged_at_ = 0;
  uint32_t asked_at_ = 0;
  uint64_t mapping_shift_ = 0;  // From the peer's address to ours, for the last word that was stored.

  Peer* peer_ = nullptr;
  LinkOwner& owner_;
  KeyTable& keys_;
  RemoteMemory remote_;
  PeerBlocks blocks_;
  IdleTimer bulk_use_;
  std::array<InFlight, slot_count> flights_;
};

}  // namespace dapple::shm
