#include "providers/shm/published_keys.h"

#include "providers/shm/mappable.h"
#include "providers/shm/revocation.h"

namespace dapple::shm {

class PublishedKeys::Entry final : public Publication {
 public:
  Entry(PublishedKeys& keys, const Grant& grant) noexcept : keys_{keys}, grant_{grant} {
    // A peer would apply atomics through a mapping with its own processor.
    const Extent& whole = grant.region != nullptr ? grant.region->extent : grant.extent;
    if (keys.atomics_go_to_device_ && (grant.extent.rights & remote_atomic) != 0) return;
    allocation_ = find_allocation(whole.address, whole.length);
  }

  void hold(KeyEntry& entry, uint32_t key) noexcept {
    entry.is_held.store(1, std::memory_order_relaxed);
    entry_ = &entry;
    key_ = key;
  }

  void open() noexcept override {
    constexpr auto relaxed = std::memory_order_relaxed;
    KeyEntry& entry = *entry_;
    order_fence();  // A reader that sees any of the new fields then sees that the old key has gone.
    entry.address.store(grant_.extent.address, relaxed);
    entry.length.store(grant_.extent.length, relaxed);
    entry.rights.store(grant_.extent.rights | (grant_.region == nullptr ? of_region : 0), relaxed);
    entry.shift.store(grant_.extent.shift, relaxed);
    entry.zone.store(grant_.zone, relaxed);
    entry.only_link.store(grant_.only_link, relaxed);
    entry.allocation.store(allocation_.id, relaxed);
    entry.allocation_start.store(allocation_.start, relaxed);
    entry.openings.store(entry.openings.load(relaxed) + 1, std::memory_order_release);
    entry.key.store(key_, std::memory_order_release);
  }

  void withdraw() noexcept override {
    entry_->rights.store(0);
    keys_.give_back(*entry_);
    if (entry_->key.exchange(0) == 0) return;  // It was never opened.
    if (grant_.region == nullptr) keys_.segment_.revocations.fetch_add(1);
    full_fence();  // Pairs with the one in RemoteMemory::take.
    for (const Exposure& exposure : keys_.exposures_)
      shm::withdraw(*exposure.access, exposure.peer, grant_.extent.address, grant_.extent.length);
  }

 private:
  PublishedKeys& keys_;
  const Grant& grant_;
  Allocation allocation_;
  KeyEntry* entry_ = nullptr;
  uint32_t key_ = 0;
};

namespace {

[[noreturn]] void throw_table_full() {
  throw Failure{out_of(DAT_RESOURCE_MEMORY_REGION), Step::limit,
                "an adapter holds at most " + std::to_string(key_count) + " regions and bound windows"};
}

}  // namespace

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
    throw_table_full();
  }
  uint32_t& generation = places_[index].generation;
  generation = generation % (UINT32_MAX >> key_index_bits) + 1;
  return generation << key_index_bits | index;
}

KeyEntry& PublishedKeys::free_entry_for(uint32_t key) {
  for (uint32_t place = 0; place < places_per_key; ++place) {
    KeyEntry& entry = entry_for(segment_, key, place);
    if (entry.is_held.load(std::memory_order_relaxed) != 0) continue;
    if (place > segment_.last_place) segment_.last_place = place;
    return entry;
  }
  throw_table_full();
}

void PublishedKeys::give_back(KeyEntry& entry) noexcept {
  entry.is_held.store(0, std::memory_order_relaxed);
  if (places_.empty()) return;  // A device chooses the keys.
  const auto index = static_cast<uint32_t>(&entry - segment_.keys.data());
  (free_count_++ == 0 ? oldest_free_ : places_[newest_free_].next_free) = index;
  newest_free_ = index;
}

// A device may give a region two keys, and a peer must find both.
std::unique_ptr<Publication> PublishedKeys::publish(Grant& grant) {
  auto entry = std::make_unique<Entry>(*this, grant);
  auto second = grant.remote_key != grant.key && grant.remote_key != 0 ? std::make_unique<Entry>(*this, grant)
                                                                       : nullptr;
  const std::lock_guard lock{table_};
  if (grant.key == 0) grant.key = grant.remote_key = take_key();
  entry->hold(free_entry_for(grant.key), grant.key);
  try {
    if (second) second->hold(free_entry_for(grant.remote_key), grant.remote_key);
  } catch (const std::exception&) {
    entry->withdraw();
    throw;
  }
  entry->next = std::move(second);
  for (Publication* each = entry.get(); each != nullptr && grant.region == nullptr; each = each->next.get())
    each->open();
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
