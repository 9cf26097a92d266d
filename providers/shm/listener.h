#pragma once

#include <memory>

#include "dapl/transport/transport.h"

namespace dapple::shm {

class Adapter;

// Null if the qualifier is in use.
std::unique_ptr<Listener> start_listener(Adapter& adapter, DAT_CONN_QUAL qualifier, ListenerOwner& owner);

}  // namespace dapple::shm
