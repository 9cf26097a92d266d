#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/cpu.h"

namespace dapple {

// Uninitialised memory that shares no cache line with anything else. It comes from posix_memalign: MVAPICH2
// replaces that and free, but not the aligned_alloc behind the standard over-aligned new.
inline void* allocate_lines(size_t size) {
  void* memory = nullptr;
  if (posix_memalign(&memory, cache_line, (size + cache_line - 1) / cache_line * cache_line) != 0) {
    throw std::bad_alloc{};
  }
  return memory;
}

struct FreeLines {
  void operator()(void* memory) const noexcept { std::free(memory); }
};

template <class T>
using Lines = std::unique_ptr<T[], FreeLines>;

template <class T>
Lines<T> make_lines(size_t count) {
  return Lines<T>{static_cast<T*>(allocate_lines(count * sizeof(T)))};
}

// A base for objects that the data path writes to.
struct OwnsItsLines {
  static void* operator new(size_t size) { return allocate_lines(size); }
  static void* operator new(size_t size, std::align_val_t /*alignment*/) { return allocate_lines(size); }
  static void operator delete(void* memory) noexcept { std::free(memory); }
  static void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
};

}  // namespace dapple
