#include "providers/shm/outbound.h"

#include <sys/mman.h>

#include "base/log.h"
#include "providers/shm/restartable.h"

namespace dapple::shm {
namespace {

using Outcome = RemoteMemory::Outcome;

bool is_send(Op op) { return op == Op::send || op == Op::send_invalidate; }
bool takes_receive(Op op) { return is_send(op) || op == Op::write_immediate; }
bool has_reply(Op op) { return local_right(op) == local_write; }

Probe probe_for(uint32_t length) {
  return length <= tuning::largest_unprobed ? Probe::first_use : Probe::always;
}

// The last fragment always holds the whole tail.
uint32_t next_fragment_length(uint32_t total, uint32_t offset) {
  const uint32_t usual =
      std::clamp(std::bit_floor(total) / 4, tuning::smallest_fragment, tuning::largest_fragment);
  const uint32_t left = total - offset;
  return left < usual + usual / 4 ? left : usual;
}

Fragment describe_fragment(const Work& work, uint32_t offset, uint32_t bulk_offset, bool unreachable) {
  const bool atomic = remote_right(work.op) == remote_atomic;
  return {.remote_address = is_send(work.op) ? 0 : work.remote_address,
          .value = atomic ? work.atomic.value : 0,
          .compare = atomic ? work.atomic.compare : 0,
          .key = work.op == Op::send ? 0 : work.remote_key,
          .immediate = work.op == Op::write_immediate ? work.immediate : 0,
          .total = work.length,
          .offset = offset,
          .bulk_offset = bulk_offset,
          .op = work.op,
          .unreachable = static_cast<uint8_t>(unreachable)};
}

}  // namespace

Outbound::Outbound(const LinkSpec& spec, const Lane& lane, KeyTable& keys, const Scope& own,
                   CreditExchange& credits, const Fd& socket, Reactor& reactor)
    : Half{static_cast<ShmSource&>(spec.request_source), lane.channel.initiator_interest, false},
      ring_{lane, credits},
      queue_{spec.requests},
      own_{own},
      bell_{lane.channel.target_interest, lane.channel.target_rung, socket},
      started_{spec.requests.posted()},
      owner_{spec.owner},
      keys_{keys},
      remote_{lane.channel.access, lane.channel.target_interest},
      blocks_{socket},
      bulk_use_{reactor, source().lock(), [this] { give_back_bulk(); }} {}

void Outbound::open(Peer& peer, const Greeting& greeting) noexcept {
  peer_ = &peer;
  theirs_ = {&peer.segment(), greeting.zone, greeting.link};
  peer_shares_receives_ = greeting.shares_receives != 0;
  bell_.open(peer.segment(), greeting.inbound);
  remote_.open(peer);
  allow_streaming(peer.takes_remote_fences());
  running_ = true;
}

// ---- Making progress ----

void Outbound::start(const Work& work) noexcept {
  count_exchange();

  // Work that is queued behind blocked work has nothing new to try.
  if (started_ + 1 == queue_.posted()) drain();
  if (running_ && started_ != queue_.posted() && work.length != 0 && is_inline(work)) keep_payload(work);
}

void Outbound::keep_payload(const Work& work) noexcept {
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, Probe::first_use)) return;
  std::array<std::byte, unchecked_inline_size> payload;
  buffers.gather(0, work.length, payload.data());
  queue_.keep_payload(payload.data());
}

bool Outbound::drain() noexcept {
  bool moved = advance();
  const auto busy = [&] { return running_ && queue_.outstanding() != 0; };
  if (busy() && !is_awaited()) {
    set_awaited(true);
    moved |= advance();
  }
  if (!busy() && is_awaited()) set_awaited(false);
  // Placements do not disturb an absent consumer, until they hold up this side.
  if (busy() && ring_.sent() != ring_.consumed() && std::exchange(nudged_at_, ring_.sent()) != ring_.sent()) {
    bell_.ring();
  }
  return moved;
}

bool Outbound::advance() noexcept {
  const auto position = [&] { return queue_.finished() + ring_.sent(); };
  const uint32_t before = position();
  if (!is_oldest()) reap();
  while (running_ && started_ != queue_.posted() && try_start(queue_[started_]) == Step::started) {
  }
  return position() != before;
}

// Learns what the target has consumed, or refused.
void Outbound::reap() noexcept {
  if (!running_) return;
  const uint32_t fault = ring_.lane().channel.fault.load(std::memory_order_acquire);
  if (!ring_.refresh_consumed()) {
    log(Level::error, "closing a connection whose peer left an impossible count in shared memory");
    owner_.ended(Ending::broken);
    stop();
    return;
  }
  for (; flights_reaped_ != flights_sent_; ++flights_reaped_) {
    const InFlight& flight = flights_[flights_reaped_ % slot_count];
    if (!ring_.has_consumed(flight.slot_end)) break;
    if (flight.reply_length != 0 && !take_reply(flight)) return;
    ring_.release_bulk(flight.bulk_end);
    if (flight.finishes_work) queue_.finish_request();
  }
  // Marks that have been passed follow along, so that they cannot wrap.
  if (ring_.has_consumed(data_end_)) data_end_ = ring_.consumed();
  if (ring_.has_consumed(trusted_end_)) trusted_end_ = ring_.consumed();

  if (fault == 0) return;
  stop();
  const bool work_is_at_fault = trusted_end_ == ring_.consumed() && ring_.sent() != ring_.consumed();
  if (work_is_at_fault && queue_.outstanding() != 0) {
    queue_.fail(fault == DAT_DTO_ERR_REMOTE_ACCESS ? DAT_DTO_ERR_REMOTE_ACCESS
                                                   : DAT_DTO_ERR_REMOTE_RESPONDER);
  }
  owner_.ended(Ending::broken);
}

void Outbound::give_back_bulk() noexcept {
  reap();
  drain();
  if (running_ && flights_reaped_ == flights_sent_) madvise(ring_.lane().bulk, bulk_size, MADV_REMOVE);
}

bool Outbound::take_reply(const InFlight& flight) noexcept {
  const Work& work = queue_.oldest();
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, flight.work_offset == 0 ? Probe::always : Probe::never)) {
    stop();
    queue_.fail(DAT_DTO_ERR_LOCAL_PROTECTION);
    return false;
  }
  buffers.scatter(flight.work_offset, flight.reply_length, ring_.lane().bulk + flight.bulk_offset,
                  flight.finishes_work);
  return true;
}

void Outbound::halt() noexcept {
  reap();
  stop();
}

// ---- Preconditions ----

inline bool Outbound::receive_surely_holds(uint32_t length) noexcept {
  const uint32_t revocations = theirs_.adapter->revocations.load(std::memory_order_acquire);
  if (revocations != seen_revocations_) [[unlikely]] {
    seen_revocations_ = revocations;
    ring_.refresh_credit();
    suspect_receives_ = ring_.credits();
  }
  return receive_is_known_to_hold(length);
}

inline void Outbound::use_credit() noexcept {
  if (peer_shares_receives_) return;
  ring_.use_credit();
  if (suspect_receives_ != 0) --suspect_receives_;
}

bool Outbound::has_free_slot() noexcept {
  const auto free = [&] { return ring_.has_free_slot() && flights_sent_ - flights_reaped_ < slot_count; };
  if (!free()) reap();
  return running_ && free();
}

// The ring makes a pipeline of two processors, which beats the kernel's copy, but only while the target runs.
bool Outbound::goes_direct(uint32_t length) noexcept {
  if (!peer_->allows_direct_copy()) return false;
  const Attendance attendance = bell_.attendance();
  if (length < tuning::smallest_direct_send) return attendance == Attendance::absent;
  return attendance != Attendance::polling || !target_answers();
}

// Whether it takes a slot within a few microseconds. The same slots are waited for only once.
bool Outbound::target_answers() noexcept {
  reap();
  if (!running_) return false;
  if (ring_.consumed() == ring_.sent()) {
    ring_.publish(Kind::ping, 0, false);
    trusted_end_ = ring_.sent();
    bell_.ring(false);
  }
  if (std::exchange(asked_at_, ring_.sent()) == ring_.sent()) return false;
  const uint32_t before = ring_.consumed();
  for (unsigned spins = 0; spins < tuning::answer_spins && ring_.refresh_consumed(); ++spins) {
    if (ring_.consumed() != before) return true;
    cpu_relax();
  }
  return false;
}

// Whether everything earlier has taken effect. A polling target gets there sooner than a retry would.
bool Outbound::may_bypass_ring() noexcept {
  const auto clear = [&] { return is_oldest() && ring_.has_consumed(data_end_); };
  if (clear()) [[likely]]
    return true;
  reap();
  for (unsigned spins = is_awaited() ? 0 : tuning::ordering_spins;
       spins != 0 && !clear() && bell_.attendance() == Attendance::polling; --spins) {
    cpu_relax();
    reap();
  }
  return running_ && clear();
}

// ---- Starting work ----

Outbound::Step Outbound::finish_now() noexcept {
  ++started_;
  queue_.finish_request();
  return Step::started;
}

// Earlier work completes first, so this is found out again when its turn comes.
Outbound::Step Outbound::fail_locally() noexcept {
  if (!is_oldest()) return Step::blocked;
  queue_.fail(DAT_DTO_ERR_LOCAL_PROTECTION);
  return stop();
}

// What is left is flushed when the link is halted.
Outbound::Step Outbound::stop() noexcept {
  running_ = false;
  return Step::blocked;
}

Outbound::Step Outbound::try_start(const Work& work) noexcept {
  if (route_ != Route::undecided) return stage(work, route_);
  if ((work.fenced() || work.op == Op::bind) && !is_oldest()) return Step::blocked;
  if (work.op == Op::bind) {
    keys_.bind(*work.binding, own_.link);
    return finish_now();
  }
  if (takes_receive(work.op) && !peer_shares_receives_ && !ring_.has_credit()) return Step::blocked;
  return is_send(work.op) ? start_send(work) : start_rdma(work);
}

Outbound::Step Outbound::start_send(const Work& work) noexcept {
  if (peer_shares_receives_ || work.op == Op::send_invalidate) return stage(work, Route::ring_judged);

  const bool large = work.length >= tuning::smallest_direct_send;
  const bool direct = goes_direct(work.length);
  if (!direct && receive_surely_holds(work.length)) return stage(work, Route::ring_trusted);

  const Descriptor& receive = ring_.next_receive();
  Granted buffer;
  if (work.length != 0) {
    buffer = check_key(theirs_, receive.key.load(std::memory_order_relaxed),
                       receive.address.load(std::memory_order_relaxed), work.length, local_write);
    if (!buffer || work.length > receive.length.load(std::memory_order_relaxed)) {
      return stage(work, receive_surely_holds(work.length) ? Route::ring_trusted : Route::ring_judged);
    }
  }
  if (direct && may_bypass_ring()) return has_free_slot() ? place(work, buffer) : Step::blocked;
  return direct && large ? Step::blocked : stage(work, Route::ring_trusted);
}

// The slot goes first, so that a receiver who has seen the data also finds its event.
Outbound::Step Outbound::place(const Work& work, const Granted& buffer) noexcept {
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, Probe::never)) return fail_locally();
  Placement& placement = ring_.next_slot().placement;
  placement.state.store(Placement::copying, std::memory_order_relaxed);
  placement.is_write = 0;
  ring_.publish(Kind::placement, work.length, work.solicited());
  if (bell_.attendance() == Attendance::absent) bell_.ring(false);

  const Outcome outcome = remote_.write({buffer, buffers, work.length});
  placement.state.store(outcome == Outcome::done ? Placement::landed : Placement::abandoned,
                        std::memory_order_release);
  if (!bell_.ring(false)) return stop();
  if (outcome != Outcome::done) return after_copy_failed(work, outcome);
  use_credit();
  trusted_end_ = ring_.sent();
  return finish_now();
}

Outbound::Step Outbound::start_rdma(const Work& work) noexcept {
  const bool notifies = work.op == Op::write_immediate;
  const uint32_t right = remote_right(work.op);
  Granted range;
  std::byte* mapped = nullptr;
  if (work.length != 0) {
    range = check_key(theirs_, work.remote_key, work.remote_address, work.length, right);
    if (!range) return stage(work, Route::ring_judged);
    if (peer_->can_see_us() && restartable::available()) mapped = blocks_.find(range, work.length);
  }
  // An atomic on other memory is the target's own instruction, so that all of them exclude each other.
  const bool reachable = right == remote_atomic
                             ? mapped != nullptr && address_of(mapped) % sizeof(uint64_t) == 0
                             : mapped != nullptr || peer_->allows_direct_copy();
  if (!reachable || (notifies && peer_shares_receives_)) return stage(work, Route::ring_judged);
  if (!may_bypass_ring() || (notifies && !has_free_slot())) return Step::blocked;

  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, mapped != nullptr ? probe_for(work.length) : Probe::never)) {
    return fail_locally();
  }
  const RemoteMemory::Transfer whole{range, buffers, work.length, mapped};
  uint64_t old_value = 0;
  const Outcome outcome = right == remote_write  ? remote_.write(whole)
                          : right == remote_read ? remote_.read(whole)
                                                 : remote_.atomic(range, mapped, work, old_value);
  if (outcome != Outcome::done) [[unlikely]]
    return after_copy_failed(work, outcome);
  if (right == remote_atomic)
    buffers.scatter(0, sizeof old_value, reinterpret_cast<std::byte*>(&old_value), true);

  if (notifies) {
    Placement& placement = ring_.next_slot().placement;
    placement.state.store(Placement::landed, std::memory_order_relaxed);
    placement.is_write = 1;
    placement.immediate = work.immediate;
    ring_.publish(Kind::placement, work.length, work.solicited());
    use_credit();
    trusted_end_ = ring_.sent();
    if (!bell_.ring(false)) return stop();
  }
  return finish_now();
}

// Staging finds out whether a fault lay on this side, before anything is sent.
Outbound::Step Outbound::after_copy_failed(const Work& work, Outcome outcome) noexcept {
  if (outcome == Outcome::refused) return stage(work, Route::ring_judged);
  Buffers buffers;
  return buffers.resolve(own_, work, work.length, Probe::always) ? stage(work, Route::ring_doomed)
                                                                 : fail_locally();
}

// Puts as much of the work into the ring as fits.
Outbound::Step Outbound::stage(const Work& work, Route route) noexcept {
  route_ = route;
  const bool sends_data = !has_reply(work.op) && route != Route::ring_doomed;
  const bool small = work.op == Op::send && work.length <= small_send_size && sends_data;
  Buffers buffers;
  const Probe probe = sends_data && work_offset_ == 0 ? probe_for(work.length) : Probe::never;
  if (!buffers.resolve(own_, work, work.length, probe)) return fail_locally();
  if (!small && work.length != 0) bulk_use_.note_use();

  do {
    if (!has_free_slot()) return Step::blocked;
    const uint32_t length = next_fragment_length(work.length, work_offset_);
    std::optional<uint32_t> bulk_offset = ring_.reserve_bulk(small ? 0 : length);
    if (!bulk_offset) {
      reap();
      if (running_) bulk_offset = ring_.reserve_bulk(length);
      if (!bulk_offset) return Step::blocked;
    }

    Slot& slot = ring_.next_slot();
    if (sends_data)
      buffers.gather(work_offset_, length, small ? slot.payload.data() : ring_.lane().bulk + *bulk_offset);
    if (!small)
      slot.fragment = describe_fragment(work, work_offset_, *bulk_offset, route == Route::ring_doomed);
    ring_.publish(small ? Kind::small_send : Kind::fragment, length, work.solicited());
    data_end_ = ring_.sent();

    const bool last = work_offset_ + length == work.length;
    const bool trusted = last && route == Route::ring_trusted && is_oldest();
    flights_[flights_sent_++ % slot_count] = {.slot_end = ring_.sent(),
                                              .bulk_end = ring_.bulk_end(),
                                              .bulk_offset = *bulk_offset,
                                              .work_offset = work_offset_,
                                              .reply_length = has_reply(work.op) ? length : 0,
                                              .finishes_work = last && !trusted};
    work_offset_ = last ? 0 : work_offset_ + length;
    const bool delivered = bell_.ring();
    if (last) {
      route_ = Route::undecided;
      if (takes_receive(work.op)) use_credit();
      if (!trusted) ++started_;
      if (!small && work.length <= tuning::largest_prepared) ring_.prepare_bulk(work.length);
    }
    // The target may still report on this work as it closes.
    if (!delivered) return trusted ? stop() : Step::blocked;
    if (trusted) {
      trusted_end_ = ring_.sent();
      return finish_now();
    }
  } while (work_offset_ != 0);
  return Step::started;
}

}  // namespace dapple::shm
