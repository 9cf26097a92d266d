#pragma once

#include <cstddef>
#include <functional>

namespace dapple::test {

// Sees the direct copies that the library makes in this thread. `before_each` runs when the access has been
// checked and the kernel is about to copy, so it can act at that moment on any number of processors. Copies
// that it causes are not seen.
class CopyWatch {
 public:
  explicit CopyWatch(std::function<void()> before_each = [] {});
  ~CopyWatch();
  CopyWatch(const CopyWatch&) = delete;
  CopyWatch& operator=(const CopyWatch&) = delete;

  [[nodiscard]] size_t bytes() const { return bytes_; }

  // For the replacement of syscall.
  static void note_copy(size_t length) noexcept;

 private:
  std::function<void()> before_each_;
  size_t bytes_ = 0;
};

}  // namespace dapple::test
