// Choosing a route for the next work, and starting it there.
#include "providers/shm/outbound.h"
#include "providers/shm/restartable.h"

namespace dapple::shm {
namespace {

bool is_send(Op op) { return op == Op::send || op == Op::send_invalidate; }
bool takes_receive(Op op) { return is_send(op) || op == Op::write_immediate; }
bool has_reply(Op op) { return local_right(op) == local_write; }

Probe probe_for(uint32_t length) {
  return length <= tuning::largest_unprobed ? Probe::first_use : Probe::ends;
}

// The last piece always holds the whole tail.
uint32_t next_piece(uint32_t left, uint32_t usual) { return left < usual + usual / 4 ? left : usual; }

Kind kind_for(const Work& work, bool sends_data) {
  if (work.op == Op::send && work.length <= small_send_size && sends_data) return Kind::small_send;
  if (work.op == Op::write && work.length != 0 && work.length <= small_write_size && sends_data)
    return Kind::small_write;
  return work.op == Op::write || work.op == Op::read ? Kind::rdma_fragment : Kind::fragment;
}

Fragment describe_whole(const Work& work) {
  const bool atomic = remote_right(work.op) == remote_atomic;
  Fragment whole{};
  whole.remote_address = is_send(work.op) ? 0 : work.remote_address;
  whole.value = atomic ? work.atomic.value : work.op == Op::write_immediate ? work.immediate : 0;
  whole.compare = atomic ? work.atomic.compare : 0;
  whole.key = work.op == Op::send ? 0 : work.remote_key;
  whole.total = work.length;
  whole.op = work.op;
  return whole;
}

}  // namespace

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

bool Outbound::has_free_slot() noexcept {
  const auto free = [&] { return ring_.has_free_slot() && has_free_flight(); };
  if (!free()) reap();
  return running_ && free();
}

// For a send. The ring makes a pipeline of two processors, but only while the target runs.
bool Outbound::goes_direct(uint32_t length) noexcept {
  if (!peer_->allows_direct_copy()) return false;
  if (length < tuning::smallest_direct_send) return bell_.attendance() == Attendance::absent;
  return !target_polls() || !target_answers();
}

// Whether it takes a slot within a few microseconds. The same slots are waited for only once.
bool Outbound::target_answers() noexcept {
  reap();
  if (!running_) return false;
  if (ring_.consumed() == ring_.sent()) {
    publish(Kind::ping, 0, 0, false);
    trusted_end_ = ring_.sent();
  }
  if (std::exchange(asked_at_, ring_.sent()) == ring_.sent()) return false;
  const uint32_t before = ring_.consumed();
  for (unsigned spins = 0; spins < tuning::answer_spins && ring_.refresh_consumed(); ++spins) {
    if (ring_.consumed() != before) return true;
    cpu_relax();
  }
  return false;
}

// A polling target clears the ring sooner than a retry would come.
bool Outbound::may_bypass_ring() noexcept {
  if (is_clear()) [[likely]]
    return running_;
  reap();
  for (unsigned spins = need() == Need::progress ? 0 : tuning::ordering_spins;
       spins != 0 && !is_clear() && target_polls(); --spins) {
    cpu_relax();
    reap();
  }
  return running_ && is_clear();
}

// ---- Outcomes ----

Outbound::Step Outbound::finish_now() noexcept {
  ++started_;
  route_ = Route::undecided;
  work_offset_ = 0;
  queue_.finish_request();
  return Step::moved;
}

// Earlier work completes first, so this is found out again when its turn comes.
Outbound::Step Outbound::fail_locally() noexcept {
  if (!is_oldest()) return Step::blocked;
  queue_.fail(Fault::local_key);
  return stop();
}

// What is left is flushed when the link is halted.
Outbound::Step Outbound::stop() noexcept {
  running_ = false;
  return Step::blocked;
}

// Staging finds out whether a fault lay on this side, before anything is sent.
Outbound::Step Outbound::after_copy_failed(const Work& work, Outcome outcome) noexcept {
  if (outcome == Outcome::refused) return stage(work, Route::ring_judged);
  Buffers buffers;
  return buffers.resolve(own_, work, work.length, Probe::ends) ? stage(work, Route::ring_doomed)
                                                               : fail_locally();
}

// ---- Choosing ----

Outbound::Step Outbound::try_start(const Work& work) noexcept {
  if (route_ >= Route::ring_trusted) return stage(work, route_);
  if (route_ == Route::sharing) return Step::blocked;
  if ((work.fenced() || work.op == Op::bind) && !is_oldest()) return Step::blocked;
  if (work.op == Op::bind) {
    keys_.bind(*work.binding);
    return finish_now();
  }
  if (takes_receive(work.op) && !peer_shares_receives_ && !ring_.has_credit()) return Step::blocked;
  if (route_ == Route::undecided) method_ = method_for(work);
  return is_send(work.op) ? start_send(work) : start_rdma(work);
}

Outbound::Step Outbound::start_send(const Work& work) noexcept {
  if (work.length >= tuning::smallest_direct_send && !peer_->allows_direct_copy())
    queue_.count_detour(Detour::no_direct_copy, work.length);
  if (peer_shares_receives_ || work.op == Op::send_invalidate) return stage(work, Route::ring_judged);

  if (route_ == Route::undecided && method_ == CopyMethod::halves && asks_target() && wait_until_clear())
    route_ = Route::halves;
  const bool direct = route_ != Route::undecided || goes_direct(work.length);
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
  if (route_ == Route::halves) return share(work, buffer);
  if (direct && may_bypass_ring()) return has_free_slot() ? place(work, buffer) : Step::blocked;
  const bool large = work.length >= tuning::smallest_direct_send;
  return direct && large ? Step::blocked : stage(work, Route::ring_trusted);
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
  if (!reachable)
    queue_.count_detour(right == remote_atomic ? Detour::atomic_by_peer : Detour::no_direct_copy,
                        work.length);
  if (!reachable || (notifies && peer_shares_receives_)) return stage(work, Route::ring_judged);

  if (route_ == Route::undecided) {
    // A short read would spend on probing its two buffers what it saves on the copy.
    const bool gains =
        work.op == Op::write || (work.op == Op::read && work.length > tuning::largest_unprobed);
    const bool helped = gains && range && !is_mappable(work.remote_key) && asks_target();
    if (helped && method_ != CopyMethod::halves) return stage(work, Route::ring_retractable);
    route_ = helped && wait_until_clear() ? Route::halves : Route::direct;
  }
  if (route_ == Route::halves) return share(work, range);
  if (!may_bypass_ring() || (notifies && !has_free_slot())) return Step::blocked;
  return copy_directly(work, range, mapped);
}

// ---- Directly ----

Outbound::Step Outbound::copy_directly(const Work& work, const Granted& range, std::byte* mapped) noexcept {
  const uint32_t right = remote_right(work.op);
  Buffers buffers;
  const Probe probe = mapped != nullptr && work_offset_ == 0 ? probe_for(work.length) : Probe::never;
  if (!buffers.resolve(own_, work, work.length, probe)) return fail_locally();
  const uint32_t length = next_piece(work.length - work_offset_, tuning::longest_hold);
  const RemoteMemory::Transfer piece{range, buffers, work_offset_, work_offset_ + length, mapped};
  uint64_t old_value = 0;
  const Outcome outcome = right == remote_write  ? remote_.write(piece)
                          : right == remote_read ? remote_.read(piece)
                                                 : remote_.atomic(range, mapped, work, old_value);
  if (outcome != Outcome::done) [[unlikely]]
    return after_copy_failed(work, outcome);
  ++pieces_copied_;
  copied_in_hold_ += length;
  work_offset_ += length;
  if (work_offset_ != work.length) return Step::moved;

  if (right == remote_atomic)
    buffers.scatter(0, sizeof old_value, reinterpret_cast<std::byte*>(&old_value), true);
  if (work.op == Op::write_immediate) {
    Placement& placement = ring_.next_slot().body.placement;
    placement.state.store(Placement::landed, std::memory_order_relaxed);
    placement.length = work.length;
    placement.is_write = 1;
    placement.immediate = work.immediate;
    const bool delivered = publish(Kind::placement, 0, slot_flags(work.solicited()), false);
    use_credit();
    trusted_end_ = ring_.sent();
    if (!delivered) return stop();
  }
  return finish_now();
}

// The slot goes before the last piece, so that a receiver who has seen the data also finds its event.
Outbound::Step Outbound::place(const Work& work, const Granted& buffer) noexcept {
  if (next_piece(work.length - work_offset_, tuning::longest_hold) != work.length - work_offset_) {
    route_ = Route::direct;
    return copy_directly(work, buffer, nullptr);
  }
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, Probe::never)) return fail_locally();
  Placement& placement = ring_.next_slot().body.placement;
  placement.state.store(Placement::copying, std::memory_order_relaxed);
  placement.length = work.length;
  placement.is_write = 0;
  std::unique_lock turn_guard{turns_->lock};
  const uint32_t turn = turns_->next++;
  ring_.publish(Kind::placement, 0, slot_flags(work.solicited()), turn);
  if (bell_.attendance() == Attendance::absent) bell_.ring(false);
  turn_guard.unlock();

  const Outcome outcome = remote_.write({buffer, buffers, work_offset_, work.length});
  copied_in_hold_ += work.length - work_offset_;
  placement.state.store(outcome == Outcome::done ? Placement::landed : Placement::abandoned,
                        std::memory_order_release);

  // The receiver may have passed this slot by for another thread's later turn. Skipping a number makes the
  // next send look out of turn, so that the receiver searches its links again.
  turn_guard.lock();
  if (turns_->next != turn + 1) ++turns_->next;
  const bool delivered = ring_for_newest(false);
  turn_guard.unlock();

  if (!delivered) return stop();
  if (outcome != Outcome::done) return after_copy_failed(work, outcome);
  use_credit();
  trusted_end_ = ring_.sent();
  return finish_now();
}

// ---- Through the ring ----

// Puts the next fragment of the work into the ring, if it fits.
Outbound::Step Outbound::stage(const Work& work, Route route) noexcept {
  const bool sends_data = !has_reply(work.op) && route != Route::ring_doomed;
  const Kind kind = kind_for(work, sends_data);
  if (std::exchange(route_, route) != route) {
    // Only a plain write or read can go on from where direct copies left off.
    if (kind != Kind::rdma_fragment) work_offset_ = 0;
    staged_from_ = work_offset_;
  }
  const bool first = work_offset_ == staged_from_;
  Buffers buffers;
  const Probe probe = sends_data && first ? probe_for(work.length) : Probe::never;
  if (!buffers.resolve(own_, work, work.length, probe)) return fail_locally();
  if (!has_free_slot()) return Step::blocked;

  // The string instruction is slow to start, so it gets fragments of twice the size.
  const bool in_steps = method_ != CopyMethod::ring_at_once;
  const uint32_t usual =
      std::clamp(std::bit_floor(work.length) / 4, tuning::smallest_fragment, tuning::largest_fragment);
  const uint32_t length = next_piece(work.length - work_offset_, in_steps ? usual : 2 * usual);
  Slot& slot = ring_.next_slot();
  std::byte* data = kind == Kind::small_write ? slot.write.payload.data() : slot.body.payload.data();
  const bool in_bulk = is_in_bulk(kind);
  if (in_bulk) {
    std::optional<uint32_t> bulk_offset = ring_.reserve_bulk(length);
    if (!bulk_offset) {
      reap();
      if (running_) bulk_offset = ring_.reserve_bulk(length);
      if (!bulk_offset) return Step::blocked;
    }
    if (length != 0) note_bulk_use(length);
    data = ring_.bulk() + *bulk_offset;
  }
  if (sends_data) buffers.gather(work_offset_, length, data, in_steps);
  if (in_bulk) {
    Fragment fragment = describe_whole(work);
    fragment.offset = work_offset_;
    fragment.length = length;
    fragment.bulk_offset = static_cast<uint32_t>(data - ring_.bulk());
    fragment.unreachable = route == Route::ring_doomed ? 1 : 0;
    fragment.in_steps = in_steps ? 1 : 0;
    fragment.in_wide_ring = ring_.is_wide() ? 1 : 0;
    slot.body.fragment = fragment;
  } else if (kind == Kind::small_write) {
    slot.write.address = work.remote_address;
    slot.write.key = work.remote_key;
  }

  const bool last = work_offset_ + length == work.length;
  const bool trusted = last && route == Route::ring_trusted && is_oldest();
  const bool delivered = launch({.data = data,
                                 .length = length,
                                 .work_offset = work_offset_,
                                 .kind = kind,
                                 .finishes_work = last && !trusted,
                                 .retractable = route == Route::ring_retractable,
                                 .has_reply = has_reply(work.op) && length != 0,
                                 .is_first = first},
                                work.solicited());
  copied_in_hold_ += length;
  work_offset_ = last ? 0 : work_offset_ + length;
  if (last) {
    route_ = Route::undecided;
    if (takes_receive(work.op)) use_credit();
    if (!trusted) ++started_;
    if (in_bulk && work.length <= tuning::largest_prepared) ring_.prepare_bulk(work.length);
  }
  // The target may still report on this work as it closes.
  if (!delivered) return trusted ? stop() : Step::blocked;
  if (!trusted) return Step::moved;
  trusted_end_ = ring_.sent();
  return finish_now();
}

}  // namespace dapple::shm
