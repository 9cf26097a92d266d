#include "dapl/cno.h"

#include <sys/eventfd.h>

#include "base/futex.h"
#include "dapl/api.h"
#include "dapl/ia.h"
#include "dapl/sleep.h"

namespace dapple {

// The time that a waiter spends without the lock.
class Cno::Sleeper {
 public:
  explicit Sleeper(Cno& cno) noexcept : cno_{cno} {
    ++cno_.sleepers_;
    cno_.cell_.lock.unlock();
  }
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper() {
    cno_.cell_.lock.lock();
    --cno_.sleepers_;
    // A thread that is being cancelled may have been the one chosen for a trigger.
    if (!returned && cno_.triggered_) cno_.wake(1);
  }

  bool returned = false;

 private:
  Cno& cno_;
};

Cno::Cno(Ia& ia, DAT_OS_WAIT_PROXY_AGENT agent)
    : Object{ia, type}, agent_{ia.agents().prepare(agent, handle())} {}

Cno::Cno(Ia& ia, Fd descriptor) : Object{ia, type}, descriptor_{std::move(descriptor)} {}

void Cno::wake(int threads) noexcept {
  if (sleepers_ == 0) return;
  wakeups_.fetch_add(1);
  futex_wake(wakeups_, threads);
}

void Cno::trigger(DAT_EVD_HANDLE evd) noexcept {
  const std::lock_guard guard{cell_.lock};
  last_evd_ = evd;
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

void Cno::evd_freed(DAT_EVD_HANDLE evd) noexcept {
  const std::lock_guard guard{cell_.lock};
  if (last_evd_ == evd) last_evd_ = DAT_HANDLE_NULL;
  if (in_use()) return;
  consume();
  release_everyone();
}

bool Cno::try_retire() noexcept {
  const std::lock_guard guard{cell_.lock};
  if (sleepers_ == 0) retire();
  return sleepers_ == 0;
}

void Cno::close() noexcept {
  {
    const std::lock_guard guard{cell_.lock};
    retire();
    release_everyone();
  }
  for (Backoff backoff; !try_retire();) backoff.wait();
}

DAT_RETURN Cno::wait(const CancellationSettings& caller, DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd) {
  const Clock::time_point deadline = deadline_after(timeout, Clock::now());
  const uint32_t releases = releases_;
  evd = DAT_HANDLE_NULL;
  while (releases == releases_) {
    if (triggered_) {
      evd = consume();
      break;
    }
    if (Clock::now() >= deadline) return bare(DAT_QUEUE_EMPTY);
    const uint32_t wakeups = wakeups_.load();
    Sleeper sleeper{*this};
    sleep_on_futex(wakeups_, wakeups, deadline, caller);
    sleeper.returned = true;
  }
  return DAT_SUCCESS;
}

DAT_RETURN Cno::set_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
  if (descriptor_) return invalid_argument(1);
  AgentThread::Ticket ticket = ia().agents().prepare(agent, handle());
  const std::lock_guard guard{cell_.lock};
  agent_.swap(ticket);
  return DAT_SUCCESS;
}

DAT_CNO_PARAM Cno::describe() const noexcept {
  const std::lock_guard guard{cell_.lock};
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
  *evd = cno->consume();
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
