#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>

#include "test/support/checks.h"

namespace dapple::test {

// A thread whose exceptions fail the test. It may be cancelled, and is joined on destruction.
class Thread {
 public:
  explicit Thread(std::function<void()> body);
  ~Thread();
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  // Returns whether the thread was cancelled.
  bool join();
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] pthread_t handle() const { return thread_; }

  // Returns once the thread has blocked in the kernel and stayed there.
  void wait_until_asleep(Where where = {}) const;

 private:
  static void* run(void* self);

  std::function<void()> body_;
  std::atomic<pid_t> id_{0};
  std::atomic<bool> finished_{false};
  pthread_t thread_{};
  bool joined_ = false;
};

// A field of /proc/PROCESS/status, such as "State", with `process` like "self" or "self/task/7".
std::string status_field(const std::string& process, const std::string& field);

}  // namespace dapple::test
