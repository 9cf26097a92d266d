// The core as the registry and the public libraries see it.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include "dapl/objects/handle.h"
#include "dapl/transport/module.h"

namespace dapple {

// Argument errors are returned, numbered as for dat_ia_open. The transport's Failure and std::bad_alloc
// pass through.
DAT_RETURN open_adapter(const TransportModule& transport, const AdapterSpec& spec, DAT_COUNT async_evd_length,
                        DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* handle);

}  // namespace dapple
