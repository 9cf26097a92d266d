// A consumer notification object: one sticky bit, fed by several EVDs. Its lock is taken after theirs.
#pragma once

#include "base/fd.h"
#include "dapl/agent_thread.h"
#include "dapl/object.h"

namespace dapple {

class Cno final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_CNO;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_CNO;

  Cno(Ia& ia, DAT_OS_WAIT_PROXY_AGENT agent);
  Cno(Ia& ia, Fd descriptor);

  // ---- Without the lock ----

  void trigger(DAT_EVD_HANDLE evd) noexcept;
  void evd_freed(DAT_EVD_HANDLE evd) noexcept;
  DAT_RETURN set_agent(DAT_OS_WAIT_PROXY_AGENT agent);
  // Kills the handle, unless a thread is waiting.
  [[nodiscard]] bool try_retire() noexcept;
  // Kills the handle, and returns once every waiter has left with no EVD.
  void close() noexcept;
  [[nodiscard]] DAT_CNO_PARAM describe() const noexcept;

  // ---- Under the lock ----

  // Releases the lock while it sleeps.
  DAT_RETURN wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd);
  // Clears the trigger, and returns the EVD that set it last.
  DAT_EVD_HANDLE consume() noexcept;

 private:
  class Sleeper;

  void release_everyone() noexcept;
  void wake(int threads) noexcept;

  bool triggered_ = false;
  DAT_EVD_HANDLE last_evd_ = DAT_HANDLE_NULL;
  uint32_t sleepers_ = 0;
  uint32_t releases_ = 0;
  std::atomic<uint32_t> wakeups_{0};
  AgentThread::Ticket agent_;
  Fd descriptor_;  // Readable while triggered.
};

}  // namespace dapple
