#include "dapl/adapter/async_events.h"

#include "base/log.h"
#include "dapl/events/evd.h"
#include "dapl/events/names.h"

namespace dapple {

AsyncEvents::AsyncEvents(Reactor& reactor) : delivery_{reactor, [this] { deliver(); }, true} {
  constexpr size_t usual_burst = 16;
  waiting_.reserve(usual_burst);
  delivering_.reserve(usual_burst);
}

void AsyncEvents::post(DAT_EVENT_NUMBER number, DAT_HANDLE object, DAT_COUNT reason) noexcept {
  try {
    const std::lock_guard lock{mutex_};
    waiting_.push_back(Event::of(number, DAT_ASYNCH_ERROR_EVENT_DATA{object, reason}));
  } catch (const std::bad_alloc&) {
    log(Level::error, "%s was lost: out of memory", name_of(number));
  }
  delivery_.schedule();
}

void AsyncEvents::deliver() noexcept {
  {
    const std::lock_guard lock{mutex_};
    waiting_.swap(delivering_);
  }
  if (const Locked<Evd> evd{evd_}) {
    // Many clients never look at this EVD, and there is no post to refuse instead.
    for (const Event& event : delivering_) {
      if (evd->ring().backlogged()) {
        log(Level::warning, "an asynchronous event was dropped: its EVD is never emptied");
      } else {
        evd->push(event, true);
      }
    }
  }
  delivering_.clear();
}

}  // namespace dapple
