// Stands in for inline data on a device that has too little: clients reuse a small buffer, which need not be
// registered, as soon as the post returns.
#pragma once

#include "providers/verbs/device_work.h"
#include "providers/verbs/own_pages.h"

namespace dapple::verbs {

// A ring of registered slots, one for each request that can be in the device.
class Staging {
 public:
  Staging(ibv_pd* pd, uint32_t depth) : slots_{pd, size_t{depth} * unchecked_inline_size}, depth_{depth} {}

  // Moves the request's data to the next slot.
  void stage(DeviceWork& request) noexcept {
    request.gather_into(slots_.data() + size_t{next_} * unchecked_inline_size, slots_.key());
  }
  // The device has taken that request.
  void advance() noexcept { next_ = (next_ + 1) % depth_; }

 private:
  OwnPages slots_;
  uint32_t depth_;
  uint32_t next_ = 0;
};

}  // namespace dapple::verbs
