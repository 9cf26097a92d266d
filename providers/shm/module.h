#pragma once

#include <cstddef>

#include "dapl/transport/module.h"

namespace dapple::shm {

extern const TransportModule transport_module;

// Memory that peers can map: dapple_mem_alloc and dapple_mem_free. Allocation throws a Failure; freeing
// returns false for an address that allocation did not return.
void* allocate_mappable(size_t size);
bool free_mappable(void* address);

}  // namespace dapple::shm
