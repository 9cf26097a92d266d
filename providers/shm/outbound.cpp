#include "providers/shm/outbound.h"

#include <sys/mman.h>

namespace dapple::shm {

Outbound::Outbound(const LinkSpec& spec, const Lane& lane, const Lane& opposite, PublishedKeys& keys,
                   const KeyView& own, Riders& riders, const Fd& socket, Reactor& reactor,
                   uint32_t& wide_rings)
    : Half{static_cast<ShmSource&>(spec.request_source), lane.channel.initiator_bell_flags, Need::nothing},
      ring_{lane, riders, spec.shared != nullptr},
      queue_{spec.requests},
      own_{own},
      bell_{lane.channel.target_bell_flags, lane.channel.target_rung, socket},
      opposite_{&spec.receive_source != &spec.request_source ? opposite.slots : nullptr},
      started_{spec.requests.posted()},
      tickets_{lane.channel.ticket},
      owner_{spec.owner},
      keys_{keys},
      remote_{lane.channel.access, lane.channel.target_bell_flags},
      blocks_{socket},
      bulk_use_{reactor, source().lock(), [this] { give_back_bulk(); }},
      wide_ring_{reactor, socket, wide_rings},
      resume_{reactor, [this] {
                const std::lock_guard guard{source().lock()};
                drain();
              }} {}

void Outbound::open(Peer& peer, const Greeting& greeting) noexcept {
  peer_ = &peer;
  theirs_ = {&peer.segment(), {greeting.zone, greeting.link}};
  turns_ = &turn_counter(greeting.identity.id, greeting.inbound.board);
  peer_shares_receives_ = greeting.shares_receives != 0;
  bell_.open(peer, greeting.inbound);
  remote_.open(peer);
  allow_streaming(peer.takes_remote_fences());
  running_ = true;
}

// ---- Posting ----

// Each read of the target's count moves a cache line, and delays the target's next store to it. So a busy
// link leaves it alone while more posts are likely.
[[gnu::flatten]] void Outbound::start(const Work& work) noexcept {
  count_exchange();
  ring_.hear_consumed();
  if (!start_small(work)) start_in_general(work);
  const bool unhurried = is_streaming() && ring_.sent() - ring_.consumed() < tuning::most_unhurried_slots;
  unhurried_polls_ = unhurried ? tuning::unhurried_polls : 0;
}

[[gnu::noinline]] void Outbound::start_in_general(const Work& work) noexcept {
  // Work that is queued behind blocked work has nothing new to try.
  if (started_ + 1 == queue_.posted()) {
    posting_ = true;
    if (work.length >= tuning::smallest_long_transfer) run_trial(work);
    start_queued();
    while (must_stay() && (advance() || wait_a_moment())) {
    }
    posting_ = false;
    update_need();
    if (retractable_flights_ != 0 && !is_polled()) drain();
  }
  if (running_ && started_ != queue_.posted() && work.length != 0 && is_inline(work)) keep_payload(work);
}

void Outbound::keep_payload(const Work& work) noexcept {
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, Probe::first_use)) return;
  std::array<std::byte, unchecked_inline_size> payload;
  buffers.gather(0, work.length, payload.data());
  queue_.keep_payload(payload.data());
}

// ---- Making progress ----

Half::Found Outbound::poll() noexcept {
  if (opposite_ != nullptr &&
      (ring_.hear_consumed() || ring_.overhear_consumed(opposite_, peer_shares_receives_))) {
    collect(true);
    if (need() == Need::nothing) return Found::work;
  }
  if (unhurried_polls_ != 0 && need() == Need::completions && is_polled()) {
    --unhurried_polls_;
    return Found::work;
  }
  const bool moved = advance();
  if (!moved && retractable_flights_ != 0) (void)watch_for_stall();
  update_need();
  return moved ? Found::work : Found::nothing;
}

[[gnu::flatten, gnu::noinline]] void Outbound::collect(bool counted) noexcept {
  if (!counted && !peer_shares_receives_) return reap();
  ring_.hear_consumed();
  reap_flights();
  if (queue_.outstanding() == 0) set_need(Need::nothing);
}

// A completion can wait for the consumer, so only work that had not started counts as stranded.
[[gnu::noinline]] bool Outbound::drain() noexcept {
  const bool held_up = need() == Need::progress;
  bool moved = advance();
  // No poll will come to see whether the target has stalled.
  while (!is_polled() && retractable_flights_ != 0) {
    take_back_all();
    if (!advance()) break;
    moved = true;
  }
  update_need();
  return moved && held_up;
}

[[gnu::noinline]] bool Outbound::advance() noexcept {
  const uint32_t before = position();
  if (!is_oldest() || retractable_flights_ != 0 || replies_due_ != 0) reap();
  start_queued();
  return position() != before;
}

void Outbound::start_queued() noexcept {
  copied_in_hold_ = 0;
  cut_short_ = false;
  while (running_ && started_ != queue_.posted()) {
    cut_short_ = copied_in_hold_ >= tuning::longest_hold;
    if (cut_short_ || try_start(queue_[started_]) == Step::blocked) return;
  }
}

[[gnu::noinline]] void Outbound::update_need() noexcept {
  for (;;) {
    const Need wanted = !running_ || queue_.outstanding() == 0             ? Need::nothing
                        : started_ != queue_.posted() || replies_due_ != 0 ? Need::progress
                                                                           : Need::completions;
    if (wanted == need()) break;
    const bool raised = wanted > need();
    set_need(wanted);
    if (raised && !may_go_untold() && !cut_short_) advance();
  }
  if (need() != Need::progress) return;
  if (cut_short_ && !is_polled()) resume_.schedule();
  // Placements do not disturb an absent consumer, until they hold up this side.
  if (ring_.sent() != ring_.consumed() && std::exchange(nudged_at_, ring_.sent()) != ring_.sent())
    bell_.ring();
}

void Outbound::halt() noexcept {
  reap();
  take_back_all();
  stop();
}

// ---- Completing ----

// Of a target that has closed, which it may have done on getting the newest slot.
[[gnu::noinline, gnu::cold]] bool Outbound::target_took_all() noexcept {
  order_fence();
  return ring_.refresh_consumed() && ring_.consumed() == ring_.sent();
}

// Learns what the target has consumed, or refused.
[[gnu::noinline]] void Outbound::reap() noexcept {
  if (!running_) return;
  const Channel& channel = ring_.lane().channel;
  const uint32_t fault = channel.fault.load(std::memory_order_acquire);
  if (!ring_.refresh_consumed()) {
    owner_.explain({while_connected, use_one_release,
                    "closing a connection whose peer left an impossible count in shared memory"});
    owner_.ended(Ending::broken);
    stop();
    return;
  }
  reap_flights();
  const uint32_t rescues = channel.rescues.load(std::memory_order_relaxed);
  if (std::exchange(seen_rescues_, rescues) != rescues) record_.stranded();

  if (fault == 0 || !running_) return;
  stop();
  const bool work_is_at_fault = trusted_end_ == ring_.consumed() && ring_.sent() != ring_.consumed();
  if (work_is_at_fault && queue_.outstanding() != 0) queue_.fail(refusal_from(fault));
  owner_.ended(Ending::broken);
}

void Outbound::reap_flights() noexcept {
  while (running_ && has_flights() && ring_.has_consumed(oldest_flight().slot_end) && finish_flight(true)) {
  }
  // Marks that have been passed follow along, so that they cannot wrap.
  if (ring_.has_consumed(data_end_)) data_end_ = ring_.consumed();
  if (ring_.has_consumed(trusted_end_)) trusted_end_ = ring_.consumed();
}

bool Outbound::finish_flight(bool by_target) noexcept {
  const InFlight& flight = oldest_flight();
  if (flight.has_reply && !take_reply(flight)) return false;
  ++flights_reaped_;
  ring_.release_bulk(flight.bulk_end);
  if (has_ticket(flight.kind)) tickets_.advance();
  if (flight.retractable) {
    --retractable_flights_;
    if (by_target) record_.served();
  }
  if (flight.kind == Kind::share) [[unlikely]]
    end_share(flight, by_target);
  if (flight.finishes_work) queue_.finish_request();
  return true;
}

[[gnu::noinline]] bool Outbound::take_reply(const InFlight& flight) noexcept {
  const Work& work = queue_.oldest();
  Buffers buffers;
  if (!buffers.resolve(own_, work, work.length, flight.is_first ? Probe::ends : Probe::never)) {
    stop();
    queue_.fail(Fault::local_key);
    return false;
  }
  buffers.scatter(flight.work_offset, flight.length, flight.data, flight.finishes_work,
                  method_ != CopyMethod::ring_at_once);
  --replies_due_;
  return true;
}

// ---- The bulk ring's memory ----

void Outbound::hear_about_wide_ring(const Message& answer) noexcept {
  const std::span<std::byte> accepted = wide_ring_.hear(answer);
  if (accepted.empty()) return;
  ring_.widen(accepted);
  trials_ = {};
}

void Outbound::give_back_bulk() noexcept {
  reap();
  drain();
  if (!running_) return;
  if (has_flights()) return bulk_use_.note_use();  // To be called again.
  madvise(ring_.lane().bulk, bulk_size, MADV_REMOVE);
  ring_.narrow();
  wide_ring_.withdraw();
}

}  // namespace dapple::shm
