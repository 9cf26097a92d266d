#pragma once

#include "dapl/transport/module.h"

namespace dapple::verbs {

extern const TransportModule transport_module;

}  // namespace dapple::verbs
