#include "dapl/objects/handle.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <boost/intrusive/list.hpp>
#include <memory>
#include <span>
#include <utility>

#include "base/failure.h"
#include "base/fork.h"
#include "base/memory.h"

namespace dapple {

constinit std::array<std::atomic<uintptr_t>, 2048> chunk_ends{};

namespace {

// How many cells are handed out between the release of one and its reuse.
constexpr uint64_t resting_time = uint64_t{1} << 17;
constexpr size_t most_cells = size_t{1} << 25;
constexpr size_t sites_in_row = 64;
constexpr size_t rows_in_chunk = chunk_size / sizeof(Site) / sites_in_row;
static_assert(most_cells * sizeof(Site) / chunk_size <= chunk_ends.size() / 2, "map_chunk needs a choice");

// Sites rest, and are reused, a row at a time. This is kept apart from them, so that their pages can go.
struct Row : boost::intrusive::list_base_hook<> {
  Site* sites = nullptr;
  uint64_t taken = 0;
  uint64_t last_release = 0;  // As a count of cells handed out.
  std::array<uint8_t, sites_in_row> uses{};
};

using Rows = boost::intrusive::list<Row>;

struct Chunk {
  std::array<Site, rows_in_chunk * sites_in_row> sites;
  std::array<Row, rows_in_chunk> rows;
};
static_assert(sizeof(Chunk::sites) == chunk_size);

Chunk& chunk_of(const void* inside) {
  return *reinterpret_cast<Chunk*>(address_of(inside) & ~(chunk_size - 1));
}

std::byte* map_zeroes(void* at, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  void* memory = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_NOHUGEPAGE);
  return static_cast<std::byte*>(memory);
}

// Maps more than is needed, and keeps an aligned part whose place in the table is free. Null on failure.
Chunk* map_chunk() {
  const auto page_size = static_cast<size_t>(getpagesize());
  const size_t size = (sizeof(Chunk) + page_size - 1) / page_size * page_size;
  for (size_t slack = chunk_size;; slack *= 2) {
    std::byte* const first = map_zeroes(nullptr, size + slack);
    if (first == nullptr) return nullptr;
    for (size_t skipped = -address_of(first) % chunk_size; skipped < slack; skipped += chunk_size) {
      if (chunk_end_for(address_of(first) + skipped) != 0) continue;
      if (skipped != 0) munmap(first, skipped);
      munmap(first + skipped + size, slack - skipped);
      return reinterpret_cast<Chunk*>(first + skipped);
    }
    munmap(first, size + slack);
  }
}

class Allocator {
 public:
  Cell& allocate() {
    if (offered_ == 0) {
      current_ = &next_row();
      offered_ = ~current_->taken;
    }
    const auto index = static_cast<size_t>(std::countr_zero(offered_));
    offered_ &= offered_ - 1;
    current_->taken |= uint64_t{1} << index;
    ++handed_out_;
    Site& site = current_->sites[index];
    const DAT_PROVIDER*& door = site.doors[current_->uses[index]++ % site.doors.size()];
    door = &provider_table;
    site.cell.handle.store(static_cast<void*>(&door), std::memory_order_relaxed);
    return site.cell;
  }

  void release(Cell& cell) noexcept {
    cell.handle.store(nullptr, std::memory_order_relaxed);
    const size_t index = address_of(&cell) % chunk_size / sizeof(Site);
    Row& row = chunk_of(&cell).rows[index / sites_in_row];
    row.taken &= ~(uint64_t{1} << index % sites_in_row);
    row.last_release = handed_out_;
    if (row.is_linked()) resting_.erase(resting_.iterator_to(row));
    resting_.push_back(row);
    if (row.taken == 0) give_back_pages(row);
  }

 private:
  // A row that is partly taken costs its memory anyway, so it goes before an empty one.
  Row& next_row() {
    while (!resting_.empty() && handed_out_ - resting_.front().last_release >= resting_time) {
      Row& rested = pop(resting_);
      if (rested.taken != 0) return rested;
      empty_.push_front(rested);
    }
    const int failure = empty_.empty() ? add_chunk() : 0;
    if (failure == 0) return pop(empty_);
    // Where memory has run out, a shorter rest is better than a refusal.
    if (resting_.empty()) throw_exhausted("making room for a handle", failure);
    return pop(resting_);
  }

  static Row& pop(Rows& rows) noexcept {
    Row& first = rows.front();
    rows.pop_front();
    return first;
  }

  // Returns an error number.
  int add_chunk() {
    if (cells_ == most_cells) return ENOSPC;
    Chunk* chunk = map_chunk();
    if (chunk == nullptr) return errno;
    Site* sites = chunk->sites.data();
    for (Row& row : *std::construct_at(&chunk->rows)) {
      row.sites = std::exchange(sites, sites + sites_in_row);
      empty_.push_back(row);
    }
    cells_ += chunk->sites.size();
    chunk_end_for(address_of(chunk)).store(address_of(chunk) + chunk_size - 1, std::memory_order_release);
    return 0;
  }

  // A page may hold several rows.
  void give_back_pages(const Row& emptied) const noexcept {
    constexpr size_t row_size = sites_in_row * sizeof(Site);
    const size_t count = std::max<size_t>(static_cast<size_t>(getpagesize()) / row_size, 1);
    const std::span<const Row> all = chunk_of(emptied.sites).rows;
    const auto rows = all.subspan(static_cast<size_t>(&emptied - all.data()) / count * count, count);
    const auto is_used = [&](const Row& row) {
      return row.taken != 0 || (&row == current_ && offered_ != 0);
    };
    if (std::ranges::none_of(rows, is_used)) madvise(rows.front().sites, count * row_size, MADV_DONTNEED);
  }

  Rows resting_;  // By last release. Each has a free site.
  Rows empty_;    // And rested.
  Row* current_ = nullptr;
  uint64_t offered_ = 0;  // The sites of the current row that have rested.
  uint64_t handed_out_ = 0;
  size_t cells_ = 0;
};

// Under allocator_mutex. Never destroyed: a client may exit with everything open.
Allocator& allocator() {
  alignas(Allocator) static constinit std::array<std::byte, sizeof(Allocator)> storage{};
  static constinit Allocator* made = nullptr;
  if (made == nullptr) made = new (storage.data()) Allocator;
  return *made;
}

// Every inherited handle dies. Its cell stays taken, so the child never hands that value out again.
void forget_cells_in_child() {
  for (const uintptr_t end : chunk_ends) {
    if (end != 0) map_zeroes(&chunk_of(at_address(end)), chunk_size);
  }
}

ForkSafeMutex allocator_mutex{forget_cells_in_child};

}  // namespace

Cell& allocate_cell() {
  const std::lock_guard lock{allocator_mutex};
  return allocator().allocate();
}

void release_cell(Cell& cell) noexcept {
  const std::lock_guard lock{allocator_mutex};
  allocator().release(cell);
}

bool is_own_handle(DAT_HANDLE handle) noexcept { return is_in_chunk(address_of(handle)); }

}  // namespace dapple
