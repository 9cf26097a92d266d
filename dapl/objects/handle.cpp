#include "dapl/objects/handle.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/failure.h"

namespace dapple {

CellRange cell_range;

namespace {

constexpr size_t largest_range = size_t{1} << 30;
constexpr size_t smallest_range = size_t{1} << 22;

// Never destroyed: a client may exit with everything open.
struct Allocator {
  std::mutex mutex;
  Cell* cells = nullptr;
  size_t page_size = 0;
  size_t page_count = 0;
  uint16_t* live_by_page = nullptr;
  size_t next = 0;

  [[nodiscard]] size_t cells_per_page() const { return page_size / sizeof(Cell); }
} allocator;

void* map_zeroes(void* at, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  void* memory = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

// Every inherited handle dies. The live counts stay, so the child never hands those values out again.
void forget_cells_in_child() {
  if (allocator.cells != nullptr) map_zeroes(allocator.cells, allocator.page_count * allocator.page_size);
  allocator.mutex.unlock();
}

[[maybe_unused]] const int registered =
    pthread_atfork([] { allocator.mutex.lock(); }, [] { allocator.mutex.unlock(); }, forget_cells_in_child);

void reserve_range() {
  allocator.page_size = static_cast<size_t>(getpagesize());
  for (size_t size = largest_range; size >= smallest_range; size /= 4) {
    const size_t pages = size / allocator.page_size;
    auto* memory = static_cast<std::byte*>(map_zeroes(nullptr, size + pages * sizeof(uint16_t)));
    if (memory == nullptr) continue;
    allocator.cells = reinterpret_cast<Cell*>(memory);
    allocator.live_by_page = reinterpret_cast<uint16_t*>(memory + size);
    allocator.page_count = pages;
    cell_range.start.store(reinterpret_cast<uintptr_t>(memory), std::memory_order_relaxed);
    cell_range.size.store(size, std::memory_order_release);
    return;
  }
  throw_exhausted("mmap of the handle range");
}

void move_to_empty_page() {
  size_t page = allocator.next / allocator.cells_per_page();
  for (size_t tried = 0; tried < allocator.page_count; ++tried, ++page) {
    page %= allocator.page_count;
    if (allocator.live_by_page[page] != 0) continue;
    allocator.next = page * allocator.cells_per_page();
    return;
  }
  throw_exhausted("the handle range", ENOSPC);
}

}  // namespace

Cell& allocate_cell() {
  const std::lock_guard lock{allocator.mutex};
  if (allocator.cells == nullptr) reserve_range();
  if (allocator.next % allocator.cells_per_page() == 0) move_to_empty_page();
  ++allocator.live_by_page[allocator.next / allocator.cells_per_page()];
  Cell& cell = allocator.cells[allocator.next++];
  cell.provider = &provider_table;
  return cell;
}

void release_cell(Cell& cell) noexcept {
  const std::lock_guard lock{allocator.mutex};
  const size_t per_page = allocator.cells_per_page();
  const size_t page = static_cast<size_t>(&cell - allocator.cells) / per_page;
  const bool still_filling = allocator.next / per_page == page && allocator.next % per_page != 0;
  if (--allocator.live_by_page[page] == 0 && !still_filling) {
    madvise(&allocator.cells[page * per_page], allocator.page_size, MADV_DONTNEED);
  }
}

bool is_own_handle(DAT_HANDLE handle) noexcept {
  const uintptr_t size = cell_range.size.load(std::memory_order_acquire);
  return reinterpret_cast<uintptr_t>(handle) - cell_range.start.load(std::memory_order_relaxed) < size;
}

}  // namespace dapple
