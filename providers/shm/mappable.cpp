#include "providers/shm/mappable.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/cancellation.h"
#include "base/fork.h"
#include "base/memory.h"
#include "providers/shm/mapping.h"
#include "providers/shm/module.h"

namespace dapple::shm {
namespace {

struct Block {
  uint64_t id;
  Fd file;
  Mapping mapping;
};

uint64_t last_id = 0;
// By start. Never destroyed: a client may exit while peers still use its blocks.
std::map<uint64_t, Block>* blocks = nullptr;

// A child shares the blocks with its parent, like any shared mapping, but its files have been closed.
void disown_files_in_child() {
  if (blocks == nullptr) return;
  for (auto& [start, block] : *blocks) block.file.release();
}

ForkSafeMutex mutex{disown_files_in_child};

}  // namespace

void* allocate_mappable(size_t size) {
  const NoCancellation no_cancellation;
  const auto page_size = static_cast<size_t>(getpagesize());
  if (size > PTRDIFF_MAX - page_size) throw_exhausted("dapple_mem_alloc", ENOMEM);
  const size_t whole_pages = (size + page_size - 1) / page_size * page_size;
  Fd file = create_memory_file("dapple-memory", whole_pages);
  Mapping mapping{file, whole_pages, true};
  void* start = mapping.start();

  const std::lock_guard lock{mutex};
  if (blocks == nullptr) blocks = new std::map<uint64_t, Block>;
  blocks->emplace(address_of(start), Block{++last_id, std::move(file), std::move(mapping)});
  return start;
}

bool free_mappable(void* address) {
  const NoCancellation no_cancellation;
  const std::lock_guard lock{mutex};
  if (blocks == nullptr) return false;
  const auto found = blocks->find(address_of(address));
  if (found == blocks->end()) return false;
  // Peers keep their mappings, so the pages are released explicitly. MADV_REMOVE would refuse locked ones.
  if (const Block& block = found->second; block.file) {
    fallocate(block.file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(block.mapping.size()));
  }
  blocks->erase(found);
  return true;
}

Allocation find_allocation(uint64_t address, uint64_t length) noexcept {
  const std::lock_guard lock{mutex};
  if (blocks == nullptr) return {};
  auto found = blocks->upper_bound(address);
  if (found == blocks->begin()) return {};
  const auto& [start, block] = *--found;
  return block.file && address + length <= start + block.mapping.size() ? Allocation{block.id, start}
                                                                        : Allocation{};
}

AllocationFile share_allocation(Allocation allocation) noexcept {
  const std::lock_guard lock{mutex};
  if (blocks == nullptr) return {};
  const auto found = blocks->find(allocation.start);
  if (found == blocks->end() || found->second.id != allocation.id) return {};
  return {Fd{fcntl(found->second.file.get(), F_DUPFD_CLOEXEC, 0)}, found->second.mapping.size()};
}

}  // namespace dapple::shm
