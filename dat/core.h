// The way from the exported calls to the core and the registry.
//
// Each public library holds the whole of Dapple. If a process loads both, the second uses the first's copy,
// so that either accepts the other's handles and what belongs to the process exists once.
#pragma once

#include "registry/foreign.h"
#include "registry/registry.h"

namespace dapple {

// No exception leaves these functions, since each library has its own C++ run time.
struct Core {
  uint32_t release;  // Stays first. Libraries of different releases keep to their own copies.
  const DAT_PROVIDER* table;
  const std::atomic<int>* foreign_adapters;
  decltype(&registry::foreign_table_of) foreign_table_of;
  decltype(&registry::open) open;
  decltype(&registry::close) close;
  decltype(&registry::list) list;
  decltype(&registry::add_provider) add_provider;
  decltype(&registry::remove_provider) remove_provider;
  decltype(&registry::providers_related) providers_related;
  decltype(&registry::extension) extension;
};

// Changes only while the library is being loaded.
[[gnu::visibility("hidden")]] extern Core core;

}  // namespace dapple
