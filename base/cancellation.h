#pragma once

#include <pthread.h>

namespace dapple {

// A thread's cancellation settings while they are suspended. The type is changed too, because glibc acts on
// an asynchronous request that was already under way even if the state is now disabled.
struct CancellationSettings {
  int state = PTHREAD_CANCEL_ENABLE;
  int type = PTHREAD_CANCEL_DEFERRED;

  void suspend() {
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  }
  // May unwind, if an asynchronous request came meanwhile.
  void restore() const {
    pthread_setcancelstate(state, nullptr);
    if (type != PTHREAD_CANCEL_DEFERRED) pthread_setcanceltype(type, nullptr);
  }
};

// Holds back pthread_cancel for a scope that takes locks or has noexcept frames.
class NoCancellation {
 public:
  NoCancellation() { settings_.suspend(); }
  ~NoCancellation() noexcept(false) { settings_.restore(); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;

 private:
  CancellationSettings settings_;
};

}  // namespace dapple
