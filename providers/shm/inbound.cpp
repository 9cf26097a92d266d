#include "providers/shm/inbound.h"

#include <bit>

#include "base/log.h"
#include "providers/shm/shared_receives.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {
namespace {

bool can_fill(const Scope& scope, const Segment& segment) {
  return static_cast<bool>(check_own_key(scope, segment.lmr_context, segment.virtual_address,
                                         segment.segment_length, local_write));
}

[[gnu::noinline]] bool can_fill_all(const Scope& scope, const Work& work) {
  return std::ranges::all_of(work.segments(),
                             [&](const Segment& segment) { return can_fill(scope, segment); });
}

}  // namespace

Inbound::Inbound(const LinkSpec& spec, const Lane& lane, Channel& opposite, KeyTable& keys, const Scope& own,
                 CreditExchange& credits, const Fd& socket)
    : Half{static_cast<ShmSource&>(spec.receive_source), lane.channel.target_interest, true},
      lane_{lane},
      queue_{spec.receives},
      credits_{credits},
      own_{own},
      bell_{lane.channel.initiator_interest, opposite.target_rung, socket},
      owner_{spec.owner},
      keys_{keys},
      shared_{static_cast<SharedReceives*>(spec.shared)},
      receive_scope_{own.adapter, shared_ != nullptr ? shared_->zone() : own.zone, own.link} {
  lane_.channel.credit.store(0);  // An accept that failed may have left another endpoint's.
  publish_waiting();
}

void Inbound::open(Peer& peer, const Greeting& greeting) noexcept {
  bell_.open(peer.segment(), greeting.outbound);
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
  credits_.to_send.store(credit, std::memory_order_release);
  bell_.ring();
}

// Receives beyond the window are published as earlier ones are used.
void Inbound::publish_newest(const Work& work) noexcept {
  if (published() != descriptor_count) publish_within_window(work);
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

inline bool Inbound::has_slot(Header& header) const noexcept {
  header = std::bit_cast<Header>(lane_.slot(consumed_).header.load(std::memory_order_acquire));
  return header.serial == static_cast<uint16_t>(consumed_ + 1);
}

inline void Inbound::take_credit(const Slot& slot) noexcept {
  credits_.received.store(slot.credit.load(std::memory_order_relaxed), std::memory_order_release);
}

bool Inbound::poll() noexcept {
  Header header{};
  in_a_run_ = has_slot(header) && (deliver_small_sends(header) || serve(tuning::poll_batch));
  return in_a_run_;
}

// The common case on its own. After a lone message, looking at the next slot would cost a cache miss. In a
// run, the sender is told of a whole batch at once, as it may be reading those lines.
[[gnu::flatten, gnu::noinline]] bool Inbound::deliver_small_sends(Header header) noexcept {
  if (!serving_ || message_offset_ != 0 || shared_ != nullptr || !is_polled() || !deliver_small_send(header))
      [[unlikely]] {
    return false;
  }
  if (in_a_run_) {
    uint32_t count = 1;
    while (count < tuning::poll_batch && has_slot(header) && deliver_small_send(header)) ++count;
  }
  take_credit(lane_.slot(consumed_ - 1));
  consume_slot();
  count_exchange();
  if (queue_.outstanding() != published()) publish_waiting();
  return true;
}

inline bool Inbound::deliver_small_send(Header header) noexcept {
  const Slot& slot = lane_.slot(consumed_);
  if (header.kind != Kind::small_send || header.length > small_send_size || published() == 0) [[unlikely]]
    return false;
  const Work& receive = queue_.oldest();
  const Segment& first = *receive.segments().data();
  if (receive.segment_count == 0 || header.length > first.segment_length) [[unlikely]]
    return false;
  const Granted buffer = check_own_key(own_, first.lmr_context, first.virtual_address, header.length,
                                       local_write | seen_writable);
  if (!buffer) [[unlikely]]
    return false;

  ++consumed_;
  // Clients poll the last word, which must not be seen in part.
  if ((buffer.address | header.length) % tail_size == 0) [[likely]] {
    copy_short(at_address(buffer.address), slot.payload.data(), header.length);
  } else {
    copy_tail_last(at_address(buffer.address), slot.payload.data(), header.length);
  }
  finish_receive({Op::send, header.solicited != 0, header.length, 0});
  return true;
}

// A poll stops at the first completion, as above.
[[gnu::noinline]] bool Inbound::serve(uint32_t most_slots) noexcept {
  const uint32_t before = consumed_;
  const uint32_t receives_before = receives_used_;
  Header header{};
  while (serving_ && consumed_ - before < most_slots && has_slot(header)) {
    const Slot& slot = lane_.slot(consumed_);
    take_credit(slot);
    const Served served = header.kind == Kind::small_send  ? serve_small_send(slot, header)
                          : header.kind == Kind::fragment  ? serve_fragment(slot, header)
                          : header.kind == Kind::placement ? serve_placement(slot, header)
                          : header.kind == Kind::ping      ? Served::slot
                                                           : corrupt("an unknown kind of message");
    if (served != Served::slot) break;
    ++consumed_;
    count_exchange();
    // The initiator may be waiting for this part of the bulk ring.
    if (header.kind == Kind::fragment) consume_slot();
    if (most_slots != slot_count && receives_used_ != receives_before) break;
  }
  if (consumed_ == before) return false;
  consume_slot();
  if (serving_) publish_waiting();
  return true;
}

inline void Inbound::consume_slot() noexcept {
  lane_.channel.consumed.store(consumed_, std::memory_order_release);
  bell_.ring();
}

// ---- Receives ----

inline Inbound::Served Inbound::find_receive() noexcept {
  if (queue_.outstanding() != 0) [[likely]]
    return Served::slot;
  if (shared_ == nullptr) return corrupt("a message with no credit");
  if (queue_.claim_shared()) return Served::slot;
  shared_->note_starved();
  return queue_.claim_shared() ? Served::slot : Served::not_yet;
}

inline Probe Inbound::probe_for(uint32_t length) const noexcept {
  return length <= tuning::largest_unprobed && is_polled() ? Probe::first_use : Probe::always;
}

inline Inbound::Served Inbound::resolve_receive(uint32_t length, Probe probe, Buffers& buffers) noexcept {
  if (const Served found = find_receive(); found != Served::slot) [[unlikely]]
    return found;
  const Work& receive = queue_.oldest();
  if (length > receive.length) [[unlikely]]
    return fail_receive(DAT_DTO_ERR_LOCAL_LENGTH);
  if (!buffers.resolve(receive_scope_, receive, length, probe)) [[unlikely]] {
    return fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION);
  }
  return Served::slot;
}

inline void Inbound::finish_receive(Arrival arrival) noexcept {
  ++receives_used_;
  queue_.finish_receive(arrival);
}

inline Inbound::Served Inbound::serve_small_send(const Slot& slot, Header header) noexcept {
  if (header.length > small_send_size || message_offset_ != 0) [[unlikely]]
    return corrupt("a malformed small send");
  Buffers buffers;
  const Served found = resolve_receive(header.length, probe_for(header.length), buffers);
  if (found != Served::slot) [[unlikely]]
    return found;
  buffers.scatter(0, header.length, slot.payload.data(), true);
  finish_receive({Op::send, header.solicited != 0, header.length, 0});
  return Served::slot;
}

// ---- Fragments ----

Inbound::Served Inbound::serve_fragment(const Slot& slot, Header header) noexcept {
  const Fragment fragment = slot.fragment;
  compiler_fence();  // From here on, only the copy is read.
  if (fragment.offset != message_offset_ || fragment.offset > fragment.total ||
      header.length > fragment.total - fragment.offset || fragment.bulk_offset > bulk_size ||
      header.length > bulk_size - fragment.bulk_offset || fragment.op > Op::compare_swap) {
    return corrupt("a malformed fragment");
  }
  const bool is_send = fragment.op == Op::send || fragment.op == Op::send_invalidate;
  const Served served = is_send ? serve_send(fragment, header) : serve_rdma(fragment, header);
  const uint32_t end = fragment.offset + header.length;
  if (served == Served::slot) message_offset_ = end == fragment.total ? 0 : end;
  return served;
}

Inbound::Served Inbound::serve_send(const Fragment& fragment, Header header) noexcept {
  const bool last = fragment.offset + header.length == fragment.total;
  Buffers buffers;
  const Probe probe = fragment.offset == 0 ? probe_for(fragment.total) : Probe::never;
  if (const Served found = resolve_receive(fragment.total, probe, buffers); found != Served::slot)
    return found;
  if (fragment.unreachable != 0) return fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION);
  if (last && fragment.op == Op::send_invalidate && !keys_.invalidate(own_, fragment.key)) {
    return refuse(DAT_DTO_ERR_REMOTE_ACCESS);
  }
  buffers.scatter(fragment.offset, header.length, lane_.bulk + fragment.bulk_offset, last);
  if (last) finish_receive({fragment.op, header.solicited != 0, fragment.total, fragment.key});
  return Served::slot;
}

Inbound::Served Inbound::serve_rdma(const Fragment& fragment, Header header) noexcept {
  const bool last = fragment.offset + header.length == fragment.total;
  if (fragment.op == Op::write_immediate) {
    if (const Served found = find_receive(); found != Served::slot) return found;
  }

  const uint32_t right = remote_right(fragment.op);
  if (fragment.total != 0) {
    std::unique_lock<std::mutex> pin;
    const Granted range =
        keys_.check_and_pin(own_, fragment.key, fragment.remote_address, fragment.total, right, pin);
    const Probe probe = fragment.offset == 0 ? Probe::always : Probe::never;
    if (!range || fragment.unreachable != 0 || !passes(probe, range, fragment.total, right != remote_read)) {
      return refuse(DAT_DTO_ERR_REMOTE_ACCESS);
    }
    std::byte* memory = at_address(range.address + fragment.offset);
    std::byte* staged = lane_.bulk + fragment.bulk_offset;
    if (right == remote_read) {
      copy_bytes(staged, memory, header.length);
    } else if (right == remote_write) {
      last ? copy_tail_last(memory, staged, header.length) : copy_bytes(memory, staged, header.length);
    } else {
      if (header.length != sizeof(uint64_t) || address_of(memory) % sizeof(uint64_t) != 0) {
        return refuse(DAT_DTO_ERR_REMOTE_RESPONDER);
      }
      const uint64_t old_value =
          apply_atomic(memory, fragment.op == Op::fetch_add, fragment.value, fragment.compare);
      std::memcpy(staged, &old_value, sizeof old_value);
    }
  }
  if (last && fragment.op == Op::write_immediate) {
    finish_receive({Op::write_immediate, header.solicited != 0, fragment.total, fragment.immediate});
  }
  return Served::slot;
}

// ---- Placements ----

Inbound::Served Inbound::serve_placement(const Slot& slot, Header header) noexcept {
  const Placement& placement = slot.placement;
  if (shared_ != nullptr || queue_.outstanding() == 0 || message_offset_ != 0)
    return corrupt("a stray placement");
  const bool is_write = placement.is_write != 0;
  if (!is_write && header.length > queue_.oldest().length) return corrupt("an overlong placement");

  // A client that has seen the last byte arrive dequeues just once, so the event is worth a short wait.
  uint32_t state = placement.state.load(std::memory_order_acquire);
  for (unsigned spins = 0; state == Placement::copying && spins < tuning::placement_spins; ++spins) {
    cpu_relax();
    state = placement.state.load(std::memory_order_acquire);
  }
  if (state == Placement::copying) return Served::not_yet;
  // Otherwise the sender starts again, with fragments.
  if (state == Placement::landed) {
    finish_receive({is_write ? Op::write_immediate : Op::send, header.solicited != 0, header.length,
                    is_write ? placement.immediate : 0});
  }
  return Served::slot;
}

// ---- Failures ----

Inbound::Served Inbound::fail_receive(DAT_DTO_COMPLETION_STATUS own_status) noexcept {
  queue_.fail(own_status);
  return refuse(DAT_DTO_ERR_REMOTE_RESPONDER);
}

Inbound::Served Inbound::refuse(DAT_DTO_COMPLETION_STATUS initiator_status) noexcept {
  serving_ = false;
  lane_.channel.consumed.store(consumed_, std::memory_order_release);
  lane_.channel.fault.store(initiator_status, std::memory_order_release);
  bell_.ring();
  owner_.ended(Ending::broken);
  return Served::failed;
}

Inbound::Served Inbound::corrupt(const char* what) noexcept {
  log(Level::error, "closing a connection whose peer left %s in shared memory", what);
  return refuse(DAT_DTO_ERR_REMOTE_RESPONDER);
}

}  // namespace dapple::shm
