// The initiator's end of a lane: room in the slot ring and the bulk ring, and the target's credits.
#pragma once

#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "base/wrapping.h"
#include "providers/shm/credits.h"
#include "providers/shm/layout.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {

// What the target writes is read only when the cached copy does not suffice: each read moves a cache line.
class RingWriter {
 public:
  // `shares_receives` is about this side.
  RingWriter(const Lane& lane, Riders& riders, bool shares_receives) noexcept
      : lane_{lane},
        riders_{riders},
        credit_to_give_{shares_receives ? riders.own_consumed : riders.own_credit} {}

  [[nodiscard]] const Lane& lane() const noexcept { return lane_; }
  [[nodiscard]] uint32_t sent() const noexcept { return sent_; }
  [[nodiscard]] uint32_t consumed() const noexcept { return consumed_; }

  // Whether the slots before `end` have gone. Counters wrap, and `end` may be far behind.
  [[nodiscard]] bool has_consumed(uint32_t end) const noexcept { return sent_ - end >= sent_ - consumed_; }

  // False if the target counts slots that were never sent. It may be behind a count that has ridden in.
  [[nodiscard]] bool refresh_consumed() noexcept {
    const uint32_t consumed = lane_.channel.consumed.load(std::memory_order_acquire);
    return adopt_consumed(consumed) || precedes(consumed, consumed_);
  }
  // Whether a count has ridden in since the last call. It may be an old one.
  bool hear_consumed() noexcept {
    const uint64_t word = riders_.their_consumed.load(std::memory_order_acquire);
    if (word == last_ridden_consumed_) return false;
    last_ridden_consumed_ = word;
    adopt_consumed(static_cast<uint32_t>(word));
    return true;
  }
  // The same for a new count in the next slot of the opposite lane, which may have been served meanwhile.
  // Each is considered once: a slot may stay there until the count has wrapped round to it.
  bool overhear_consumed(const Slot* opposite, bool credit_is_count) noexcept {
    const auto number = static_cast<uint32_t>(riders_.own_consumed.load(std::memory_order_relaxed));
    const Slot& slot = opposite[number % slot_count];
    const uint64_t word = slot.header.load(std::memory_order_acquire);
    const auto header = std::bit_cast<Header>(word);
    if (header.serial != static_cast<uint8_t>(number + 1) || (takes_turn(header.kind) && !credit_is_count))
      return false;
    if (std::exchange(overheard_end_, number + 1) == number + 1) return false;
    const uint32_t count = takes_turn(header.kind)
                               ? static_cast<uint32_t>(slot.body.credit.load(std::memory_order_acquire))
                               : header.tag;
    return riders_.own_consumed.load(std::memory_order_relaxed) == number && count != consumed_ &&
           adopt_consumed(count);
  }

  // ---- Slots ----

  [[nodiscard]] bool has_free_slot() const noexcept { return sent_ - consumed_ < slot_count; }
  [[nodiscard]] bool has_room() noexcept {
    return has_free_slot() || (refresh_consumed() && has_free_slot());
  }
  [[nodiscard]] Slot& next_slot() const noexcept { return lane_.slot(sent_); }

  // `turn` counts only for a kind that takes one.
  [[gnu::always_inline]] void publish(Kind kind, uint32_t length = 0, uint8_t flags = 0,
                                      uint32_t turn = 0) noexcept {
    Slot& slot = next_slot();
    const uint32_t sent = ++sent_;
    const uint32_t ahead = sent + tuning::slots_prefetched;
    const Slot* coming = ahead - consumed_ < slot_count ? &lane_.slot(ahead) : nullptr;
    if (kind != Kind::small_write)
      slot.body.credit.store(credit_to_give_.load(std::memory_order_acquire), std::memory_order_relaxed);
    const uint32_t tag =
        takes_turn(kind) ? turn : static_cast<uint32_t>(riders_.own_consumed.load(std::memory_order_acquire));
    slot.header.store(
        to_word(Header{static_cast<uint8_t>(sent), kind, flags, static_cast<uint8_t>(length), tag}),
        std::memory_order_release);
    if (coming == nullptr) return;
    prefetch_for_write(coming);
    if (spills(kind, length)) prefetch_for_write(second_line(*coming));
  }

  // ---- Bulk ----

  [[nodiscard]] std::byte* bulk() const noexcept { return bulk_; }
  [[nodiscard]] bool is_wide() const noexcept { return bulk_size_ != bulk_size; }
  // What is reserved stays where it is, and goes on counting against the room.
  void widen(std::span<std::byte> ring) noexcept {
    bulk_ = ring.data();
    bulk_size_ = static_cast<uint32_t>(ring.size());
  }
  // Nothing may be reserved.
  void narrow() noexcept {
    bulk_ = lane_.bulk;
    bulk_size_ = bulk_size;
  }

  // Returns the offset of `length` contiguous bytes, which stay reserved until `release_bulk(bulk_end())`.
  std::optional<uint32_t> reserve_bulk(uint32_t length) noexcept {
    const auto size = static_cast<uint32_t>((length + line_pair - 1) / line_pair * line_pair);
    const uint32_t start = next_start(size);
    if (start + size - bulk_released_ > bulk_size_) return std::nullopt;
    bulk_end_ = start + size;
    return offset_of(start);
  }
  // Takes back the lines that another `length` bytes would use, while this side has nothing else to do.
  void prepare_bulk(uint32_t length) const noexcept {
    const std::byte* start = bulk_ + offset_of(next_start(length));
    for (uint32_t offset = 0; offset < length; offset += cache_line) prefetch_for_write(start + offset);
  }
  [[nodiscard]] uint32_t bulk_end() const noexcept { return bulk_end_; }
  void release_bulk(uint32_t end) noexcept { bulk_released_ = end; }

  // ---- Credits ----

  [[nodiscard]] bool has_credit() noexcept {
    return credit_.receives != receives_used_ || adopt_ridden() || refresh_credit();
  }
  bool refresh_credit() noexcept { return adopt(lane_.channel.credit.load(std::memory_order_acquire)); }
  [[nodiscard]] uint32_t credits() const noexcept { return credit_.receives - receives_used_; }
  [[nodiscard]] uint32_t shortest_receive() const noexcept { return credit_.shortest; }
  [[nodiscard]] const Descriptor& next_receive() const noexcept { return lane_.descriptor(receives_used_); }
  void use_credit() noexcept { ++receives_used_; }

 private:
  static_assert(std::has_single_bit(bulk_size) && std::has_single_bit(wide_bulk_size));

  [[nodiscard]] uint32_t offset_of(uint32_t position) const noexcept { return position & (bulk_size_ - 1); }
  [[nodiscard]] uint32_t next_start(uint32_t size) const noexcept {
    const uint32_t to_wrap = bulk_size_ - offset_of(bulk_end_);
    return bulk_end_ + (size > to_wrap ? to_wrap : 0);
  }

  bool adopt_consumed(uint32_t consumed) noexcept {
    if (consumed - consumed_ > sent_ - consumed_) return false;
    consumed_ = consumed;
    return true;
  }

  // Each word is considered once: with no traffic the other way, the count would wrap round to it.
  bool adopt_ridden() noexcept {
    const uint64_t word = riders_.their_credit.load(std::memory_order_acquire);
    return word != std::exchange(last_ridden_, word) && adopt(word);
  }

  // A credit that rode on an old message is behind the one already known.
  bool adopt(uint64_t word) noexcept {
    const auto credit = std::bit_cast<Credit>(word);
    const uint32_t unused = credit.receives - receives_used_;
    if (unused <= credits() || unused > descriptor_count) return false;
    credit_ = credit;
    return true;
  }

  Lane lane_;
  Riders& riders_;
  const std::atomic<uint64_t>& credit_to_give_;
  uint32_t sent_ = 0;
  uint32_t consumed_ = 0;
  Credit credit_{};
  uint64_t last_ridden_ = 0;
  uint64_t last_ridden_consumed_ = 0;
  uint32_t overheard_end_ = 0;
  uint32_t receives_used_ = 0;
  uint32_t bulk_end_ = 0;
  uint32_t bulk_released_ = 0;
  uint32_t bulk_size_ = bulk_size;
  std::byte* bulk_ = lane_.bulk;
};

}  // namespace dapple::shm
