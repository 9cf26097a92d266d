// Reading an adapter's published keys: its own, or a peer's.
#pragma once

#include "dapl/transport/grant.h"
#include "providers/shm/layout.h"

namespace dapple::shm {

// Whose keys count on a link, at one of its ends.
struct KeyView {
  AdapterSegment* adapter = nullptr;
  Scope scope;
};

// A checked range. It stays valid for as long as the entry holds the key.
struct Granted {
  KeyEntry* entry = nullptr;
  uint32_t key = 0;
  uint32_t opening = 0;
  uint64_t address = 0;

  explicit operator bool() const noexcept { return entry != nullptr; }
};

// A key of this transport's own is always in the first of its places. One that a device chose takes any that
// is free.
inline constexpr uint32_t places_per_key = 16;

inline KeyEntry& entry_for(AdapterSegment& adapter, uint32_t key, uint32_t place = 0) noexcept {
  return adapter.keys[(key + place * (key * 0x9E3779B1 >> 14 | 1)) % key_count];
}

// Null unless the key is open.
inline KeyEntry* find_entry(AdapterSegment& adapter, uint32_t key) noexcept {
  KeyEntry* entry = &entry_for(adapter, key);
  for (uint32_t place = 1; entry->key.load(std::memory_order_acquire) != key; ++place) [[unlikely]] {
      if (place == places_per_key || place > adapter.last_place.load(std::memory_order_relaxed))
        return nullptr;
      entry = &entry_for(adapter, key, place);
    }
  return entry;
}

// Enough for this process's own regions, whose entries are not reused while a queue's lock is held.
[[nodiscard]] inline Granted check_own_key(const KeyView& view, uint32_t key, uint64_t address,
                                           uint64_t length, uint32_t rights,
                                           bool may_be_binding = false) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  KeyEntry* const found = find_entry(*view.adapter, key);
  if (found == nullptr) return {};
  KeyEntry& entry = *found;
  const uint32_t opening = may_be_binding ? entry.openings.load(std::memory_order_acquire) : 0;
  const Terms terms{.extent = {entry.address.load(relaxed), entry.length.load(relaxed),
                               entry.rights.load(relaxed), entry.shift.load(relaxed)},
                    .zone = entry.zone.load(relaxed),
                    .only_link = may_be_binding ? entry.only_link.load(relaxed) : 0};
  if (!terms.allow(view.scope, address, length, rights)) return {};
  return {&entry, key, opening, terms.extent.real(address)};
}

// For an entry that may change while it is read.
[[nodiscard]] inline Granted check_key(const KeyView& view, uint32_t key, uint64_t address, uint64_t length,
                                       uint32_t rights) noexcept {
  const Granted range = check_own_key(view, key, address, length, rights, true);
  order_fence();  // Pairs with the one in PublishedKeys::Entry::open.
  if (!range || range.entry->key.load(std::memory_order_relaxed) != key || key == 0) return {};
  // Copying it whole would defeat store forwarding.
  return {range.entry, key, range.opening, range.address};
}

}  // namespace dapple::shm
