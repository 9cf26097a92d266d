// The entry point of the dapple-net plug-in.
#include "dapl/transport/module.h"

#include "base/export.h"
#include "providers/net/device.h"
#include "providers/net/interface.h"
#include "providers/net/stream.h"

namespace dapple::net {
namespace {

std::unique_ptr<Device> open(Host& host, const AdapterSpec& spec) {
  const InterfaceAddress interface = choose_interface(spec.instance_data);
  return make_device(host, interface, "TCP sockets", std::make_unique<Streams>());
}

}  // namespace
}  // namespace dapple::net

extern "C" DAPPLE_EXPORT const dapple::TransportModule dapple_transport_module{dapple::module_version,
                                                                               dapple::net::open};
