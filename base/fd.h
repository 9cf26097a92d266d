#pragma once

#include <string_view>
#include <utility>

#include "base/failure.h"

namespace dapple {

// Owns a file descriptor. A forked child closes all of these at once: its copy of a socket would keep the
// parent's connections and listeners alive after the parent had died.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept { reset(fd); }
  Fd(Fd&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    return *this;
  }
  ~Fd() { reset(); }

  // Takes what `call` returned, or throws if it failed.
  static Fd checked(int fd, std::string_view call) {
    if (fd < 0) throw_exhausted(call);
    return Fd{fd};
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  int release() noexcept;
  void reset(int fd = -1) noexcept;

 private:
  int fd_ = -1;
};

// For descriptors that another library owns. Unmark one before it is closed.
void close_in_forked_child(int fd, bool marked) noexcept;

// Neither is a cancellation point.
void signal_eventfd(int fd) noexcept;
void clear_eventfd(int fd) noexcept;

}  // namespace dapple
