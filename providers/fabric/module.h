#pragma once

#include "dapl/transport/module.h"

namespace dapple::fabric {

extern const TransportModule transport_module;

}  // namespace dapple::fabric
