// The core as the registry and the public libraries see it.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include "base/export.h"
#include "dapl/module.h"

namespace dapple {

// Every slot but ia_open_func, which `open_adapter` replaces. Each one checks its own handles, so it is
// safe to pass any value. The extension slot serves the operations that take a handle.
DAPPLE_EXPORT extern const DAT_PROVIDER provider_table;

// Whether the value lies in the range that our handles come from, live or not. Reads no memory through it.
DAPPLE_EXPORT bool is_own_handle(DAT_HANDLE handle) noexcept;

// Argument errors are returned, numbered as for dat_ia_open. The transport's Failure and std::bad_alloc
// pass through.
DAPPLE_EXPORT DAT_RETURN open_adapter(const TransportModule& transport, const AdapterSpec& spec,
                                      DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                                      DAT_IA_HANDLE* ia);

}  // namespace dapple
