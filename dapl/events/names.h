// The names of events and statuses, for the log.
#pragma once

#include <dat2/udat.h>

namespace dapple {

// Knows the events of connections and the asynchronous ones.
const char* name_of(DAT_EVENT_NUMBER event) noexcept;
const char* name_of(DAT_DTO_COMPLETION_STATUS status) noexcept;

}  // namespace dapple
