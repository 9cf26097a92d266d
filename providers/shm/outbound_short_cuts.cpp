// Small requests of one segment. Each of these declines whatever is unusual, and the general path in
// outbound_routes.cpp then judges it.
#include "providers/shm/outbound.h"
#include "providers/shm/restartable.h"

namespace dapple::shm {

// With nothing ahead of it, and sure to be delivered.
bool Outbound::send_at_once(const Segment& data, bool solicited) noexcept {
  Slot& slot = ring_.next_slot();
  prefetch_for_write(&slot);  // The target is polling it.
  const uint32_t length = data.segment_length;
  if (spills(Kind::small_send, length)) prefetch_for_write(second_line(slot));
  if (length > small_send_size || !running_ || peer_shares_receives_ ||
      (bell_.attendance() == Attendance::absent && peer_->allows_direct_copy())) [[unlikely]] {
    return false;
  }
  if (!ring_.has_free_slot() || ring_.credits() == 0) [[unlikely]]
    return send_once_there_is_room(data, solicited);
  const Granted source = check_own_key(own_, data.lmr_context, data.virtual_address, length, local_read);
  if (!source || !passes(Probe::first_use, source, length, false) || !receive_is_known_to_hold(length))
      [[unlikely]] {
    return false;
  }
  fill_payload(slot.body.payload.data(), at_address(source.address), length);
  running_ = publish(Kind::small_send, length, solicited);
  ring_.use_credit();
  data_end_ = trusted_end_ = ring_.sent();
  count_exchange();
  return running_;
}

// One that the target judges, and that nobody need wait for: a write to a trusted target, or a send to a
// shared queue.
bool Outbound::start_small(const Work& work) noexcept {
  Slot& slot = ring_.next_slot();
  const bool writing = work.op == Op::write;
  if (work.length > (writing ? small_write_size : small_send_size) || work.segment_count != 1 ||
      work.fenced() || started_ + 1 != queue_.posted() || !running_ || !ring_.has_free_slot() ||
      flights_sent_ - flights_reaped_ == slot_count) {
    return false;
  }
  prefetch_for_write(&slot);
  if (spills(writing ? Kind::small_write : Kind::small_send, work.length))
    prefetch_for_write(second_line(slot));
  const bool retractable = writing && peer_->allows_direct_copy();
  const bool suits =
      writing ? entry_for(*theirs_.adapter, work.remote_key).allocation.load(std::memory_order_relaxed) == 0
              : work.op == Op::send && peer_shares_receives_;
  if (!suits || (retractable &&
                 !(record_.trusted() && target_polls() && source().attendance() == Attendance::polling))) {
    return false;
  }
  const Segment& data = work.segments().front();
  const Granted source = check_own_key(own_, data.lmr_context, data.virtual_address, work.length, local_read);
  if (!source || !passes(Probe::first_use, source, work.length, false)) [[unlikely]]
    return false;

  std::byte* payload = writing ? slot.write.payload.data() : slot.body.payload.data();
  fill_payload(payload, at_address(source.address), work.length);
  if (writing) {
    slot.write.address = work.remote_address;
    slot.write.key = work.remote_key;
  }
  launch({.data = payload,
          .length = work.length,
          .work_offset = 0,
          .kind = writing ? Kind::small_write : Kind::small_send,
          .finishes_work = true,
          .retractable = retractable,
          .has_reply = false},
         work.solicited());
  ++started_;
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
    cpu_relax();
  }
  return send_at_once(data, solicited);
}

bool Outbound::write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept {
  if (!running_ || !ring_.has_consumed(data_end_)) return false;
  const bool mappable =
      entry_for(*theirs_.adapter, target.rmr_context).allocation.load(std::memory_order_relaxed) != 0;
  if (!mappable && (target_polls() || data.segment_length > tuning::longest_hold)) {
    prefetch_for_write(&ring_.next_slot());
    return false;
  }
  // A guess, so that the line is on its way during the checks.
  if (mapping_shift_ != 0) prefetch_for_write(at_address(target.virtual_address + mapping_shift_));
  const uint32_t length = data.segment_length;
  const Granted range = check_key(theirs_, target.rmr_context, target.virtual_address, length, remote_write);
  const Granted source = check_own_key(own_, data.lmr_context, data.virtual_address, length, local_read);
  if (!range || !source) return false;
  if (!mappable) return write_through_kernel(*range.entry, range.key, range.address, source.address, length);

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
                                                                    uint64_t target, uint64_t source,
                                                                    uint32_t length) noexcept {
  const Granted range{&entry, key, target};
  Buffers buffers;
  buffers.assign(source, length);
  return peer_->allows_direct_copy() &&
         remote_.write({range, buffers, 0, length}) == RemoteMemory::Outcome::done;
}

}  // namespace dapple::shm
