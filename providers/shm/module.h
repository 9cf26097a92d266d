#pragma once

#include <cstddef>

#include "base/export.h"
#include "dapl/transport/module.h"

namespace dapple::shm {

// Part of libdapple, so that the default adapter needs no plug-in.
extern const TransportModule transport_module;

// Memory that peers can map: dapple_mem_alloc and dapple_mem_free. Allocation throws a Failure; freeing
// returns false for an address that allocation did not return.
DAPPLE_EXPORT void* allocate_mappable(size_t size);
DAPPLE_EXPORT bool free_mappable(void* address);

}  // namespace dapple::shm
