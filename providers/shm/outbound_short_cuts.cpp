// Small requests of one segment. Each of these declines whatever is unusual, and the general path in
// outbound_routes.cpp then judges it.
#include "providers/shm/outbound.h"
#include "providers/shm/restartable.h"

namespace dapple::shm {

namespace {

// The general path would not cut it up either.
constexpr uint32_t largest_whole = tuning::smallest_fragment + tuning::smallest_fragment / 4 - 1;

}  // namespace

// Fills the next slot with a whole message, and returns where the data went: null if the bulk ring is full.
[[gnu::always_inline]] inline std::byte* Outbound::fill(Kind kind, const Granted& source, uint32_t length,
                                                        uint64_t target, uint32_t key) noexcept {
  Slot& slot = ring_.next_slot();
  if (!is_in_bulk(kind)) {
    std::byte* payload = kind == Kind::small_write ? slot.write.payload.data() : slot.body.payload.data();
    fill_payload(payload, at_address(source.address), length);
    if (kind == Kind::small_write) {
      slot.write.address = target;
      slot.write.key = key;
    }
    return payload;
  }
  const std::optional<uint32_t> offset = ring_.reserve_bulk(length);
  if (!offset) return nullptr;
  note_bulk_use(length);
  copy_bulk(ring_.bulk() + *offset, at_address(source.address), length, true);
  slot.body.fragment = {.remote_address = target,
                        .value = 0,
                        .compare = 0,
                        .key = key,
                        .total = length,
                        .offset = 0,
                        .length = length,
                        .bulk_offset = *offset,
                        .op = kind == Kind::fragment ? Op::send : Op::write,
                        .unreachable = 0,
                        .in_steps = 1,
                        .in_wide_ring = static_cast<uint8_t>(ring_.is_wide())};
  return ring_.bulk() + *offset;
}

// The general path probes a region that is new.
inline Granted Outbound::readable(const Segment& data) const noexcept {
  return check_own_key(own_, data.lmr_context, data.virtual_address, data.segment_length,
                       local_read | seen_readable);
}

bool Outbound::send_at_once(const Segment& data, bool solicited) noexcept {
  prefetch_for_write(&ring_.next_slot());  // The target is polling it.
  if (data.segment_length <= small_send_size) [[likely]]
    return send_whole<Kind::small_send>(data, solicited);
  return send_fragment_at_once(data, solicited);
}

[[gnu::flatten, gnu::noinline]] bool Outbound::send_fragment_at_once(const Segment& data,
                                                                     bool solicited) noexcept {
  return data.segment_length <= largest_whole && has_free_flight() &&
         send_whole<Kind::fragment>(data, solicited);
}

// With nothing ahead of it, and sure to be delivered.
template <Kind kind>
bool Outbound::send_whole(const Segment& data, bool solicited) noexcept {
  const uint32_t length = data.segment_length;
  if (spills(kind, length)) prefetch_for_write(second_line(ring_.next_slot()));
  // An absent receiver would not see the slot, so the general path copies straight to its buffer.
  if (!running_ || peer_shares_receives_ ||
      (bell_.attendance() == Attendance::absent && peer_->allows_direct_copy())) [[unlikely]] {
    return false;
  }
  if (!ring_.has_free_slot() || ring_.credits() == 0) [[unlikely]]
    return send_once_there_is_room(data, solicited);
  const Granted source = readable(data);
  if (!source || !receive_is_known_to_hold(length)) [[unlikely]]
    return false;

  std::byte* staged = fill(kind, source, length, 0, 0);
  if constexpr (kind == Kind::small_send) {
    running_ = publish(kind, length, slot_flags(solicited));
  } else {
    if (staged == nullptr) return false;
    running_ = launch({.data = staged, .length = length, .kind = kind}, solicited);
    ring_.prepare_bulk(length);
  }
  ring_.use_credit();
  // Nothing may overtake this slot, and a fault in it can no longer be blamed on unfinished work.
  data_end_ = trusted_end_ = ring_.sent();
  count_exchange();
  return running_;
}

// A request that is finished when the target has consumed it, and that the post need not wait for: a write to
// a trusted target, or a send that follows one or goes to a shared queue.
bool Outbound::start_small(const Work& work) noexcept {
  if (work.segment_count != 1 || work.fenced() || started_ + 1 != queue_.posted() || !running_ ||
      !ring_.has_free_slot() || !has_free_flight()) [[unlikely]] {
    return false;
  }
  const bool may_leave = target_polls() && may_leave_work();
  if (work.op == Op::send) {
    if (work.length > small_send_size || (retractable_flights_ != 0 && !may_leave)) return false;
    if (peer_shares_receives_) return start_whole<Kind::small_send>(work);
    if (retractable_flights_ == 0 || !ring_.has_credit() || !start_whole<Kind::small_send>(work))
      return false;
    use_credit();
    return true;
  }
  if (work.op != Op::write || is_mappable(work.remote_key) || (peer_->allows_direct_copy() && !may_leave)) {
    return false;
  }
  return work.length <= small_write_size
             ? start_whole<Kind::small_write>(work)
             : work.length <= largest_whole && start_whole<Kind::rdma_fragment>(work);
}

template <Kind kind>
[[gnu::flatten, gnu::noinline]] bool Outbound::start_whole(const Work& work) noexcept {
  const uint32_t length = work.length;
  prefetch_for_write(&ring_.next_slot());
  if (spills(kind, length)) prefetch_for_write(second_line(ring_.next_slot()));
  const Granted source = readable(work.segments().front());
  std::byte* staged = source ? fill(kind, source, length, work.remote_address, work.remote_key) : nullptr;
  if (staged == nullptr) [[unlikely]]
    return false;
  launch({.data = staged,
          .length = length,
          .kind = kind,
          .finishes_work = true,
          .retractable = has_ticket(kind) && peer_->allows_direct_copy()},
         work.solicited());
  ++started_;
  if (is_in_bulk(kind)) ring_.prepare_bulk(length);
  if (need() == Need::nothing) {
    set_need(Need::completions);
    if (!may_go_untold()) drain();
  }
  return true;
}

// A polling target that has messages to take makes room in less time than queueing a send would cost.
[[gnu::noinline]] bool Outbound::send_once_there_is_room(const Segment& data, bool solicited) noexcept {
  for (unsigned spins = 0; !ring_.has_room() || !ring_.has_credit(); ++spins) {
    if (spins == tuning::room_spins || !target_polls() || !ring_.refresh_consumed() ||
        ring_.consumed() == ring_.sent()) {
      return false;
    }
    // Each look takes from the target the lines that it is writing.
    for (unsigned pauses = 0; pauses < tuning::pauses_per_room_spin; ++pauses) cpu_relax();
  }
  return send_at_once(data, solicited);
}

bool Outbound::write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept {
  if (!running_ || !ring_.has_consumed(data_end_)) return false;
  const bool mappable = is_mappable(target.rmr_context);
  if (!mappable && (target_polls() || !peer_->allows_direct_copy())) {
    prefetch_for_write(&ring_.next_slot());
    return false;
  }
  return data.segment_length <= tuning::longest_hold && write_directly(data, target, mappable);
}

[[gnu::flatten, gnu::noinline]] bool Outbound::write_directly(const Segment& data,
                                                              const DAT_RMR_TRIPLET& target,
                                                              bool mappable) noexcept {
  // A guess, so that the line is on its way during the checks.
  if (mapping_shift_ != 0) prefetch_for_write(at_address(target.virtual_address + mapping_shift_));
  const uint32_t length = data.segment_length;
  const Granted range = check_key(theirs_, target.rmr_context, target.virtual_address, length, remote_write);
  const Granted source = check_own_key(own_, data.lmr_context, data.virtual_address, length, local_read);
  if (!range || !source) return false;
  if (!mappable)
    return write_through_kernel(*range.entry, range.key, range.opening, range.address, source.address,
                                length);

  // One word into mapped memory: a flag or a counter, as a rule.
  uint64_t word = 0;
  std::byte* mapped = blocks_.find_current(range, sizeof word);
  if (length != sizeof word || mapped == nullptr || address_of(mapped) % sizeof word != 0 ||
      (source.entry->rights.load(std::memory_order_relaxed) & seen_readable) == 0 ||
      !restartable::available()) {
    return false;
  }
  mapping_shift_ = address_of(mapped) - target.virtual_address;
  copy_bytes(reinterpret_cast<std::byte*>(&word), at_address(source.address), sizeof word);
  return remote_.store(range, mapped, word);
}

// If it fails the tail is untouched, and the general path finds out why.
[[gnu::flatten, gnu::noinline]] bool Outbound::write_through_kernel(KeyEntry& entry, uint32_t key,
                                                                    uint32_t opening, uint64_t target,
                                                                    uint64_t source,
                                                                    uint32_t length) noexcept {
  const Granted range{&entry, key, opening, target};
  Buffers buffers;
  buffers.assign(source, length);
  return remote_.write({range, buffers, 0, length}) == RemoteMemory::Outcome::done;
}

}  // namespace dapple::shm
