// A handle points just before its cell. Cells stay readable for ever, so any value can be checked, and the
// locks that they hold or name can be taken even while another thread frees the object.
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
  std::atomic<DAT_HANDLE> handle;  // Null once the cell has been released.
  std::atomic<Magic> magic;
  std::atomic<Object*> object;
  std::atomic<std::mutex*> adapter_mutex;
  std::array<std::atomic<Lock*>, 2> queue_lock;  // An endpoint's, by Side.
  Lock lock;                                     // An EVD's, CNO's or SRQ's.
};
static_assert(sizeof(Cell) == cache_line);

// DAT promises that a handle points at the address of the provider's table. A cell has eight words for that,
// and each object that gets the cell takes the next, so that a freed handle stays dead.
struct alignas(2 * cache_line) Site {
  std::array<const DAT_PROVIDER*, cache_line / sizeof(void*)> doors;
  Cell cell;
};

// Sites are mapped in aligned chunks, as they are needed. A chunk's address chooses its place in this table,
// which holds the address of its last byte.
inline constexpr uintptr_t chunk_size = uintptr_t{4} << 20;
extern std::array<std::atomic<uintptr_t>, 2048> chunk_ends;

inline std::atomic<uintptr_t>& chunk_end_for(uintptr_t address) noexcept {
  return chunk_ends[address / chunk_size % chunk_ends.size()];
}

inline bool is_in_chunk(uintptr_t address) noexcept {
  return chunk_end_for(address).load(std::memory_order_acquire) == (address | (chunk_size - 1));
}

inline Cell& cell_behind(DAT_HANDLE handle) noexcept {
  return reinterpret_cast<Site*>(reinterpret_cast<uintptr_t>(handle) & ~(sizeof(Site) - 1))->cell;
}

// Null unless the value is the handle of a cell. Its object may be dying, or not yet live.
inline Cell* cell_at(DAT_HANDLE handle) noexcept {
  if (!is_in_chunk(reinterpret_cast<uintptr_t>(handle))) return nullptr;
  Cell& cell = cell_behind(handle);
  return cell.handle.load(std::memory_order_relaxed) == handle ? &cell : nullptr;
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
extern const DAT_PROVIDER provider_table;

// Whether the value lies in the memory that our handles come from, live or not. Reads no memory through it.
bool is_own_handle(DAT_HANDLE handle) noexcept;

// A released cell rests for long enough that no call which raced with its free is still on its way to the
// lock. Throws a Failure.
Cell& allocate_cell();
// The cell must be dead, and its lock free.
void release_cell(Cell& cell) noexcept;

}  // namespace dapple
