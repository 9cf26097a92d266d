#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include "dapl/events/evd.h"

namespace dapple {

// Holds the locks of several EVDs, which may repeat or be null. They are always taken in address order.
class EvdLocks {
 public:
  explicit EvdLocks(std::array<Evd*, 4> evds) noexcept : evds_{evds} {
    std::ranges::sort(evds_, std::less{});
    std::fill(std::unique(evds_.begin(), evds_.end()), evds_.end(), nullptr);
    for (const Evd* evd : evds_) {
      if (evd != nullptr) evd->lock().lock();
    }
  }
  EvdLocks(const EvdLocks&) = delete;
  EvdLocks& operator=(const EvdLocks&) = delete;
  ~EvdLocks() {
    for (const Evd* evd : evds_) {
      if (evd != nullptr) evd->lock().unlock();
    }
  }

 private:
  std::array<Evd*, 4> evds_;
};

}  // namespace dapple
