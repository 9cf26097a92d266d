// The target's half of a link: it publishes receives, and carries out what arrives in the ring.
#pragma once

#include "providers/shm/bell.h"
#include "providers/shm/buffers.h"
#include "providers/shm/credits.h"
#include "providers/shm/key_table.h"
#include "providers/shm/peer.h"
#include "providers/shm/source.h"

namespace dapple::shm {

class SharedReceives;

class Inbound final : public Half {
 public:
  Inbound(const LinkSpec& spec, const Lane& lane, Channel& opposite, KeyTable& keys, const Scope& own,
          CreditExchange& credits, const Fd& socket);

  void open(Peer& peer, const Greeting& greeting) noexcept;
  void publish_newest(const Work& work) noexcept;
  bool poll() noexcept override;
  bool drain() noexcept override { return serve(slot_count); }
  using Half::close;

 private:
  enum class Served { slot, not_yet, failed };

  [[nodiscard]] bool has_slot(Header& header) const noexcept;
  bool deliver_small_sends(Header header) noexcept;
  bool deliver_small_send(Header header) noexcept;
  bool serve(uint32_t most_slots) noexcept;
  void take_credit(const Slot& slot) noexcept;
  void consume_slot() noexcept;
  Served serve_small_send(const Slot& slot, Header header) noexcept;
  Served serve_fragment(const Slot& slot, Header header) noexcept;
  Served serve_send(const Fragment& fragment, Header header) noexcept;
  Served serve_rdma(const Fragment& fragment, Header header) noexcept;
  Served serve_placement(const Slot& slot, Header header) noexcept;

  // Makes sure that the oldest receive exists.
  Served find_receive() noexcept;
  Served resolve_receive(uint32_t length, Probe probe, Buffers& buffers) noexcept;
  void finish_receive(Arrival arrival) noexcept;
  Served fail_receive(DAT_DTO_COMPLETION_STATUS own_status) noexcept;
  Served refuse(DAT_DTO_COMPLETION_STATUS initiator_status) noexcept;
  Served corrupt(const char* what) noexcept;
  [[nodiscard]] Probe probe_for(uint32_t length) const noexcept;
  [[nodiscard]] uint32_t published() const noexcept { return credit_.receives - receives_used_; }
  void publish_within_window(const Work& work) noexcept;
  void publish_waiting() noexcept;
  void describe(const Work& work) noexcept;
  void announce_credit() noexcept;

  Lane lane_;
  WorkQueue& queue_;
  CreditExchange& credits_;
  Scope own_;
  uint32_t consumed_ = 0;
  Credit credit_{};
  ShortestReceive shortest_;
  uint32_t receives_used_ = 0;
  uint32_t message_offset_ = 0;  // Of the next fragment.
  bool serving_ = false;
  bool in_a_run_ = false;  // The last poll found something too.
  Bell bell_;

  LinkOwner& owner_;
  KeyTable& keys_;
  SharedReceives* shared_;
  Scope receive_scope_;  // A shared queue's buffers may belong to another zone.
};

}  // namespace dapple::shm
