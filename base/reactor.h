// An adapter's progress thread: descriptors, timers and deferred tasks.
#pragma once

#include <pthread.h>

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "base/fd.h"

namespace dapple {

using Clock = std::chrono::steady_clock;

class Reactor;

// Callbacks run on the progress thread with the adapter's mutex held, and may destroy the object that called
// them. Keep their captures to two pointers, which are copied without allocating. A Failure or std::bad_alloc
// that escapes one is logged. Watches, timers and tasks are made and destroyed under the adapter's mutex.

// Calls back with the epoll events while a descriptor is ready. Destroy it before closing the descriptor.
class Watch {
 public:
  Watch(Reactor& reactor, int fd, uint32_t events, std::function<void(uint32_t)> ready);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Any thread, any locks. The callback may still run once for the old events.
  void set_events(uint32_t events) noexcept;

 private:
  friend Reactor;
  Reactor& reactor_;
  int fd_;
  uint32_t serial_;
  std::function<void(uint32_t)> ready_;
};

// Started and cancelled under the adapter's mutex.
class Timer : public boost::intrusive::set_base_hook<> {
 public:
  Timer(Reactor& reactor, std::function<void()> expired) : reactor_{reactor}, expired_{std::move(expired)} {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // Replaces any earlier deadline.
  void start(Clock::duration delay) noexcept;
  void cancel() noexcept;
  [[nodiscard]] bool running() const noexcept { return is_linked(); }

  friend bool operator<(const Timer& left, const Timer& right) { return left.deadline_ < right.deadline_; }

 private:
  friend Reactor;
  Reactor& reactor_;
  Clock::time_point deadline_;
  std::function<void()> expired_;
};

// The way from the data path to the adapter's mutex.
class Task : public boost::intrusive::list_base_hook<> {
 public:
  // An urgent task may also be run by a control call, through Reactor::run_urgent_tasks.
  Task(Reactor& reactor, std::function<void()> run, bool urgent = false)
      : reactor_{reactor}, run_{std::move(run)}, urgent_{urgent} {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { cancel(); }

  // Any thread, any locks. It does not allocate, and calls coalesce until the task runs.
  void schedule() noexcept;
  void cancel() noexcept;

 private:
  friend Reactor;
  Reactor& reactor_;
  std::function<void()> run_;
  bool urgent_;
};

class Reactor {
 public:
  explicit Reactor(std::mutex& adapter_mutex);
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;
  ~Reactor() { stop(); }

  void start();
  // Joins the thread, so the adapter's mutex must not be held.
  void stop() noexcept;
  // Under the adapter's mutex.
  void run_urgent_tasks() noexcept;

 private:
  friend Watch;
  friend Timer;
  friend Task;
  using TaskList = boost::intrusive::list<Task>;

  void run() noexcept;
  void run_tasks(TaskList& tasks) noexcept;
  void run_timers() noexcept;
  int plan_sleep() noexcept;
  void wake() noexcept;

  std::mutex& adapter_mutex_;
  Fd epoll_;
  Fd wakeup_;
  std::vector<Watch*> watches_;  // By descriptor.
  uint32_t next_serial_ = 1;
  boost::intrusive::multiset<Timer> timers_;
  Clock::time_point sleeps_until_ = Clock::time_point::min();

  std::mutex task_mutex_;  // Taken last of all locks.
  TaskList tasks_;
  TaskList urgent_tasks_;
  bool awake_ = true;  // Under task_mutex_: the thread will look at the lists before it sleeps.

  pthread_t thread_{};
  bool started_ = false;
  std::atomic<bool> stopping_{false};
};

}  // namespace dapple
