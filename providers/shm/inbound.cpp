#include "providers/shm/inbound.h"

#include <bit>

#include "base/wrapping.h"
#include "providers/shm/outbound.h"
#include "providers/shm/shared_receives.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {
namespace {

bool can_fill(const KeyView& view, const Segment& segment) {
  return static_cast<bool>(
      check_own_key(view, segment.lmr_context, segment.virtual_address, segment.segment_length, local_write));
}

[[gnu::noinline]] bool can_fill_all(const KeyView& view, const Work& work) {
  return std::ranges::all_of(work.segments(),
                             [&](const Segment& segment) { return can_fill(view, segment); });
}

}  // namespace

Inbound::Inbound(const LinkSpec& spec, const Lane& lane, Channel& opposite, PublishedKeys& keys,
                 const KeyView& own, Riders& riders, const Fd& socket)
    : Half{static_cast<ShmSource&>(spec.receive_source), lane.channel.target_bell_flags, Need::progress},
      lane_{lane},
      queue_{spec.receives},
      riders_{riders},
      given_credit_{&riders.their_credit},
      own_{own},
      receive_view_{own.adapter, {spec.receive_zone, own.scope.link}},
      shared_{static_cast<SharedReceives*>(spec.shared)},
      tickets_{lane.channel.ticket},
      bell_{lane.channel.initiator_bell_flags, opposite.target_rung, socket},
      owner_{spec.owner},
      zone_{spec.zone},
      keys_{keys},
      remote_{lane.channel.share_access, opposite.target_bell_flags} {
  look_out_for(lane_.slot(0).header, 1, &lane_.slot(0));
  lane_.channel.credit.store(0);  // An accept that failed may have left another endpoint's.
  publish_waiting();
}

void Inbound::pair_with(Outbound& outbound) noexcept {
  if (&outbound.source() == &source()) twin_ = &outbound;
}

void Inbound::open(Peer& peer, const Greeting& greeting) noexcept {
  peer_ = &peer;
  theirs_ = {&peer.segment(), {greeting.zone, greeting.link}};
  // Such a peer sends a count in place of a credit: see Body.
  if (greeting.shares_receives != 0) given_credit_ = &riders_.their_consumed;
  // A process in another PID namespace has no id here, so each of its adapters counts as a sender.
  constexpr uint32_t no_process_id = 1U << 31;
  set_sender(peer.process() != 0 ? static_cast<uint32_t>(peer.process())
                                 : static_cast<uint32_t>(greeting.identity.id) | no_process_id);
  bell_.open(peer, greeting.outbound);
  remote_.open(peer);
  allow_streaming(peer.takes_remote_fences());
  serving_ = true;
}

// ---- Publishing receives ----

inline void Inbound::describe(const Work& work) noexcept {
  Descriptor& descriptor = lane_.descriptor(credit_.receives);
  const Segment& first = *work.segments().data();
  uint32_t usable = work.length;
  descriptor.length.store(usable, std::memory_order_relaxed);
  if (work.segment_count == 1 && can_fill(own_, first)) [[likely]] {
    descriptor.address.store(first.virtual_address, std::memory_order_relaxed);
    descriptor.key.store(first.lmr_context, std::memory_order_relaxed);
  } else {
    descriptor.key.store(0, std::memory_order_relaxed);
    if (!can_fill_all(own_, work)) usable = 0;
  }
  credit_.shortest = shortest_.add(usable, credit_.receives++, receives_used_);
}

inline void Inbound::announce_credit() noexcept {
  const uint64_t credit = to_word(credit_);
  lane_.channel.credit.store(credit, std::memory_order_release);
  riders_.own_credit.store(credit, std::memory_order_release);
  bell_.ring();
}

// Receives beyond the window are published as earlier ones are used, with the next acknowledgement.
void Inbound::publish_newest(const Work& work) noexcept {
  if (published() != descriptor_count && told_ == consumed_) publish_within_window(work);
}

[[gnu::flatten, gnu::noinline]] void Inbound::publish_within_window(const Work& work) noexcept {
  if (queue_.outstanding() != published() + 1) return publish_waiting();
  describe(work);
  announce_credit();
}

[[gnu::flatten, gnu::noinline]] void Inbound::publish_waiting() noexcept {
  const uint32_t window = std::min(queue_.outstanding(), descriptor_count);
  if (shared_ != nullptr || published() >= window) return;
  const Sequence end = queue_.finished() + window;
  for (Sequence next = queue_.finished() + published(); next != end; ++next) describe(queue_[next]);
  announce_credit();
}

// ---- The ring ----

inline bool Inbound::has_slot(Header& header, uint32_t ahead) const noexcept {
  const uint32_t number = consumed_ + ahead;
  header = std::bit_cast<Header>(lane_.slot(number).header.load(std::memory_order_acquire));
  return header.serial == static_cast<uint8_t>(number + 1) && serving_;
}

// A lone send goes to the consumer at once. In a run, the sender is told of a whole batch together, as it may
// be reading that line.
[[gnu::flatten]] Half::Found Inbound::poll() noexcept {
  Header header{};
  if (!has_slot(header)) [[unlikely]]
    return Found::nothing;
  const uint32_t most_receives = source().is_in_a_run() ? tuning::poll_batch : 1;
  if (is_ready(Kind::small_send, header))
    return serve_run<Kind::small_send>(header, most_receives) ? Found::receive : Found::nothing;
  if (!is_ready(Kind::small_write, header)) return serve(true, most_receives);

  // A write makes no event, and a client that sees its data may dequeue just once for a send behind it. So
  // this looks at the next slot too, and the prefetch keeps that from being a miss next time.
  if (!serve_run<Kind::small_write>(header, tuning::poll_batch)) return Found::nothing;
  __builtin_prefetch(&lane_.slot(consumed_ + 1));
  return has_slot(header) ? std::max(serve(true, most_receives), Found::work) : Found::work;
}

inline bool Inbound::is_ready(Kind kind, Header header) const noexcept {
  return header.kind == kind && (!takes_turn(kind) || source().turns().is_next(sender(), header.tag));
}

// What `serve` does, for a compiler that knows the kind. As a rule only the last slot's riders matter.
template <Kind kind>
[[gnu::flatten, gnu::noinline]] bool Inbound::serve_run(Header header, uint32_t most) noexcept {
  const uint32_t first = consumed_;
  const bool may_answer = twin_ != nullptr && twin_->has_work_with_target();
  Header last{};
  do {
    // A run of sends shows that the sender is ahead. Writers wait for their credits, and would lose the line.
    if (kind == Kind::small_send && consumed_ - first >= 2)
      __builtin_prefetch(&lane_.slot(consumed_ + tuning::slots_prefetched));
    if (may_answer) take_riders(kind, header, consumed_);
    if (!carry_out(kind, header)) [[unlikely]]
      break;
    last = header;
  } while (--most != 0 && has_slot(header) && header.kind == kind &&
           (!takes_turn(kind) || header.tag == last.tag + 1));
  if (consumed_ == first) [[unlikely]]
    return false;
  if (!may_answer) take_riders(kind, last, consumed_ - 1);
  if (takes_turn(kind)) source().turns().served(sender(), last.tag);
  if (last.kind != kind) __builtin_unreachable();
  acknowledge(last);
  return true;
}

// A late write that the initiator could have taken back does not count here. It counts among `rescues`, and
// costs this side the trust of that one initiator.
bool Inbound::drain() noexcept {
  const Found found = serve(false, UINT32_MAX);
  return found == Found::receive || (found == Found::work && !peer_->allows_direct_copy());
}

[[gnu::flatten, gnu::noinline]] Half::Found Inbound::serve(bool polling, uint32_t most_receives) noexcept {
  const uint32_t most_slots = polling ? tuning::poll_batch : slot_count;
  const uint32_t first_slot = consumed_;
  const uint32_t first_receive = receives_used_;
  Header last{};
  for (Header header{}; consumed_ - first_slot < most_slots &&
                        receives_used_ - first_receive < most_receives && has_slot(header);) {
    if (takes_turn(header.kind) && !source().turns().is_next(sender(), header.tag)) [[unlikely]] {
      // The next poll goes to the next link, which is likely to have the turn.
      if (polling && receives_used_ != first_receive) break;
      serve_earlier_turns(header.tag);
    }
    if (!serve_slot(header)) break;
    last = header;
    // The initiator cannot copy the tail until it is told, and the next share would keep the client waiting.
    if (header.kind == Kind::share && polling) [[unlikely]]
      break;
    // The initiator may be waiting for this part of the bulk ring.
    if (is_in_bulk(header.kind)) [[unlikely]]
      tell_consumed();
  }
  if (consumed_ == first_slot) return Found::nothing;
  acknowledge(last);
  return receives_used_ != first_receive ? Found::receive : Found::work;
}

// Serves the next slot. The caller has made sure that no earlier turn is waiting.
inline bool Inbound::serve_slot(Header header) noexcept {
  take_riders(header.kind, header, consumed_);
  if (!carry_out(header.kind, header)) return false;
  if (takes_turn(header.kind)) source().turns().served(sender(), header.tag);
  return true;
}

// As on an adapter, a request completes before the answer to it arrives.
inline void Inbound::take_riders(Kind kind, Header header, uint32_t slot) noexcept {
  if (kind != Kind::small_write) {
    given_credit_->store(lane_.slot(slot).body.credit.load(std::memory_order_relaxed),
                         std::memory_order_release);
  }
  if (!takes_turn(kind)) riders_.their_consumed.store(header.tag, std::memory_order_release);
  if (twin_ != nullptr && twin_->has_work_with_target()) twin_->collect(!takes_turn(kind));
}

inline bool Inbound::carry_out(Kind kind, Header header) noexcept {
  Slot& slot = lane_.slot(consumed_);
  const bool solicited = (header.flags & solicited_flag) != 0;
  const Served served = kind == Kind::small_send ? serve_small_send(slot, header.length, solicited)
                        : has_ticket(kind)       ? serve_ticketed(slot, kind, header.length)
                                                 : serve_in_general(slot, kind, solicited);
  if (served != Served::slot) [[unlikely]]
    return false;
  ++consumed_;
  return true;
}

[[gnu::noinline]] Inbound::Served Inbound::serve_in_general(Slot& slot, Kind kind, bool solicited) noexcept {
  switch (kind) {
    case Kind::fragment: return serve_fragment(slot, kind, solicited);
    case Kind::placement: return serve_placement(slot, solicited);
    case Kind::ping: return Served::slot;
    default: return corrupt("an unknown kind of message");
  }
}

inline void Inbound::tell_consumed() noexcept {
  const uint32_t consumed = told_ = consumed_;
  // First, so that RingWriter::overhear_consumed can tell that the peer has not reused a slot.
  riders_.own_consumed.store(consumed, std::memory_order_release);
  lane_.channel.consumed.store(consumed, std::memory_order_release);
  bell_.ring();
}

// A sender that is far ahead keeps reading the count and the credit, so each store to them waits for its
// line. If it goes from link to link, no batch forms on any, so the telling is put off. Nothing may depend on
// it: the send that was served is finished already, and another is next, which only this side can carry out.
inline bool Inbound::may_tell_later(Header served) const noexcept {
  if (!source().is_in_a_run() || consumed_ - told_ >= tuning::poll_batch || !is_polled()) return false;
  if (served.kind != Kind::small_send || (served.flags & ends_work_flag) != 0) return false;
  __builtin_prefetch(&lane_.slot(consumed_ + tuning::slots_prefetched + 2));
  Header coming{};
  return has_slot(coming, tuning::slots_prefetched) && has_slot(coming) && coming.kind == Kind::small_send;
}

// The next message is likely to go on where the last one did.
inline void Inbound::acknowledge(Header last) noexcept {
  const Slot& next = lane_.slot(consumed_);
  look_out_for(next.header, static_cast<uint8_t>(consumed_ + 1),
               spills(last.kind, last.length) ? static_cast<const void*>(second_line(next)) : &next);
  count_exchange();
  if (may_tell_later(last)) return;
  tell_consumed();
  if (queue_.outstanding() != published() && shared_ == nullptr && serving_) publish_waiting();
}

// Serves what the sender put in its other links before that turn, earliest first. A slot that takes no turn
// may hide one that does. A link that cannot go on, or draws on a shared queue, holds no completed send.
[[gnu::noinline]] void Inbound::serve_earlier_turns(uint32_t turn) noexcept {
  const std::span<const Lookout> lookouts = source().busy_halves();
  const auto sibling_at = [&](size_t place) -> Inbound* {
    Half* half = lookouts[place].half;
    if (!lookouts[place].sees_something() || half == this || half->sender() != sender()) return nullptr;
    return static_cast<Inbound*>(half);
  };
  for (size_t place = 0; place != lookouts.size(); ++place) {
    if (Inbound* sibling = sibling_at(place))
      sibling->slots_to_search_ = sibling->shared_ == nullptr ? slot_count : 0;
  }

  // Links are often used in rotation, so each search goes on from where the last one ended.
  for (size_t place = 0; !source().turns().is_next(sender(), turn);) {
    Inbound* earliest = nullptr;
    Header first{};
    for (size_t left = lookouts.size(); left != 0; --left) {
      Inbound* sibling = sibling_at(place);
      place = place + 1 == lookouts.size() ? 0 : place + 1;
      Header header{};
      if (sibling == nullptr || sibling->slots_to_search_ == 0 || !sibling->has_slot(header)) continue;
      const bool may_go = !takes_turn(header.kind);
      if (!may_go && !precedes(header.tag, earliest != nullptr ? first.tag : turn)) continue;
      earliest = sibling;
      first = header;
      if (may_go || source().turns().is_next(sender(), header.tag)) break;
    }
    if (earliest == nullptr) return;
    const bool served = earliest->serve_slot(first);
    earliest->slots_to_search_ = served ? earliest->slots_to_search_ - 1 : 0;
    if (served) earliest->acknowledge(first);
  }
}

// ---- Receives ----

Inbound::Served Inbound::find_receive() noexcept {
  if (queue_.outstanding() != 0) [[likely]]
    return Served::slot;
  return claim_receive();
}

[[gnu::flatten, gnu::noinline]] Inbound::Served Inbound::claim_receive() noexcept {
  if (shared_ == nullptr) return corrupt("a message with no credit");
  if (shared_->claim_for(queue_)) return Served::slot;
  shared_->note_starved();
  return shared_->claim_for(queue_) ? Served::slot : Served::not_yet;
}

void Inbound::finish_receive(Arrival arrival) noexcept {
  ++receives_used_;
  queue_.finish_receive(arrival);
}

// The start of the oldest receive, if its first segment can take that much without a probe. As a rule it can.
inline std::byte* Inbound::plain_buffer(uint32_t length) const noexcept {
  const Work& receive = queue_.oldest();
  const Segment& first = *receive.segments().data();
  if (receive.segment_count == 0 || length > first.segment_length) [[unlikely]]
    return nullptr;
  if (probe_for(length) != Probe::first_use) [[unlikely]]
    return nullptr;
  return at_address(check_own_key(receive_view_, first.lmr_context, first.virtual_address, length,
                                  local_write | seen_writable)
                        .address);
}

inline Inbound::Served Inbound::serve_small_send(const Slot& slot, uint32_t length, bool solicited) noexcept {
  if (length > small_send_size || message_offset_ != 0) [[unlikely]]
    return corrupt("a malformed small send");
  if (const Served found = find_receive(); found != Served::slot) [[unlikely]]
    return found;
  std::byte* buffer = plain_buffer(length);
  if (buffer == nullptr) [[unlikely]]
    return serve_unusual_send(slot, length, solicited);
  copy_payload(buffer, slot.body.payload.data(), length);
  finish_receive({Op::send, solicited, length, 0});
  return Served::slot;
}

[[gnu::noinline]] Inbound::Served Inbound::serve_unusual_send(const Slot& slot, uint32_t length,
                                                              bool solicited) noexcept {
  Fragment whole{};
  whole.total = whole.length = length;
  return serve_send(whole, slot.body.payload.data(), solicited);
}

// ---- Fragments ----

[[gnu::noinline]] Inbound::Served Inbound::serve_fragment(const Slot& slot, Kind kind,
                                                          bool solicited) noexcept {
  const Fragment fragment = slot.body.fragment;
  compiler_fence();  // From here on, only the copy is read.
  const bool plain = fragment.op == Op::write || fragment.op == Op::read;
  const std::span<std::byte> ring = fragment.in_wide_ring == 0 ? std::span{lane_.bulk, bulk_size}
                                    : wide_ring_               ? wide_ring_->bytes()
                                                               : std::span<std::byte>{};
  if (ring.empty() || (!plain && fragment.offset != message_offset_) ||
      plain != (kind == Kind::rdma_fragment) || !within(fragment.offset, fragment.length, fragment.total) ||
      !within(fragment.bulk_offset, fragment.length, ring.size()) || fragment.op > Op::compare_swap) {
    return corrupt("a malformed fragment");
  }
  std::byte* data = ring.data() + fragment.bulk_offset;
  const bool is_send = fragment.op == Op::send || fragment.op == Op::send_invalidate;
  const Served served =
      is_send ? serve_send(fragment, data, solicited) : serve_rdma(fragment, data, solicited);
  const uint32_t end = fragment.offset + fragment.length;
  if (served == Served::slot) (plain ? rdma_offset_ : message_offset_) = end == fragment.total ? 0 : end;
  return served;
}

[[gnu::noinline]] Inbound::Served Inbound::serve_send(const Fragment& fragment, const std::byte* data,
                                                      bool solicited) noexcept {
  if (const Served found = find_receive(); found != Served::slot) return found;
  const bool whole =
      fragment.op == Op::send && fragment.length == fragment.total && fragment.unreachable == 0;
  if (std::byte* buffer = whole ? plain_buffer(fragment.total) : nullptr) {
    copy_bulk_tail_last(buffer, data, fragment.total, fragment.in_steps != 0);
    finish_receive({Op::send, solicited, fragment.total, 0});
    return Served::slot;
  }

  const Work& receive = queue_.oldest();
  if (fragment.total > receive.length) return refuse(Fault::receive_length);
  Buffers buffers;
  const Probe probe = fragment.offset == 0 ? probe_for(fragment.total) : Probe::never;
  if (fragment.unreachable != 0 || !buffers.resolve(receive_view_, receive, fragment.total, probe))
    return refuse(Fault::receive_key);

  const bool last = fragment.offset + fragment.length == fragment.total;
  if (last && fragment.op == Op::send_invalidate && !keys_.invalidate(own_.scope, fragment.key)) {
    return refuse(Fault::remote_key);
  }
  buffers.scatter(fragment.offset, fragment.length, data, last, fragment.in_steps != 0);
  if (last) finish_receive({fragment.op, solicited, fragment.total, fragment.key});
  return Served::slot;
}

// ---- Placements ----

Inbound::Served Inbound::serve_placement(const Slot& slot, bool solicited) noexcept {
  const Placement& placement = slot.body.placement;
  if (shared_ != nullptr || queue_.outstanding() == 0 || message_offset_ != 0)
    return corrupt("a stray placement");
  const bool is_write = placement.is_write != 0;
  const uint32_t length = placement.length;
  compiler_fence();  // Each is read once.
  if (!is_write && length > queue_.oldest().length) return corrupt("an overlong placement");

  // A client that has seen the last byte arrive dequeues just once, so the event is worth a short wait.
  uint32_t state = placement.state.load(std::memory_order_acquire);
  for (unsigned spins = 0; state == Placement::copying && spins < tuning::placement_spins; ++spins) {
    cpu_relax();
    state = placement.state.load(std::memory_order_acquire);
  }
  if (state == Placement::copying) return Served::not_yet;
  // Otherwise the sender starts again, with fragments.
  if (state == Placement::landed) {
    finish_receive(
        {is_write ? Op::write_immediate : Op::send, solicited, length, is_write ? placement.immediate : 0});
  }
  return Served::slot;
}

// ---- Failures ----

[[gnu::noinline]] Inbound::Served Inbound::refuse(Fault fault) noexcept {
  if (spoils_receive(fault)) queue_.fail(fault);
  serving_ = false;
  lane_.channel.consumed.store(consumed_, std::memory_order_release);
  lane_.channel.fault.store(static_cast<uint32_t>(fault), std::memory_order_release);
  bell_.ring();
  owner_.ended(Ending::broken);
  return Served::failed;
}

[[gnu::noinline]] Inbound::Served Inbound::corrupt(const char* what) noexcept {
  owner_.explain(
      {while_connected, use_one_release, "closing a connection whose peer left %s in shared memory", what});
  return refuse(Fault::bad_request);
}

}  // namespace dapple::shm
