// Work that the initiator could do alone, but leaves in whole or in part to a target that is polling. The
// target may stop at any moment, so the initiator watches it and takes back what it has not started.
#include "providers/shm/outbound.h"

namespace dapple::shm {

bool Outbound::asks_target() noexcept {
  const bool will_watch = posting_ || is_polled();
  // Slots that have been taken back stay in the ring, so a stopped target can leave it full for good.
  return will_watch && target_polls() && (retractable_flights_ != 0 || has_free_slot()) &&
         record_.worth_asking();
}

// ---- Watching ----

// Whether the post should not return yet, as the client may make no further call. A long transfer gives way
// to a thread that wants the lock, and the progress thread goes on with it.
bool Outbound::must_stay() const noexcept {
  if (!running_ || (source().lock().is_wanted() && work_offset_ >= tuning::longest_hold)) return false;
  const bool may_leave = may_leave_work() && started_ == queue_.posted() && replies_due_ == 0;
  return cut_short_ || (retractable_flights_ != 0 && !may_leave);
}

// After a look that found nothing new. Returns false once it is no longer worth waiting in this call.
[[gnu::noinline]] bool Outbound::watch_for_stall() noexcept {
  constexpr uint32_t looks_per_clock_reading = 4;
  if (std::exchange(stalled_at_, position()) != position()) stalled_looks_ = 0;
  if (++stalled_looks_ % looks_per_clock_reading != 0) return true;
  const Clock::time_point now = Clock::now();
  if (stalled_looks_ == looks_per_clock_reading) stalled_since_ = now;

  const uint32_t length = has_flights() ? oldest_flight().length : 0;
  const Clock::duration stalled = now - stalled_since_ - record_.grace();
  if (stalled >= tuning::patience(length)) take_back_all();
  return stalled_at_ != position() || stalled < tuning::longest_stay(length);
}

bool Outbound::wait_a_moment() noexcept {
  source().poll_inbound();
  cpu_relax();
  return running_ && watch_for_stall();
}

bool Outbound::wait_until_clear() noexcept {
  while (running_ && !is_clear()) {
    reap();
    if (!is_clear() && !wait_a_moment()) return false;
  }
  return running_;
}

// ---- Taking back ----

void Outbound::take_back_all() noexcept {
  if (!take_back()) return;
  record_.missed();
  if (route_ == Route::ring_retractable) route_ = Route::direct;
  while (take_back()) {
  }
}

bool Outbound::take_back() noexcept {
  if (!running_ || retractable_flights_ == 0) return false;
  InFlight& flight = oldest_flight();
  if (!flight.retractable || !ring_.has_consumed(flight.after) || !tickets_.take_back()) return false;

  const Outcome outcome = flight.kind == Kind::share ? Outcome::done : carry_out(flight);
  if (outcome != Outcome::done) {
    outcome == Outcome::faulted ? tickets_.found_unreachable() : tickets_.leave_to_target();
    flight.retractable = false;
    --retractable_flights_;
    bell_.ring();
    return false;
  }
  tickets_.landed();
  bell_.ring(ring_.sent() != flight.slot_end);  // The target may be waiting to get at later slots.

  // The slot stays in the ring, but nothing has to wait for it: such marks go back to what has been consumed.
  const uint32_t end = flight.slot_end;
  if (!finish_flight(false)) return false;
  if (data_end_ == end) data_end_ = ring_.consumed();
  if (has_flights() && oldest_flight().after == end) oldest_flight().after = ring_.consumed();
  return true;
}

// The local side is the ring, so any fault is the target's.
Outbound::Outcome Outbound::carry_out(const InFlight& flight) noexcept {
  const Work& work = queue_.oldest();
  const Granted range = check_key(theirs_, work.remote_key, work.remote_address + flight.work_offset,
                                  flight.length, remote_right(work.op));
  if (!range) return Outcome::refused;
  Buffers staged;
  staged.assign(address_of(flight.data), flight.length);
  const RemoteMemory::Transfer piece{range, staged, 0, flight.length};
  return flight.has_reply ? remote_.read(piece) : remote_.write(piece);
}

// ---- Copying in halves ----

// One round of it. The tail is left for a last direct copy, which must follow both halves.
Outbound::Step Outbound::share(const Work& work, const Granted& remote) noexcept {
  Buffers buffers;
  route_ = Route::direct;
  if (!buffers.resolve(own_, work, work.length, Probe::never) || !has_free_slot()) return Step::moved;

  const uint32_t from = work_offset_;
  const uint32_t length = std::min(work.length - from - uint32_t{tail_size}, tuning::longest_hold);
  const uint32_t middle = from + (length / 2 & ~uint32_t{line_pair - 1});
  const Segment& segment = work.segments().front();
  Share& offer = ring_.next_slot().body.share;
  offer = {.initiator_address = segment.virtual_address,
           .target_address = work.op == Op::send ? 0 : work.remote_address,
           .initiator_key = segment.lmr_context,
           .target_key = work.op == Op::send ? 0 : work.remote_key,
           .from = middle,
           .to = from + length,
           .op = work.op,
           .copied = 0};
  route_ = Route::sharing;
  launch({.data = reinterpret_cast<std::byte*>(&offer.copied),
          .length = from + length - middle,
          .work_offset = middle,
          .kind = Kind::share,
          .finishes_work = false,
          .retractable = true,
          .has_reply = false},
         false);

  // If this fails, the direct route starts here again and finds out why.
  const RemoteMemory::Transfer own_half{remote, buffers, from, middle};
  if ((work.op == Op::read ? remote_.read(own_half) : remote_.write(own_half)) == Outcome::done)
    work_offset_ = middle;
  copied_in_hold_ += length;
  note_bulk_use(length);  // Halves may have won only against the usual ring.
  reap();
  take_back_all();
  return route_ == Route::sharing ? Step::blocked : Step::moved;
}

[[gnu::noinline]] void Outbound::end_share(const InFlight& flight, bool by_target) noexcept {
  const bool whole = by_target && *flight.data != std::byte{0} && work_offset_ == flight.work_offset;
  if (whole) work_offset_ += flight.length;
  const bool more = whole && queue_.oldest().length - work_offset_ >= tuning::smallest_long_transfer;
  route_ = more ? Route::halves : Route::direct;
}

// ---- Trials ----

CopyMethod Outbound::method_for(const Work& work) noexcept {
  if (work.length < tuning::smallest_long_transfer) return CopyMethod::ring_in_steps;
  const CopyMethod best = trial_ ? *trial_ : trials_.contest(work.length, work.op == Op::read).winner();
  const bool can_halve =
      work.segment_count == 1 && peer_->allows_direct_copy() &&
      (work.op == Op::write || work.op == Op::read || (work.op == Op::send && !peer_shares_receives_));
  return best != CopyMethod::halves || can_halve ? best : CopyMethod::ring_in_steps;
}

// If the work is due to be a trial, this does it alone on the link and times it.
void Outbound::run_trial(const Work& work) noexcept {
  if (!running_ || !target_polls()) return;
  const uint32_t length = work.length;
  CopyContest& contest = trials_.contest(length, work.op == Op::read);
  const std::optional<CopyMethod> method = contest.next_trial();
  if (!method || !wait_until_clear()) return;

  trial_ = method;
  const uint32_t misses = record_.misses();
  const uint32_t slots = ring_.sent();
  const Clock::time_point start = Clock::now();
  const auto finished = [&] { return started_ == queue_.posted() && is_clear(); };
  start_queued();
  while (running_ && !finished() && !source().lock().is_wanted()) {
    reap();
    if (!advance() && !finished() && !wait_a_moment()) break;
  }
  trial_.reset();
  if (!finished() || record_.misses() != misses || method_ != method || ring_.sent() == slots) return;

  // In a stream of transfers, the pipeline does not run empty between them.
  const auto fragments = static_cast<float>(ring_.sent() - slots);
  const float overlap = method == CopyMethod::halves ? 1 : fragments / (fragments + 1);
  const std::chrono::duration<float, std::nano> time = Clock::now() - start;
  contest.record(*method, time.count() * overlap / static_cast<float>(length));
}

}  // namespace dapple::shm
