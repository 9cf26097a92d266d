#include "base/reactor.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/lock.h"
#include "base/thread.h"

namespace dapple {
namespace {

constexpr uint64_t wakeup_tag = 0;

// Takes a copy, since the callback may destroy its owner.
template <class Callback, class... Arguments>
void call(Callback callback, Arguments... arguments) noexcept {
  (void)guarded([&] {
    callback(arguments...);
    return DAT_RETURN{DAT_SUCCESS};
  });
}

// Since Linux 6.12 a thread with a short time slice preempts a spinning one as soon as it wakes. Earlier
// kernels ignore the request.
void ask_for_short_slices() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.runtime = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

epoll_event tagged(uint32_t events, int fd, uint32_t serial) {
  return {.events = events, .data = {.u64 = uint64_t{serial} << 32 | static_cast<uint32_t>(fd)}};
}

}  // namespace

Watch::Watch(Reactor& reactor, int fd, uint32_t events, std::function<void(uint32_t)> ready)
    : reactor_{reactor}, fd_{fd}, serial_{reactor.next_serial_++}, ready_{std::move(ready)} {
  const auto index = static_cast<size_t>(fd);
  if (index >= reactor.watches_.size()) reactor.watches_.resize(index + 1);
  epoll_event event = tagged(events, fd, serial_);
  if (epoll_ctl(reactor.epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) throw_exhausted("epoll_ctl");
  reactor.watches_[index] = this;
}

Watch::~Watch() {
  epoll_ctl(reactor_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  reactor_.watches_[static_cast<size_t>(fd_)] = nullptr;
}

void Watch::set_events(uint32_t events) noexcept {
  epoll_event event = tagged(events, fd_, serial_);
  epoll_ctl(reactor_.epoll_.get(), EPOLL_CTL_MOD, fd_, &event);
}

void Timer::start(Clock::duration delay) noexcept {
  cancel();
  deadline_ = Clock::now() + delay;
  reactor_.timers_.insert(*this);
  if (deadline_ < reactor_.sleeps_until_) {
    reactor_.sleeps_until_ = deadline_;
    reactor_.wake();
  }
}

void Timer::cancel() noexcept {
  if (is_linked()) reactor_.timers_.erase(reactor_.timers_.iterator_to(*this));
}

void Task::schedule() noexcept {
  {
    const std::lock_guard lock{reactor_.task_mutex_};
    if (is_linked()) return;
    (urgent_ ? reactor_.urgent_tasks_ : reactor_.tasks_).push_back(*this);
    if (std::exchange(reactor_.awake_, true)) return;
  }
  reactor_.wake();
}

void Task::cancel() noexcept {
  const std::lock_guard lock{reactor_.task_mutex_};
  Reactor::TaskList& tasks = urgent_ ? reactor_.urgent_tasks_ : reactor_.tasks_;
  if (is_linked()) tasks.erase(tasks.iterator_to(*this));
}

Reactor::Reactor(std::mutex& adapter_mutex)
    : adapter_mutex_{adapter_mutex},
      epoll_{Fd::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")},
      wakeup_{Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")} {
  // Edge-triggered, so the counter never needs reading.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = wakeup_tag}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wakeup_.get(), &event) != 0) throw_exhausted("epoll_ctl");
}

void Reactor::start() {
  const auto body = [](void* self) -> void* {
    Lock::decline_bias_in_this_thread();
    ask_for_short_slices();
    static_cast<Reactor*>(self)->run();
    return nullptr;
  };
  thread_ = start_quiet_thread("dapple", Stack::modest, body, this);
  started_ = true;
}

void Reactor::stop() noexcept {
  if (!std::exchange(started_, false)) return;
  stopping_.store(true);
  wake();
  pthread_join(thread_, nullptr);
}

void Reactor::wake() noexcept { signal_eventfd(wakeup_.get()); }

void Reactor::run_urgent_tasks() noexcept { run_tasks(urgent_tasks_); }

// A task that schedules itself waits for the next round.
void Reactor::run_tasks(TaskList& tasks) noexcept {
  std::unique_lock lock{task_mutex_};
  for (size_t left = tasks.size(); left != 0 && !tasks.empty(); --left) {
    const Task& task = tasks.front();
    tasks.pop_front();
    lock.unlock();
    call(task.run_);
    lock.lock();
  }
}

void Reactor::run_timers() noexcept {
  if (timers_.empty()) return;
  const Clock::time_point now = Clock::now();
  while (!timers_.empty() && timers_.begin()->deadline_ <= now) {
    Timer& timer = *timers_.begin();
    timer.cancel();
    call(timer.expired_);
  }
}

// Returns epoll's timeout.
int Reactor::plan_sleep() noexcept {
  {
    const std::lock_guard lock{task_mutex_};
    if (!tasks_.empty() || !urgent_tasks_.empty()) return 0;
    awake_ = false;
  }
  if (timers_.empty()) {
    sleeps_until_ = Clock::time_point::max();
    return -1;
  }
  sleeps_until_ = timers_.begin()->deadline_;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(sleeps_until_ - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
}

void Reactor::run() noexcept {
  std::array<epoll_event, 64> events{};
  size_t count = 0;
  while (!stopping_.load()) {
    int timeout = 0;
    {
      const std::lock_guard adapter{adapter_mutex_};
      sleeps_until_ = Clock::time_point::min();
      {
        const std::lock_guard lock{task_mutex_};
        awake_ = true;
      }
      for (const epoll_event& event : std::span{events}.first(count)) {
        const uint64_t tag = event.data.u64;
        if (tag == wakeup_tag) continue;
        // The watch may have gone, and its descriptor been reused, since epoll_wait returned.
        const Watch* watch = watches_[static_cast<uint32_t>(tag)];
        if (watch != nullptr && watch->serial_ == tag >> 32) call(watch->ready_, uint32_t{event.events});
      }
      run_tasks(urgent_tasks_);
      run_timers();
      run_tasks(tasks_);
      timeout = plan_sleep();
    }
    // The mutex is not fair: without this, a busy reactor would keep control calls out.
    if (timeout == 0) sched_yield();
    count = static_cast<size_t>(std::max(0, epoll_wait(epoll_.get(), events.data(), events.size(), timeout)));
  }
}

}  // namespace dapple
