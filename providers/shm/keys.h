// Reading an adapter's key table: its own, or a peer's.
#pragma once

#include <optional>

#include "dapl/grant.h"
#include "providers/shm/layout.h"

namespace dapple::shm {

// Whose keys count on a link, at one of its ends.
struct Scope {
  AdapterSegment* adapter = nullptr;
  uint32_t zone = 0;
  uint32_t link = 0;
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
[[nodiscard]] inline Granted check_own_key(const Scope& scope, uint32_t key, uint64_t address,
                                           uint64_t length, uint32_t rights) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  KeyEntry& entry = entry_for(*scope.adapter, key);
  if (entry.key.load(std::memory_order_acquire) != key || entry.zone.load(relaxed) != scope.zone ||
      (~entry.rights.load(relaxed) & rights) != 0) {
    return {};
  }
  const uint64_t offset = address - entry.origin.load(relaxed);
  if (!within(offset, length, entry.length.load(relaxed))) return {};
  return {&entry, key, entry.address.load(relaxed) + offset};
}

[[nodiscard]] inline Granted check_key(const Scope& scope, uint32_t key, uint64_t address, uint64_t length,
                                       uint32_t rights) noexcept {
  const Granted range = check_own_key(scope, key, address, length, rights);
  if (!range) return {};
  const uint32_t only_link = range.entry->only_link.load(std::memory_order_relaxed);
  order_fence();  // Pairs with the one in KeyTable::publish.
  const bool unchanged = range.entry->key.load(std::memory_order_relaxed) == key && key != 0;
  if (!unchanged || (only_link != 0 && only_link != scope.link)) return {};
  return {range.entry, key, range.address};  // Copying it whole would defeat store forwarding.
}

}  // namespace dapple::shm
