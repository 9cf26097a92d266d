// Whether registered memory can still be written. It is not pinned, so the consumer may have unmapped it, and
// the library installs no signal handler: only the kernel can say.
#pragma once

#include <cstdint>

#include "base/reactor.h"

namespace dapple::fabric {

// Asking adds a tenth to the latency of a small message. A poller with nothing to do therefore keeps asking
// about the page that was written last. An answer counts for less time than it takes to unmap a page and then
// send to it, so this misses only an unmapping that races with a message already on its way.
class WriteProbe {
 public:
  // The messages that are handled next arrived before `now`.
  void set_time(Clock::time_point now) noexcept { now_ = now; }

  [[nodiscard]] bool writable(uint64_t address, uint64_t length) noexcept;
  void refresh() noexcept;
  // The page may no longer be ours to touch.
  void forget() noexcept { address_ = 0; }

 private:
  uint64_t address_ = 0;
  Clock::time_point now_;
  Clock::time_point written_;
  Clock::time_point asked_;
};

}  // namespace dapple::fabric
