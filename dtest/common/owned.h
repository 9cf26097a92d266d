#pragma once

#include <utility>

namespace dapple::tool {

// Owns a handle that `Free` releases. A tool that must see the result frees `release()` itself.
template <class Handle, auto Free, Handle None = Handle{}>
class Owned {
 public:
  Owned() = default;
  explicit Owned(Handle handle) noexcept : handle_{handle} {}
  Owned(Owned&& other) noexcept : handle_{other.release()} {}
  Owned& operator=(Owned&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Owned() { reset(); }

  [[nodiscard]] Handle get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != None; }
  Handle release() noexcept { return std::exchange(handle_, None); }

  void reset(Handle handle = None) noexcept {
    if (Handle old = std::exchange(handle_, handle); old != None) static_cast<void>(Free(old));
  }

  // For a call that creates the handle.
  Handle* out() noexcept {
    reset();
    return &handle_;
  }

 private:
  Handle handle_ = None;
};

}  // namespace dapple::tool
