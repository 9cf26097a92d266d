#pragma once

#include <dat2/udat.h>

#include <mutex>
#include <vector>

#include "base/reactor.h"
#include "dapl/transport/event.h"

namespace dapple {

// Carries an adapter's asynchronous events to its async EVD. They arise under other EVDs' locks, so they
// wait here for the adapter's mutex. The EVD is held by handle because it may belong to another open.
class AsyncEvents {
 public:
  explicit AsyncEvents(Reactor& reactor);

  void send_to(DAT_EVD_HANDLE evd) noexcept { evd_ = evd; }
  [[nodiscard]] DAT_EVD_HANDLE evd() const noexcept { return evd_; }

  // Any thread, any locks.
  void post(DAT_EVENT_NUMBER number, DAT_HANDLE object, DAT_COUNT reason) noexcept;

 private:
  void deliver() noexcept;

  DAT_EVD_HANDLE evd_ = DAT_HANDLE_NULL;
  std::mutex mutex_;
  std::vector<Event> waiting_;
  std::vector<Event> delivering_;
  Task delivery_;
};

}  // namespace dapple
