// Reading and running the extension's counters.
#pragma once

#include <dat2/udat.h>

#include <cstdint>

namespace dapple {

// Each `id` may be the one for all counters.
DAT_RETURN query_counters(DAT_HANDLE handle, int id, uint64_t* values, bool reset);
DAT_RETURN print_counters(DAT_HANDLE handle, int id, bool reset);
DAT_RETURN run_counters(DAT_IA_HANDLE handle, int group, bool running);

}  // namespace dapple
