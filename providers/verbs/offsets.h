// The zero-based regions of one domain. The processor copies inline data from a segment's address, and
// mlx5's library copies small results to it (copy_to_scat in providers/mlx5), so a device is given real ones.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "dapl/transport/grant.h"
#include "providers/verbs/device_work.h"

namespace dapple::verbs {

// Any thread, any locks.
class Offsets {
 public:
  // `real_key` is that of a second registration, by real addresses.
  void add(uint32_t key, const Extent& extent, uint32_t real_key);
  void remove(uint32_t key) noexcept;

  // False for every key while there has been no such region, and afterwards for most of the others.
  [[nodiscard]] bool may_hold(uint32_t key) const noexcept {
    const uint64_t keys = keys_.load(std::memory_order_relaxed);
    return __builtin_expect(keys != 0, 0) && (keys & bit_of(key)) != 0;
  }

  void translate(DeviceWork& work) const noexcept;

 private:
  struct Region {
    Extent extent;
    uint32_t real_key;
  };

  static uint64_t bit_of(uint32_t key) noexcept { return uint64_t{1} << (key * 0x9e3779b1U >> 26); }

  std::atomic<uint64_t> keys_{0};  // Bits stay set, so that a stale key's offset is never dereferenced.
  mutable std::mutex mutex_;
  std::map<uint32_t, Region> regions_;
  uint64_t longest_ = 0;
};

}  // namespace dapple::verbs
