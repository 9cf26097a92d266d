// What the target does to its own memory on the initiator's behalf.
#include "providers/shm/inbound.h"

namespace dapple::shm {

Inbound::Served Inbound::serve_ticketed(Slot& slot, Kind kind, uint32_t length) noexcept {
  if (const Tickets::Claim claim = tickets_.claim(); claim != Tickets::Claim::granted) [[unlikely]]
    return serve_unclaimed(claim);
  tickets_.advance();
  if (source().attendance() != Attendance::polling) [[unlikely]]
    lane_.channel.rescues.fetch_add(1, std::memory_order_relaxed);
  if (kind == Kind::small_write) [[likely]]
    return serve_small_write(slot.write, length);
  return kind == Kind::share ? serve_share(slot.body.share) : serve_fragment(slot, kind, false);
}

[[gnu::noinline]] Inbound::Served Inbound::serve_unclaimed(Tickets::Claim claim) noexcept {
  if (claim == Tickets::Claim::being_copied) return Served::not_yet;
  if (claim == Tickets::Claim::unreachable) return refuse(Fault::remote_key);
  if (claim != Tickets::Claim::done_by_initiator) return corrupt("an impossible ticket");
  tickets_.advance();
  rdma_offset_ = 0;
  return Served::slot;
}

// As a rule it is to a region that needs no probe. Otherwise it is served like a fragment.
inline Inbound::Served Inbound::serve_small_write(SmallWrite& write, uint32_t length) noexcept {
  if (length > small_write_size) [[unlikely]]
    return corrupt("a malformed small write");
  const uint64_t address = write.address;
  const uint32_t key = write.key;
  compiler_fence();  // Each is read once.
  const Granted range = check_key(own_, key, address, length, remote_write | seen_writable | of_region);
  if (range && probe_for(length) == Probe::first_use) [[likely]] {
    copy_payload(at_address(range.address), write.payload.data(), length);
    return Served::slot;
  }
  return serve_unusual_write(address, key, length, write.payload.data());
}

[[gnu::noinline]] Inbound::Served Inbound::serve_unusual_write(uint64_t address, uint32_t key,
                                                               uint32_t length, std::byte* payload) noexcept {
  Fragment whole{};
  whole.remote_address = address;
  whole.key = key;
  whole.total = whole.length = length;
  whole.op = Op::write;
  return serve_rdma(whole, payload, false);
}

[[gnu::noinline]] Inbound::Served Inbound::serve_rdma(const Fragment& fragment, std::byte* data,
                                                      bool solicited) noexcept {
  const bool last = fragment.offset + fragment.length == fragment.total;
  if (fragment.op == Op::write_immediate) {
    if (const Served found = find_receive(); found != Served::slot) return found;
  }

  const uint32_t right = remote_right(fragment.op);
  if (fragment.total != 0) {
    PublishedKeys::Pin pin;
    const Granted range =
        keys_.check_and_pin(own_, fragment.key, fragment.remote_address, fragment.total, right, pin);
    const bool probed =
        fragment.offset != 0 && (fragment.op == Op::write_immediate || fragment.offset == rdma_offset_);
    const Probe probe = probed                  ? Probe::never
                        : right == remote_write ? probe_for(fragment.total)
                                                : Probe::ends;
    if (!range || fragment.unreachable != 0 || !passes(probe, range, fragment.total, right != remote_read)) {
      return refuse(Fault::remote_key);
    }
    std::byte* memory = at_address(range.address + fragment.offset);
    const bool in_steps = fragment.in_steps != 0;
    if (right == remote_read) {
      copy_bulk(data, memory, fragment.length, in_steps);
    } else if (right == remote_write) {
      (last ? copy_bulk_tail_last : copy_bulk)(memory, data, fragment.length, in_steps);
    } else {
      if (fragment.total != sizeof(uint64_t) || fragment.length != fragment.total ||
          address_of(memory) % sizeof(uint64_t) != 0) {
        return refuse(Fault::bad_request);
      }
      const std::optional<uint64_t> old_value = serve_atomic(fragment, range);
      if (!old_value) return refuse(Fault::bad_request);
      std::memcpy(data, &*old_value, sizeof *old_value);
    }
  }
  if (last && fragment.op == Op::write_immediate) {
    finish_receive({Op::write_immediate, solicited, fragment.total, static_cast<uint32_t>(fragment.value)});
  }
  return Served::slot;
}

// A window that serves only this link means nothing to the device.
std::optional<uint64_t> Inbound::serve_atomic(const Fragment& fragment, const Granted& word) noexcept {
  if (!keys_.atomics_go_to_device() || word.entry->only_link.load(std::memory_order_relaxed) != 0)
    return apply_atomic(at_address(word.address), fragment.op == Op::fetch_add, fragment.value,
                        fragment.compare);
  Work atomic{};
  atomic.op = fragment.op;
  atomic.remote_address = fragment.remote_address;
  atomic.remote_key = fragment.key;
  atomic.atomic = {fragment.value, fragment.compare};
  return zone_.apply_atomic(atomic);
}

// It declines whatever is wrong. The initiator then finds that out by its own way.
[[gnu::noinline]] Inbound::Served Inbound::serve_share(Share& shared) noexcept {
  const Share share = shared;
  compiler_fence();  // From here on, only the copy is read.
  if (share.from >= share.to || share.to - share.from > tuning::longest_hold ||
      (share.op != Op::send && share.op != Op::write && share.op != Op::read)) {
    return corrupt("a malformed share");
  }

  Buffers own;
  PublishedKeys::Pin pin;
  if (share.op == Op::send) {
    if (shared_ != nullptr || queue_.outstanding() == 0 || share.to > queue_.oldest().length ||
        !own.resolve(receive_view_, queue_.oldest(), share.to, Probe::never)) {
      return Served::slot;
    }
  } else {
    const Granted range = keys_.check_and_pin(own_, share.target_key, share.target_address, share.to,
                                              remote_right(share.op), pin);
    if (!range) return Served::slot;
    own.assign(range.address, share.to);
  }

  const Granted theirs =
      check_key(theirs_, share.initiator_key, share.initiator_address, share.to, local_right(share.op));
  if (!theirs || !peer_->allows_direct_copy()) return Served::slot;
  const RemoteMemory::Transfer part{theirs, own, share.from, share.to};
  const RemoteMemory::Outcome outcome = share.op == Op::read ? remote_.write(part) : remote_.read(part);
  shared.copied = outcome == RemoteMemory::Outcome::done ? 1 : 0;
  return Served::slot;
}

}  // namespace dapple::shm
