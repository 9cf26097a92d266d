#include "base/fork.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "base/failure.h"
#include "base/thread.h"

namespace dapple {
namespace {

constexpr int fork_patience_ms = 2000;
constexpr int probe_patience_ms = 5000;

constinit std::atomic<ForkSafeMutex*> last_mutex{nullptr};
constinit std::atomic<int> forking_threads{0};
constinit std::atomic<int> busy_threads{0};              // In a NoFork.
constinit std::atomic<bool> left_threads_behind{false};  // At this fork or an ancestor's.

__attribute__((tls_model("initial-exec"))) constinit thread_local int depth = 0;
__attribute__((tls_model("initial-exec"))) constinit thread_local ForkSafeMutex* last_held = nullptr;
__attribute__((tls_model("initial-exec"))) constinit thread_local bool forks_alone = false;

// Counts naps, so time for which the process is stopped does not count. It is no cancellation point.
template <class Condition>
bool await(int milliseconds, Condition holds) {
  constexpr timespec nap{0, 1'000'000};
  for (; !holds(); syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, nullptr)) {
    if (milliseconds-- == 0) return false;
  }
  return true;
}

// The folder has a link from each thread's, besides the usual two.
bool is_only_thread() {
  struct stat threads {};
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

// A library may fork while an adapter opens.
int own_share() { return depth != 0 ? 1 : 0; }

}  // namespace

// One set of handlers, because a thread in a NoFork may need the mutexes before it can leave.
struct ForkHandlers {
  static void before() {
    forks_alone = is_only_thread();
    ++forking_threads;
    await(fork_patience_ms, [] { return busy_threads == own_share(); });
    last_held = last_mutex;
    for (ForkSafeMutex* mutex = last_held; mutex != nullptr; mutex = mutex->next_) mutex->lock();
  }

  static void in_parent() {
    for (ForkSafeMutex* mutex = last_held; mutex != nullptr; mutex = mutex->next_) mutex->unlock();
    --forking_threads;
  }

  static void in_child() {
    for (ForkSafeMutex* mutex = last_held; mutex != nullptr; mutex = mutex->next_) {
      if (mutex->in_child_ != nullptr) mutex->in_child_();
      mutex->unlock();
    }
    forking_threads = 0;
    busy_threads = own_share();
    if (!forks_alone) left_threads_behind = true;
  }
};

[[maybe_unused]] const int handles_forks =
    pthread_atfork(ForkHandlers::before, ForkHandlers::in_parent, ForkHandlers::in_child);

ForkSafeMutex::ForkSafeMutex(void (*in_child)()) noexcept : in_child_{in_child}, next_{last_mutex} {
  while (!last_mutex.compare_exchange_weak(next_, this)) {
  }
}

NoFork::NoFork() noexcept {
  if (depth++ != 0) return;
  const auto enters = [] {
    ++busy_threads;
    if (forking_threads == 0) return true;
    --busy_threads;
    return false;
  };
  if (!await(fork_patience_ms, enters)) ++busy_threads;
}

NoFork::~NoFork() {
  if (--depth == 0) --busy_threads;
}

void require_usable_after_fork(const char* library, void (*probe)()) {
  if (!left_threads_behind) return;
  const auto body = [](void* function) -> void* {
    try {
      reinterpret_cast<void (*)()>(function)();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller will meet it too.
    }
    return nullptr;
  };
  const pthread_t thread =
      start_quiet_thread("dapple-probe", Stack::modest, body, reinterpret_cast<void*>(probe));
  if (await(probe_patience_ms, [&] { return pthread_tryjoin_np(thread, nullptr) == 0; })) return;
  pthread_detach(thread);
  throw Failure{
      error(DAT_INTERNAL_ERROR), Step::library,
      std::string{library} + " is still locked by a thread of the process that this one was forked from",
      "fork before other threads use it, or exec after forking"};
}

}  // namespace dapple
