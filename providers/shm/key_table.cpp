#include "providers/shm/key_table.h"

#include "providers/shm/revocation.h"

namespace dapple::shm {

// One entry of the table, for the life of a region or window.
class KeyTable::Lease {
 public:
  explicit Lease(KeyTable& table) : table_{table}, index_{static_cast<uint32_t>(table.places_.size())} {
    constexpr uint32_t resting_places = 64;
    if (table.free_count_ > resting_places || (table.free_count_ != 0 && index_ == key_count)) {
      index_ = std::exchange(table.oldest_free_, table.places_[table.oldest_free_].next_free);
      --table.free_count_;
    } else if (index_ < key_count) {
      // Generations start anywhere, so that another adapter's keys are unlikely to fit.
      const uint64_t seed = (table.segment_.id + index_) * 0x9E3779B97F4A7C15;
      table.places_.push_back({static_cast<uint32_t>(seed >> 40), 0});
    } else {
      throw Failure{out_of(DAT_RESOURCE_MEMORY_REGION), Step::limit,
                    "an adapter holds at most " + std::to_string(key_count) + " regions and windows"};
    }
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    {
      const std::lock_guard lock{table_.mutex_};
      table_.revoke(entry());
    }
    (table_.free_count_++ == 0 ? table_.oldest_free_ : table_.places_[table_.newest_free_].next_free) =
        index_;
    table_.newest_free_ = index_;
  }

  [[nodiscard]] KeyEntry& entry() const noexcept { return table_.segment_.keys[index_]; }

  // Never zero.
  uint32_t next_key() noexcept {
    uint32_t& generation = table_.places_[index_].generation;
    generation = generation % (UINT32_MAX >> key_index_bits) + 1;
    return generation << key_index_bits | index_;
  }

 private:
  KeyTable& table_;
  uint32_t index_;
};

class KeyTable::ShmRegion final : public Region {
 public:
  ShmRegion(KeyTable& table, uint32_t zone, const Extent& extent)
      : allocation{find_allocation(extent.address, extent.length)}, lease_{table}, key_{lease_.next_key()} {
    table.publish(key_, {extent, zone, 0, allocation, false});
  }

  [[nodiscard]] uint32_t local_key() const noexcept override { return key_; }
  [[nodiscard]] uint32_t remote_key() const noexcept override { return key_; }

  const Allocation allocation;

 private:
  Lease lease_;
  uint32_t key_;
};

class KeyTable::ShmWindow final : public Window {
 public:
  ShmWindow(KeyTable& table, uint32_t zone, bool one_link) : zone{zone}, one_link{one_link}, lease{table} {}

  uint32_t next_key() override { return lease.next_key(); }

  const uint32_t zone;
  const bool one_link;
  Lease lease;
};

std::unique_ptr<Region> KeyTable::create_region(uint32_t zone, const Extent& extent) {
  return std::make_unique<ShmRegion>(*this, zone, extent);
}

std::unique_ptr<Window> KeyTable::create_window(uint32_t zone, bool one_link) {
  return std::make_unique<ShmWindow>(*this, zone, one_link);
}

void KeyTable::publish(uint32_t key, const Grant& grant) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  KeyEntry& entry = entry_for(segment_, key);
  order_fence();  // A reader that sees any of the new fields then sees that the old key has gone.
  entry.address.store(grant.extent.address, relaxed);
  entry.length.store(grant.extent.length, relaxed);
  entry.rights.store(grant.extent.rights, relaxed);
  entry.origin.store(grant.extent.zero_based ? 0 : grant.extent.address, relaxed);
  entry.zone.store(grant.zone, relaxed);
  entry.only_link.store(grant.only_link, relaxed);
  entry.allocation.store(grant.allocation.id, relaxed);
  entry.allocation_start.store(grant.allocation.start, relaxed);
  entry.is_window.store(grant.is_window ? 1 : 0, relaxed);
  entry.key.store(key, std::memory_order_release);
}

void KeyTable::revoke(KeyEntry& entry) noexcept {
  entry.rights.store(0);
  if (entry.key.exchange(0) == 0) return;
  if (entry.is_window.load() == 0) segment_.revocations.fetch_add(1);
  full_fence();  // Pairs with the one in RemoteMemory::take.
  for (const Exposure& exposure : exposures_) {
    withdraw(*exposure.access, exposure.peer, entry.address.load(), entry.length.load());
  }
}

void KeyTable::bind(const Binding& binding, uint32_t link) noexcept {
  if (binding.window == nullptr) return;
  const auto& window = static_cast<const ShmWindow&>(*binding.window);
  const std::lock_guard lock{mutex_};
  revoke(window.lease.entry());
  if (binding.extent.length == 0) return;
  Extent extent = binding.extent;
  extent.rights &= remote_read | remote_write | remote_atomic;
  publish(binding.key, {extent, window.zone, window.one_link ? link : 0,
                        static_cast<const ShmRegion&>(*binding.region).allocation, true});
}

bool KeyTable::invalidate(const Scope& scope, uint32_t key) noexcept {
  const std::lock_guard lock{mutex_};
  KeyEntry& entry = entry_for(segment_, key);
  if (!check_key(scope, key, entry.origin.load(), 0, 0) || entry.is_window.load() == 0) return false;
  revoke(entry);
  return true;
}

Granted KeyTable::check_and_pin(const Scope& scope, uint32_t key, uint64_t address, uint64_t length,
                                uint32_t rights, std::unique_lock<std::mutex>& pin) noexcept {
  const Granted range = check_key(scope, key, address, length, rights);
  if (!range || range.entry->is_window.load(std::memory_order_relaxed) == 0) return range;
  pin = std::unique_lock{mutex_};
  return range.entry->key.load(std::memory_order_relaxed) == key ? range : Granted{};
}

void KeyTable::add(Exposure& exposure) noexcept {
  const std::lock_guard lock{mutex_};
  exposures_.push_back(exposure);
}

void KeyTable::remove(Exposure& exposure) noexcept {
  const std::lock_guard lock{mutex_};
  if (exposure.is_linked()) exposures_.erase(exposures_.iterator_to(exposure));
}

}  // namespace dapple::shm
