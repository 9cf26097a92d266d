// Stands in for inline data on a device that has too little: clients reuse a small buffer, which need not be
// registered, as soon as the post returns.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base/memory.h"
#include "providers/verbs/zone.h"

namespace dapple::verbs {

using SmallPayload = std::array<std::byte, unchecked_inline_size>;

inline void gather_payload(const Work& work, SmallPayload& payload) noexcept {
  std::byte* end = payload.data();
  for (const Segment& segment : work.segments())
    end = std::copy_n(at_address(segment.virtual_address), segment.segment_length, end);
}

// A request, laid out as in a queue.
struct StagedWork {
  Work work;
  Segment segment;
};
static_assert(offsetof(StagedWork, segment) == sizeof(Work));

// A ring of registered slots, one for each request that can be in the device.
class Staging {
 public:
  Staging(const Domain& domain, uint32_t depth)
      : slots_(depth),
        mr_{domain.pin({address_of(slots_.data()), depth * sizeof(SmallPayload), local_read})} {}

  // The same request, with its data in the next slot.
  [[nodiscard]] StagedWork copy(const Work& work) noexcept {
    SmallPayload& slot = slots_[next_];
    gather_payload(work, slot);
    StagedWork staged{work, {address_of(slot.data()), work.length, mr_->lkey}};
    staged.work.segment_count = 1;
    return staged;
  }
  // The device has taken that request.
  void advance() noexcept { next_ = (next_ + 1) % slots_.size(); }

 private:
  std::vector<SmallPayload> slots_;
  Owned<ibv_mr> mr_;
  size_t next_ = 0;
};

}  // namespace dapple::verbs
