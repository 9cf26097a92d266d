// The registry as the two public libraries see it.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdarg>
#include <cstdint>

#include "registry/foreign.h"

namespace dapple::registry {

DAT_RETURN open(const char* name, uint32_t major, uint32_t minor, bool thread_safe,
                const OpenArguments& arguments);
DAT_RETURN close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags);

// `api_major` is that of the calling library.
DAT_RETURN list(uint32_t api_major, DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO** providers);

DAT_RETURN providers_related(const char* first, const char* second, DAT_HA_RELATIONSHIP* relationship);

// The operations of dat_extension_op that are numbered from DAT_OPEN_EXTENSION_BASE up. Empty for one that
// is not the registry's, which then has taken no argument.
std::optional<DAT_RETURN> extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);

}  // namespace dapple::registry
