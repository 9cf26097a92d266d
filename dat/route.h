// Passing a call on to the provider of its first handle. Both public libraries are compiled against the
// DAT 2.0 types; DAPPLE_API_MAJOR says which library this is.
#pragma once

#include <dat2/dat_registry.h>

#include "base/status.h"
#include "dat/core.h"
#include "dat/v1_codes.h"

namespace dapple {

// A code of the core's or the registry's, as this library's clients know it.
inline DAT_RETURN for_client(DAT_RETURN code) { return DAPPLE_API_MAJOR == 1 ? v1::to_v1(code) : code; }

template <auto slot, class... Arguments>
DAT_RETURN call_core(DAT_HANDLE handle, Arguments... arguments) {
  return (core.table->*slot)(handle, arguments...);
}

// A foreign provider speaks its client's version, so it gets the arguments as they came. A DAT 1.2 table
// has the same slots in the same order as far as it goes, but some take other types.
template <auto slot, auto own, class... Arguments>
[[gnu::noinline]] DAT_RETURN route_among_providers(DAT_HANDLE handle, Arguments... arguments) {
  const DAT_PROVIDER* foreign = core.foreign_table_of(handle);
  if (foreign == nullptr) return for_client(own(handle, arguments...));
  const auto function = reinterpret_cast<void (*)()>(foreign->*slot);
  if (function == nullptr) return for_client(error(DAT_NOT_IMPLEMENTED));
  return reinterpret_cast<DAT_RETURN (*)(DAT_HANDLE, Arguments...)>(function)(handle, arguments...);
}

// `own` serves Dapple's handles, and bad ones. Not noexcept: thread cancellation unwinds through here.
template <auto slot, auto own, class... Arguments>
DAT_RETURN route_through(DAT_HANDLE handle, Arguments... arguments) {
  if (core.foreign_adapters->load(std::memory_order_relaxed) != 0) [[unlikely]] {
    return route_among_providers<slot, own>(handle, arguments...);
  }
  return for_client(own(handle, arguments...));
}

template <auto slot, class... Arguments>
DAT_RETURN route(DAT_HANDLE handle, Arguments... arguments) {
  return route_through<slot, call_core<slot, Arguments...>>(handle, arguments...);
}

}  // namespace dapple
