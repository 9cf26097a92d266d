// A consumer notification object: one sticky bit, fed by several EVDs. Its lock is taken after theirs.
//
// The progress thread normally watches those EVDs. But a CNO with no agent or descriptor is seen only through
// calls, so these calls borrow the EVDs that have been busy and poll them. Whoever sleeps first gives them
// back.
#pragma once

#include <boost/container/static_vector.hpp>

#include "base/cancellation.h"
#include "base/fd.h"
#include "dapl/events/spin_policy.h"
#include "dapl/objects/agent_thread.h"
#include "dapl/objects/object.h"
#include "dapl/objects/record.h"

namespace dapple {

class Cno;

// An EVD, as its CNO sees it. Both calls are under the EVD's lock.
class CnoMember : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EVD;

  // A call on the CNO polls the source in place of the progress thread, from the first that is `borrowing`
  // until `stop_lending`.
  virtual void poll_for(const Cno& cno, bool borrowing) noexcept = 0;
  virtual void stop_lending() noexcept = 0;

 protected:
  using Object::Object;
};

class Cno final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_CNO;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_CNO;

  Cno(Ia& ia, DAT_OS_WAIT_PROXY_AGENT agent);
  Cno(Ia& ia, Fd descriptor);

  // ---- Without the lock ----

  // `lendable` says that the EVD could be polled, and is not yet.
  void trigger(DAT_EVD_HANDLE evd, bool lendable) noexcept;
  // Under that EVD's lock. If so, every call that looks at the CNO polls it until it is given back.
  [[nodiscard]] bool borrows(DAT_EVD_HANDLE evd) const noexcept;
  void evd_detached(DAT_EVD_HANDLE evd) noexcept;
  void evd_freed(DAT_EVD_HANDLE evd) noexcept;
  DAT_RETURN set_agent(DAT_OS_WAIT_PROXY_AGENT agent);
  // Kills the handle, unless a thread is waiting.
  [[nodiscard]] bool try_retire() noexcept;
  // Kills the handle, and returns once every waiter has left with no EVD.
  void close() noexcept;
  [[nodiscard]] DAT_CNO_PARAM describe() const noexcept;
  // Under the adapter's mutex. Brings its entry in the record up to date, and returns whether that has
  // changed.
  bool sample() noexcept { return dapple::sample(entry_->waiters, waiters_); }

  // ---- Under the lock ----

  // Both release the lock while they poll or sleep.
  DAT_RETURN wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd);
  // Clears the trigger, and returns the EVD that set it last.
  DAT_EVD_HANDLE look() noexcept;

 private:
  class Unlocked;
  using Evds = boost::container::static_vector<DAT_EVD_HANDLE, 64>;

  [[nodiscard]] bool is_seen_only_by_calls() const noexcept { return !descriptor_ && agent_.empty(); }
  DAT_EVD_HANDLE consume() noexcept;
  void poll_busy_evds(bool borrowing) noexcept;
  void sleep(const CancellationSettings& caller, Clock::time_point deadline);
  void release_everyone() noexcept;
  void wake(int threads) noexcept;
  static void give_back(const Evds& evds) noexcept;

  bool triggered_ = false;
  DAT_EVD_HANDLE last_evd_ = DAT_HANDLE_NULL;
  uint32_t waiters_ = 0;   // Threads that have left the lock and will be back.
  uint32_t sleepers_ = 0;  // Those of them that do not poll.
  uint32_t releases_ = 0;
  uint32_t waits_when_triggered_ = 0;
  SpinPolicy spin_policy_;
  Evds busy_evds_;  // They have triggered since the last sleep.
  std::atomic<uint32_t> wakeups_{0};
  AgentThread::Ticket agent_;
  Fd descriptor_;  // Readable while triggered.
  Recorded<record::Cno> entry_{record_of(ia()), handle()};
};

}  // namespace dapple
