// From the library field of a dat.conf line to the code that serves it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "dapl/transport/module.h"

namespace dapple::registry {

// One of Dapple's own transports.
struct Transport {
  const char* module;  // Null for the one library of stock's that has no counterpart.
  const char* variant;
};

// Empty for a foreign library.
std::optional<Transport> transport_for_library(std::string_view library);
inline bool is_foreign(std::string_view library) { return !transport_for_library(library); }

std::optional<Transport> transport_for_built_in(std::string_view adapter);

// These throw a Failure. A library stays loaded for good: it may have left a thread running.
const TransportModule& load_transport(const Transport& transport);
void* load_library(const std::string& path, const char* remedy);

}  // namespace dapple::registry
