// The blocks that dapple_mem_alloc has handed out. Each is a memory file that peers may ask for.
#pragma once

#include <cstdint>

#include "base/fd.h"

namespace dapple::shm {

struct Allocation {
  uint64_t id = 0;  // Never reused; zero for none.
  uint64_t start = 0;
};

// The block that holds the whole range, if one does.
Allocation find_allocation(uint64_t address, uint64_t length) noexcept;

struct AllocationFile {
  Fd file;
  uint64_t size = 0;
};

// Empty if the block has been freed.
AllocationFile share_allocation(Allocation allocation) noexcept;

}  // namespace dapple::shm
