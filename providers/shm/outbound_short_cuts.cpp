// Small requests that are complete before they would have been queued. Each declines whatever is unusual, and
// the general path in outbound.cpp then judges it.
#include "providers/shm/outbound.h"
#include "providers/shm/restartable.h"

namespace dapple::shm {

// With nothing ahead of it, to a consumer that is present. Each call out of here is a last step.
bool Outbound::send_at_once(const Segment& data, bool solicited) noexcept {
  Slot& slot = ring_.next_slot();
  prefetch_for_write(&slot);  // The target is polling it.
  const uint32_t length = data.segment_length;
  if (length > small_send_size || !running_ || bell_.attendance() == Attendance::absent) [[unlikely]]
    return false;
  if (!ring_.has_free_slot() || ring_.credits() == 0) [[unlikely]]
    return send_once_there_is_room(data, solicited);
  const Granted source =
      check_own_key(own_, data.lmr_context, data.virtual_address, length, local_read | seen_readable);
  if (!source || !receive_is_known_to_hold(length)) [[unlikely]]
    return false;
  copy_short(slot.payload.data(), at_address(source.address), length);
  ring_.publish(Kind::small_send, length, solicited);
  ring_.use_credit();
  data_end_ = trusted_end_ = ring_.sent();
  return (is_streaming() && bell_.is_needless()) || ring_for_send();
}

[[gnu::noinline]] bool Outbound::ring_for_send() noexcept {
  count_exchange();
  running_ = bell_.ring();
  return running_;
}

// A polling target that has messages to take makes room in less time than queueing a send would cost.
[[gnu::noinline]] bool Outbound::send_once_there_is_room(const Segment& data, bool solicited) noexcept {
  if (peer_shares_receives_) return false;
  for (unsigned spins = 0; !ring_.has_room() || !ring_.has_credit(); ++spins) {
    if (spins == tuning::room_spins || bell_.attendance() != Attendance::polling ||
        !ring_.refresh_consumed() || ring_.consumed() == ring_.sent()) {
      return false;
    }
    cpu_relax();
  }
  return send_at_once(data, solicited);
}

bool Outbound::write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept {
  if (!running_ || data_end_ != ring_.consumed()) return false;
  // A guess, so that the line is on its way during the checks.
  if (mapping_shift_ != 0) prefetch_for_write(at_address(target.virtual_address + mapping_shift_));
  const uint32_t length = data.segment_length;
  const Granted range = check_key(theirs_, target.rmr_context, target.virtual_address, length, remote_write);
  const Granted source = check_own_key(own_, data.lmr_context, data.virtual_address, length, local_read);
  if (!range || !source) return false;
  if (range.entry->allocation.load(std::memory_order_relaxed) == 0) {
    return write_through_kernel(*range.entry, range.key, range.address, source.address, length);
  }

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
         remote_.write({range, buffers, length}) == RemoteMemory::Outcome::done;
}

}  // namespace dapple::shm
