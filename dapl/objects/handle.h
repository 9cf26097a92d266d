// Handles point at cells in one reserved range. Cells stay readable for ever, so any value can be checked,
// and the locks that they hold or name can be taken even while another thread frees the object.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/cpu.h"
#include "base/lock.h"

namespace dapple {

class Object;

enum class Magic : uint32_t { dead = 0 };
constexpr Magic magic_of(DAT_HANDLE_TYPE type) { return Magic{0xDA991E00U | type}; }

enum Side : uint8_t { request_side, receive_side };

struct alignas(cache_line) Cell {
  const DAT_PROVIDER* provider;  // First, as stock's dispatch expects.
  std::atomic<Magic> magic;
  std::atomic<Object*> object;
  std::atomic<std::mutex*> adapter_mutex;
  std::array<std::atomic<Lock*>, 2> queue_lock;  // An endpoint's, by Side.
  Lock lock;                                     // An EVD's, CNO's or SRQ's.
};
static_assert(sizeof(Cell) == cache_line);

struct CellRange {
  std::atomic<uintptr_t> start{0};
  std::atomic<uintptr_t> size{0};
};
extern CellRange cell_range;

// Null unless the value points at a cell, live or not.
inline Cell* cell_at(DAT_HANDLE handle) noexcept {
  const auto address = reinterpret_cast<uintptr_t>(handle);
  const uintptr_t size = cell_range.size.load(std::memory_order_acquire);
  const bool inside = address - cell_range.start.load(std::memory_order_relaxed) < size;
  if (!inside || address % sizeof(Cell) != 0) return nullptr;
  if (handle == nullptr) __builtin_unreachable();  // The range does not start at zero.
  return static_cast<Cell*>(handle);
}

inline bool holds(const Cell& cell, DAT_HANDLE_TYPE type) noexcept {
  return cell.magic.load(std::memory_order_acquire) == magic_of(type);
}

inline Cell* find_cell(DAT_HANDLE handle, DAT_HANDLE_TYPE type) noexcept {
  Cell* cell = cell_at(handle);
  return cell != nullptr && holds(*cell, type) ? cell : nullptr;
}

// Every slot but ia_open_func, which `open_adapter` replaces. Each one checks its own handles, so it is
// safe to pass any value. The extension slot serves the operations that take a handle.
DAPPLE_EXPORT extern const DAT_PROVIDER provider_table;

// Whether the value lies in the range that our handles come from, live or not. Reads no memory through it.
DAPPLE_EXPORT bool is_own_handle(DAT_HANDLE handle) noexcept;

// Cells are handed out in order, and not reused until the range wraps. Throws a Failure.
Cell& allocate_cell();
// The cell must be dead, and its lock free.
void release_cell(Cell& cell) noexcept;

}  // namespace dapple
