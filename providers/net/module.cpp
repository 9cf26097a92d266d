#include "providers/net/module.h"

#include "providers/net/device.h"
#include "providers/net/interface.h"
#include "providers/net/stream.h"

namespace dapple::net {
namespace {

std::unique_ptr<Device> open(Host& host, const AdapterSpec& spec) {
  const InterfaceAddress interface = choose_interface(spec.instance_data);
  return make_device(host, spec, interface, "TCP sockets", std::make_unique<Streams>());
}

}  // namespace

const TransportModule transport_module{open};

}  // namespace dapple::net
