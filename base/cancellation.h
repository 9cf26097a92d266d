#pragma once

#include <pthread.h>

namespace dapple {

// Holds back pthread_cancel for a scope that takes locks or has noexcept frames. A request made meanwhile
// stays pending: with asynchronous cancellation it would unwind out of the destructor, so that may throw.
class NoCancellation {
 public:
  NoCancellation() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~NoCancellation() noexcept(false) { pthread_setcancelstate(previous_, nullptr); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;

  [[nodiscard]] bool was_enabled() const noexcept { return previous_ == PTHREAD_CANCEL_ENABLE; }

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace dapple
