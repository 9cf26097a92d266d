#pragma once

#include "dapl/transport/module.h"

namespace dapple::any {

// The adapter "dapple": shared memory for peers on this host, and one remote transport for the rest.
extern const TransportModule transport_module;

}  // namespace dapple::any
