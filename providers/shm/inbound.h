// The target's half of a link: it publishes receives, and carries out what arrives in the ring. inbound.cpp
// has the ring and the receives, and inbound_rdma.cpp the accesses to other memory.
#pragma once

#include "providers/shm/bell.h"
#include "providers/shm/credits.h"
#include "providers/shm/half.h"
#include "providers/shm/published_keys.h"
#include "providers/shm/remote_memory.h"
#include "providers/shm/tickets.h"
#include "providers/shm/wide_ring.h"

namespace dapple::shm {

class Outbound;
class SharedReceives;

class Inbound final : public Half {
 public:
  Inbound(const LinkSpec& spec, const Lane& lane, Channel& opposite, PublishedKeys& keys, const KeyView& own,
          Riders& riders, const Fd& socket);

  void pair_with(Outbound& outbound) noexcept;
  void open(Peer& peer, const Greeting& greeting) noexcept;
  void publish_newest(const Work& work) noexcept;
  Found poll() noexcept override;
  bool drain() noexcept override;
  using Half::close;
  // Under the adapter's mutex too. It may be null.
  void set_wide_ring(std::unique_ptr<WideRing> ring) noexcept { wide_ring_ = std::move(ring); }

 private:
  enum class Served { slot, not_yet, failed };

  [[nodiscard]] bool has_slot(Header& header, uint32_t ahead = 0) const noexcept;
  Found serve(bool polling, uint32_t most_receives) noexcept;
  [[nodiscard]] bool is_ready(Kind kind, Header header) const noexcept;
  template <Kind kind>
  bool serve_run(Header header, uint32_t most) noexcept;
  bool serve_slot(Header header) noexcept;
  void take_riders(Kind kind, Header header, uint32_t slot) noexcept;
  bool carry_out(Kind kind, Header header) noexcept;
  void serve_earlier_turns(uint32_t turn) noexcept;
  void tell_consumed() noexcept;
  [[nodiscard]] bool may_tell_later(Header served) const noexcept;
  void acknowledge(Header last) noexcept;

  Served serve_small_send(const Slot& slot, uint32_t length, bool solicited) noexcept;
  Served serve_unusual_send(const Slot& slot, uint32_t length, bool solicited) noexcept;
  Served serve_in_general(Slot& slot, Kind kind, bool solicited) noexcept;
  Served serve_fragment(const Slot& slot, Kind kind, bool solicited) noexcept;
  Served serve_send(const Fragment& fragment, const std::byte* data, bool solicited) noexcept;
  Served serve_placement(const Slot& slot, bool solicited) noexcept;

  Served serve_ticketed(Slot& slot, Kind kind, uint32_t length) noexcept;
  Served serve_unclaimed(Tickets::Claim claim) noexcept;
  Served serve_small_write(SmallWrite& write, uint32_t length) noexcept;
  Served serve_unusual_write(uint64_t address, uint32_t key, uint32_t length, std::byte* payload) noexcept;
  Served serve_rdma(const Fragment& fragment, std::byte* data, bool solicited) noexcept;
  std::optional<uint64_t> serve_atomic(const Fragment& fragment, const Granted& word) noexcept;
  Served serve_share(Share& shared) noexcept;

  // Makes sure that the oldest receive exists.
  Served find_receive() noexcept;
  Served claim_receive() noexcept;
  [[nodiscard]] std::byte* plain_buffer(uint32_t length) const noexcept;
  void finish_receive(Arrival arrival) noexcept;
  Served refuse(Fault fault) noexcept;
  Served corrupt(const char* what) noexcept;
  [[nodiscard]] Probe probe_for(uint32_t length) const noexcept {
    return length <= tuning::largest_unprobed && is_polled() ? Probe::first_use : Probe::ends;
  }
  [[nodiscard]] uint32_t published() const noexcept { return credit_.receives - receives_used_; }
  void publish_within_window(const Work& work) noexcept;
  void publish_waiting() noexcept;
  void describe(const Work& work) noexcept;
  void announce_credit() noexcept;

  Lane lane_;
  WorkQueue& queue_;
  Riders& riders_;
  std::atomic<uint64_t>* given_credit_;  // Where a slot's credit goes.
  KeyView own_;
  KeyView receive_view_;  // A shared queue's buffers may belong to another zone.
  SharedReceives* shared_;
  uint32_t consumed_ = 0;
  uint32_t told_ = 0;  // The count that the initiator has been given.
  Credit credit_{};
  ShortestReceive shortest_;
  uint32_t receives_used_ = 0;
  uint32_t message_offset_ = 0;  // Of the next fragment.
  uint32_t rdma_offset_ = 0;     // The same for a plain write or read, of which fragments may be left out.
  uint32_t slots_to_search_ = 0;
  bool serving_ = false;
  Outbound* twin_ = nullptr;  // The link's other half, if it has the same EVD.
  Tickets tickets_;
  Bell bell_;
  std::unique_ptr<WideRing> wide_ring_;

  LinkOwner& owner_;
  Zone& zone_;
  PublishedKeys& keys_;
  Peer* peer_ = nullptr;
  KeyView theirs_;
  RemoteMemory remote_;
};

}  // namespace dapple::shm
