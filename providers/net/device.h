// An adapter that speaks our protocol over some medium.
#pragma once

#include <memory>
#include <string>

#include "base/network.h"
#include "dapl/transport/transport.h"
#include "providers/net/carrier.h"

namespace dapple::net {

// It listens and calls on `interface`. Throws a Failure.
std::unique_ptr<Device> make_device(Host& host, const AdapterSpec& spec, const InterfaceAddress& interface,
                                    std::string vendor, std::unique_ptr<Medium> medium);

}  // namespace dapple::net
