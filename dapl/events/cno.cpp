#include "dapl/events/cno.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/futex.h"
#include "dapl/events/sleep.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {

// The time that a waiter spends without the lock.
class Cno::Unlocked {
 public:
  Unlocked(Cno& cno, bool asleep) noexcept : cno_{cno}, asleep_{asleep ? 1U : 0U} {
    ++cno_.waiters_;
    cno_.sleepers_ += asleep_;
    cno_.lock().unlock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    cno_.lock().lock();
    --cno_.waiters_;
    cno_.sleepers_ -= asleep_;
    // A thread that is being cancelled may have been the one chosen for a trigger.
    if (may_be_cancelled && cno_.triggered_) cno_.wake(1);
  }

  bool may_be_cancelled = false;

 private:
  Cno& cno_;
  uint32_t asleep_;
};

Cno::Cno(Ia& ia, DAT_OS_WAIT_PROXY_AGENT agent)
    : Object{ia, type}, agent_{ia.agents().prepare(agent, handle())} {
  sample();
}

Cno::Cno(Ia& ia, Fd descriptor) : Object{ia, type}, descriptor_{std::move(descriptor)} { sample(); }

void Cno::wake(int threads) noexcept {
  if (sleepers_ == 0) return;
  wakeups_.fetch_add(1);
  futex_wake(wakeups_, threads);
}

void Cno::trigger(DAT_EVD_HANDLE evd, bool lendable) noexcept {
  const std::lock_guard guard{lock()};
  last_evd_ = evd;
  if (lendable && is_seen_only_by_calls() && busy_evds_.size() != Evds::capacity() &&
      std::ranges::count(busy_evds_, evd) == 0) {
    busy_evds_.push_back(evd);
  }
  if (std::exchange(triggered_, true)) return;
  wake(1);
  if (descriptor_) signal_eventfd(descriptor_.get());
  ia().agents().fire(agent_, evd);
}

DAT_EVD_HANDLE Cno::consume() noexcept {
  if (std::exchange(triggered_, false) && descriptor_) clear_eventfd(descriptor_.get());
  return last_evd_;
}

void Cno::release_everyone() noexcept {
  ++releases_;
  wake(INT_MAX);
  ia().agents().fire(agent_, DAT_HANDLE_NULL);
}

void Cno::evd_detached(DAT_EVD_HANDLE evd) noexcept {
  const std::lock_guard guard{lock()};
  if (const auto place = std::ranges::find(busy_evds_, evd); place != busy_evds_.end())
    busy_evds_.erase(place);
}

void Cno::evd_freed(DAT_EVD_HANDLE evd) noexcept {
  const std::lock_guard guard{lock()};
  if (last_evd_ == evd) last_evd_ = DAT_HANDLE_NULL;
  if (in_use()) return;
  consume();
  release_everyone();
}

bool Cno::try_retire() noexcept {
  const std::lock_guard guard{lock()};
  if (waiters_ == 0) retire();
  return waiters_ == 0;
}

void Cno::close() noexcept {
  {
    const std::lock_guard guard{lock()};
    retire();
    release_everyone();
  }
  for (Backoff backoff; !try_retire();) backoff.wait();
}

// ---- Waiting ----

bool Cno::borrows(DAT_EVD_HANDLE evd) const noexcept {
  const std::lock_guard guard{lock()};
  return sleepers_ == 0 && std::ranges::count(busy_evds_, evd) != 0;
}

void Cno::give_back(const Evds& evds) noexcept {
  for (DAT_EVD_HANDLE handle : evds) {
    if (const Locked<CnoMember> evd{handle}; evd) evd->stop_lending();
  }
}

void Cno::poll_busy_evds(bool borrowing) noexcept {
  for (size_t index = 0; index < busy_evds_.size(); ++index) {
    DAT_EVD_HANDLE handle = busy_evds_[index];
    const Unlocked unlocked{*this, false};
    if (const Locked<CnoMember> evd{handle}; evd) evd->poll_for(*this, borrowing);
  }
}

DAT_EVD_HANDLE Cno::look() noexcept {
  poll_busy_evds(true);
  return consume();
}

void Cno::sleep(const CancellationSettings& caller, Clock::time_point deadline) {
  const uint32_t wakeups = wakeups_.load();
  const Evds borrowed = std::exchange(busy_evds_, {});
  Unlocked unlocked{*this, true};
  give_back(borrowed);
  unlocked.may_be_cancelled = true;
  sleep_on_futex(wakeups_, wakeups, deadline, caller);
  unlocked.may_be_cancelled = false;
}

DAT_RETURN Cno::wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd) {
  constexpr uint32_t most_waits_without_poll = 16;
  const uint32_t releases = releases_;
  const auto done = [&] { return triggered_ || releases != releases_; };
  // A trigger that is always set by one EVD must not keep the others from being polled. With a timeout, EVDs
  // are borrowed only if a spin follows: a thread that goes straight to sleep would give them back at once.
  if (!done() || ++waits_when_triggered_ % most_waits_without_poll == 0) poll_busy_evds(timeout == 0);
  if (!done() && timeout != 0) {
    const Clock::time_point start = Clock::now();
    const Clock::time_point deadline = deadline_after(timeout, start);
    const auto pointless = [&] { return done() || busy_evds_.empty(); };
    if (!pointless()) spin_policy_.spin(start, deadline, pointless, [&] { poll_busy_evds(true); });
    while (!done() && Clock::now() < deadline) sleep(caller, deadline);
  }
  evd = DAT_HANDLE_NULL;
  if (!done()) return bare(DAT_QUEUE_EMPTY);
  if (releases == releases_) evd = consume();
  return DAT_SUCCESS;
}

// ---- Settings ----

DAT_RETURN Cno::set_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
  if (descriptor_) return invalid_argument(1);
  AgentThread::Ticket ticket = ia().agents().prepare(agent, handle());
  std::unique_lock guard{lock()};
  agent_.swap(ticket);
  const Evds borrowed = std::exchange(busy_evds_, {});
  guard.unlock();
  give_back(borrowed);
  return DAT_SUCCESS;
}

DAT_CNO_PARAM Cno::describe() const noexcept {
  const std::lock_guard guard{lock()};
  DAT_CNO_PARAM parameters{};
  parameters.ia_handle = ia().handle();
  if (descriptor_) {
    parameters.proxy_type = DAT_PROXY_TYPE_FD;
    parameters.proxy.fd = descriptor_.get();
  } else if (!agent_.empty()) {
    parameters.proxy_type = DAT_PROXY_TYPE_AGENT;
    parameters.proxy.agent = agent_.front().agent;
  }
  return parameters;
}

// ---- Entry points ----

DAT_RETURN api::cno_create(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    if (handle == nullptr) return invalid_argument(3);
    *handle = ia.create<Cno>(agent).handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::cno_fd_create(DAT_IA_HANDLE ia_handle, DAT_FD* descriptor, DAT_CNO_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    if (descriptor == nullptr) return invalid_argument(2);
    if (handle == nullptr) return invalid_argument(3);
    const Cno& cno = ia.create<Cno>(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
    *descriptor = cno.describe().proxy.fd;
    *handle = cno.handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent) {
  return control<Cno>(handle, [&](Cno& cno) { return cno.set_agent(agent); });
}

DAT_RETURN api::cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK /*mask*/, DAT_CNO_PARAM* parameters) {
  return query<Cno>(handle, parameters);
}

DAT_RETURN api::cno_free(DAT_CNO_HANDLE handle) {
  const NoCancellation no_cancellation;
  std::shared_ptr<AgentThread::Calls> agent_calls;
  const DAT_RETURN result = control<Cno>(handle, [&](Cno& cno) -> DAT_RETURN {
    if (cno.in_use() || !cno.try_retire()) return invalid_state(DAT_INVALID_STATE_CNO_IN_USE);
    agent_calls = cno.ia().agents().calls();
    cno.ia().destroy(cno);
    return DAT_SUCCESS;
  });
  if (agent_calls) agent_calls->await(handle);
  return result;
}

DAT_RETURN api::cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE* evd) {
  const Locked<Cno> cno{handle};
  if (!cno) return invalid_handle(Cno::role);
  if (evd == nullptr) return invalid_argument(2);
  *evd = cno->look();
  return DAT_SUCCESS;
}

namespace {

__attribute__((noinline)) DAT_RETURN wait_for_trigger(const CancellationSettings& caller,
                                                      DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout,
                                                      DAT_EVD_HANDLE* evd) {
  const Locked<Cno> cno{handle};
  if (!cno) return invalid_handle(Cno::role);
  if (evd == nullptr) return invalid_argument(3);
  return cno->wait(caller, timeout, *evd);
}

}  // namespace

DAT_RETURN api::cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  return waiting_call(wait_for_trigger, handle, timeout, evd);
}

}  // namespace dapple
