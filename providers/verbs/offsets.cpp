#include "providers/verbs/offsets.h"

namespace dapple::verbs {

void Offsets::add(uint32_t key, const Extent& extent, uint32_t real_key) {
  const std::lock_guard lock{mutex_};
  regions_.insert({key, {extent, real_key}});
  longest_ = std::max(longest_, extent.length);
  keys_.fetch_or(bit_of(key), std::memory_order_relaxed);
}

void Offsets::remove(uint32_t key) noexcept {
  const std::lock_guard lock{mutex_};
  regions_.erase(key);
}

// A segment that is out of bounds, or stale, stays as it is for the device to refuse.
void Offsets::translate(DeviceWork& work) const noexcept {
  for (Segment& segment : std::span{work.segments}.first(work.work.segment_count)) {
    if (work.work.kept() || !may_hold(segment.lmr_context)) continue;
    const std::lock_guard lock{mutex_};
    const auto found = regions_.find(segment.lmr_context);
    if (found == regions_.end()) {
      if (segment.virtual_address < longest_) work.addressable = false;
    } else if (const Region& region = found->second;
               region.extent.holds(segment.virtual_address, segment.segment_length)) {
      segment = {region.extent.real(segment.virtual_address), segment.segment_length, region.real_key};
    } else {
      work.addressable = false;
    }
  }
}

}  // namespace dapple::verbs
