// The transports that are built into the libraries.
#pragma once

#include <string_view>

#include "dapl/transport/module.h"

namespace dapple {

// `name` is that of a built-in adapter, such as "dapple-net". Throws a Failure if this build has no such
// transport. Whatever libraries it needs are loaded when it opens.
const TransportModule& built_in_module(std::string_view name);

}  // namespace dapple
