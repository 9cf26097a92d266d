// Which network interface an adapter uses.
#pragma once

#include <string>

#include "base/network.h"

namespace dapple::net {

// The first word of `instance_data`, or else DAPPLE_NETDEV, is an interface's name or IPv4 address. Without
// either: that of the default route, then the first one that is up, then loopback. Throws a Failure.
InterfaceAddress choose_interface(const std::string& instance_data);

}  // namespace dapple::net
