// A cache in front of the probe of memory that a message is about to be written to.
#pragma once

#include <cstdint>

#include "base/reactor.h"
#include "dapl/transport/keys.h"

namespace dapple::net {

// Asking adds a sixth to the latency of a small message. A poller with nothing to do therefore keeps asking
// about the page that is likely to be written next: the same again, or the next slot of a ring. An answer
// counts for less time than it takes to unmap a page and then send to it, so this misses only an unmapping
// that races with a message already on its way.
class WriteProbe {
 public:
  // The messages that are handled next arrived before `now`.
  void set_time(Clock::time_point now) noexcept { now_ = now; }

  // The range lies in the grant, beyond which nothing is probed.
  [[nodiscard]] bool writable(Grant& grant, uint64_t address, uint64_t length) noexcept;
  // The kernel has just written there.
  void vouch(uint64_t address) noexcept;
  void refresh(Clock::time_point now) noexcept;
  // The pages may no longer be ours to touch.
  void forget() noexcept { expected_ = known_page_ = 0; }

 private:
  [[nodiscard]] bool knows(uint64_t page, Clock::duration age) const noexcept {
    return page == known_page_ && page != 0 && now_ - asked_ < age;
  }

  Clock::time_point now_;
  uint64_t known_page_ = 0;
  Clock::time_point asked_;
  uint64_t last_ = 0;  // The address that was written last.
  Clock::time_point written_;
  uint64_t expected_ = 0;
};

}  // namespace dapple::net
