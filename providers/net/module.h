#pragma once

#include "dapl/transport/module.h"

namespace dapple::net {

extern const TransportModule transport_module;

}  // namespace dapple::net
