#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/cpu.h"

namespace dapple {

// Uninitialised memory that shares no cache line with anything else. It is cut from a larger block, whose
// address lies just before it. glibc's posix_memalign would leave holes that it cannot use again, and
// MVAPICH2 replaces malloc and free but not the aligned_alloc behind the standard over-aligned new.
inline void* allocate_lines(size_t size) {
  auto* block =
      static_cast<std::byte*>(std::malloc((size + cache_line - 1) / cache_line * cache_line + cache_line));
  if (block == nullptr) throw std::bad_alloc{};
  std::byte* lines = block + cache_line - reinterpret_cast<uintptr_t>(block) % cache_line;
  reinterpret_cast<void**>(lines)[-1] = block;
  return lines;
}

inline void free_lines(void* lines) noexcept {
  if (lines != nullptr) std::free(static_cast<void**>(lines)[-1]);
}

struct FreeLines {
  void operator()(void* memory) const noexcept { free_lines(memory); }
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
  static void operator delete(void* memory) noexcept { free_lines(memory); }
  static void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { free_lines(memory); }
};

}  // namespace dapple
