// Keeping a forked child clear of locks that its parent's other threads held.
#pragma once

#include <mutex>

namespace dapple {

// A fork holds it, so what it guards is whole in the child. Only for variables at namespace scope, and none
// may be locked while another is held.
class ForkSafeMutex : public std::mutex {
 public:
  // `in_child` runs before the mutex is released there.
  explicit ForkSafeMutex(void (*in_child)() = nullptr) noexcept;

 private:
  friend struct ForkHandlers;

  void (*in_child_)();
  ForkSafeMutex* next_;
};

// Around work that takes locks which a fork does not renew: another library's, or a static variable's while
// it is initialised. Forks and such work wait for each other, but only for so long, since either may hold a
// lock that the other needs.
class NoFork {
 public:
  NoFork() noexcept;
  ~NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
};

// In the child of a process with several threads, throws a Failure unless `probe`, which takes a library's
// locks, returns. Those threads may have held them, which nothing else shows. A probe that hangs keeps a
// thread for ever.
void require_usable_after_fork(const char* library, void (*probe)());

}  // namespace dapple
