#include "providers/shm/published_keys.h"

#include "providers/shm/mappable.h"
#include "providers/shm/revocation.h"

namespace dapple::shm {

class PublishedKeys::Entry final : public Publication {
 public:
  Entry(PublishedKeys& keys, const Grant& grant) noexcept
      : keys_{keys},
        grant_{grant},
        allocation_{grant.region != nullptr
                        ? static_cast<const Entry&>(*grant.region->publication).allocation_
                        : find_allocation(grant.extent.address, grant.extent.length)} {}

  void open() noexcept override {
    constexpr auto relaxed = std::memory_order_relaxed;
    KeyEntry& entry = entry_for(keys_.segment_, grant_.key);
    order_fence();  // A reader that sees any of the new fields then sees that the old key has gone.
    entry.address.store(grant_.extent.address, relaxed);
    entry.length.store(grant_.extent.length, relaxed);
    entry.rights.store(grant_.extent.rights | (grant_.region == nullptr ? of_region : 0), relaxed);
    entry.shift.store(grant_.extent.shift, relaxed);
    entry.zone.store(grant_.zone, relaxed);
    entry.only_link.store(grant_.only_link, relaxed);
    entry.allocation.store(allocation_.id, relaxed);
    entry.allocation_start.store(allocation_.start, relaxed);
    entry.key.store(grant_.key, std::memory_order_release);
  }

  void withdraw() noexcept override {
    KeyEntry& entry = entry_for(keys_.segment_, grant_.key);
    entry.rights.store(0);
    keys_.give_back(grant_.key);
    if (entry.key.exchange(0) == 0) return;  // It was never opened.
    if (grant_.region == nullptr) keys_.segment_.revocations.fetch_add(1);
    full_fence();  // Pairs with the one in RemoteMemory::take.
    for (const Exposure& exposure : keys_.exposures_)
      shm::withdraw(*exposure.access, exposure.peer, grant_.extent.address, grant_.extent.length);
  }

 private:
  PublishedKeys& keys_;
  const Grant& grant_;
  Allocation allocation_;
};

// A key is the index of its entry under a generation, which is never zero.
uint32_t PublishedKeys::take_key() {
  constexpr uint32_t resting_places = 64;
  auto index = static_cast<uint32_t>(places_.size());
  if (free_count_ > resting_places || (free_count_ != 0 && index == key_count)) {
    index = std::exchange(oldest_free_, places_[oldest_free_].next_free);
    --free_count_;
  } else if (index < key_count) {
    // Generations start anywhere, so that another adapter's keys are unlikely to fit.
    const uint64_t seed = (segment_.id + index) * 0x9E3779B97F4A7C15;
    places_.push_back({static_cast<uint32_t>(seed >> 40), 0});
  } else {
    throw Failure{out_of(DAT_RESOURCE_MEMORY_REGION), Step::limit,
                  "an adapter holds at most " + std::to_string(key_count) + " regions and bound windows"};
  }
  uint32_t& generation = places_[index].generation;
  generation = generation % (UINT32_MAX >> key_index_bits) + 1;
  return generation << key_index_bits | index;
}

void PublishedKeys::give_back(uint32_t key) noexcept {
  const uint32_t index = key % key_count;
  (free_count_++ == 0 ? oldest_free_ : places_[newest_free_].next_free) = index;
  newest_free_ = index;
}

std::unique_ptr<Publication> PublishedKeys::publish(Grant& grant) {
  auto entry = std::make_unique<Entry>(*this, grant);
  const std::lock_guard lock{table_};
  grant.key = grant.remote_key = take_key();
  if (grant.region == nullptr) entry->open();
  return entry;
}

void PublishedKeys::bind(Binding& binding) noexcept {
  const KeyTable::Guard guard{table_};
  table_.bind(binding);
}

bool PublishedKeys::invalidate(Scope scope, uint32_t key) noexcept {
  const KeyTable::Guard guard{table_};
  Binding* binding = table_.open_binding(scope, key);
  if (binding != nullptr) table_.invalidate(*binding);
  return binding != nullptr;
}

Granted PublishedKeys::check_and_pin(const KeyView& view, uint32_t key, uint64_t address, uint64_t length,
                                     uint32_t rights, Pin& pin) noexcept {
  if (const Granted range = check_key(view, key, address, length, rights | of_region)) return range;
  pin = Pin{table_};
  return check_key(view, key, address, length, rights);
}

void PublishedKeys::add(Exposure& exposure) noexcept {
  const std::lock_guard lock{table_};
  exposures_.push_back(exposure);
}

void PublishedKeys::remove(Exposure& exposure) noexcept {
  const std::lock_guard lock{table_};
  if (exposure.is_linked()) exposures_.erase(exposures_.iterator_to(exposure));
}

}  // namespace dapple::shm
