// Sealed memory files. They have no name, so nothing is left behind.
#pragma once

#include <cstddef>
#include <utility>

#include "base/fd.h"

namespace dapple::shm {

Fd create_memory_file(const char* label, size_t size);

class Mapping {
 public:
  struct Part {
    size_t offset;
    size_t size;
  };

  Mapping() = default;
  // Throws a Failure unless the file has that size and cannot shrink, which would turn accesses into SIGBUS.
  // A forked child gets the memory only if `inherited`.
  Mapping(const Fd& file, size_t file_size, Part part, bool inherited = false);
  Mapping(const Fd& file, size_t size, bool inherited = false)
      : Mapping{file, size, Part{0, size}, inherited} {}
  Mapping(Mapping&& other) noexcept
      : start_{std::exchange(other.start_, nullptr)}, size_{std::exchange(other.size_, 0)} {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(start_, other.start_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::byte* start() const noexcept { return start_; }
  [[nodiscard]] size_t size() const noexcept { return size_; }
  template <class Layout>
  [[nodiscard]] Layout& as() const noexcept {
    return *reinterpret_cast<Layout*>(start_);
  }

 private:
  std::byte* start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace dapple::shm
