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
  uint64_t address = 0;

  explicit operator bool() const noexcept { return entry != nullptr; }
};

inline KeyEntry& entry_for(AdapterSegment& adapter, uint32_t key) noexcept {
  return adapter.keys[key % key_count];
}

// Enough for this process's own regions, whose entries are not reused while a queue's lock is held.
[[nodiscard]] inline Granted check_own_key(const KeyView& view, uint32_t key, uint64_t address,
                                           uint64_t length, uint32_t rights,
                                           bool may_be_binding = false) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  KeyEntry& entry = entry_for(*view.adapter, key);
  if (entry.key.load(std::memory_order_acquire) != key) return {};
  const Terms terms{.extent = {entry.address.load(relaxed), entry.length.load(relaxed),
                               entry.rights.load(relaxed), entry.shift.load(relaxed)},
                    .zone = entry.zone.load(relaxed),
                    .only_link = may_be_binding ? entry.only_link.load(relaxed) : 0};
  if (!terms.allow(view.scope, address, length, rights)) return {};
  return {&entry, key, terms.extent.real(address)};
}

// For an entry that may change while it is read.
[[nodiscard]] inline Granted check_key(const KeyView& view, uint32_t key, uint64_t address, uint64_t length,
                                       uint32_t rights) noexcept {
  const Granted range = check_own_key(view, key, address, length, rights, true);
  order_fence();  // Pairs with the one in PublishedKeys::Entry::open.
  if (!range || range.entry->key.load(std::memory_order_relaxed) != key || key == 0) return {};
  return {range.entry, key, range.address};  // Copying it whole would defeat store forwarding.
}

}  // namespace dapple::shm
