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

[[nodiscard]] inline Granted check_key(const Scope& scope, uint32_t key, uint64_t address, uint64_t length,
                                       uint32_t rights) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  KeyEntry& entry = entry_for(*scope.adapter, key);
  if (entry.key.load(std::memory_order_acquire) != key || key == 0) return {};
  const Extent extent{entry.address.load(relaxed), entry.length.load(relaxed), entry.rights.load(relaxed),
                      entry.zero_based.load(relaxed) != 0};
  const uint32_t only_link = entry.only_link.load(relaxed);
  const bool in_scope = entry.zone.load(relaxed) == scope.zone && (only_link == 0 || only_link == scope.link);
  const auto located = locate(extent, address, length, rights);
  order_fence();  // Pairs with the one in KeyTable::publish.
  if (!in_scope || !located || entry.key.load(relaxed) != key) return {};
  return {&entry, key, *located};
}

}  // namespace dapple::shm
