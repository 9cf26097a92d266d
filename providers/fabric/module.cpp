#include "providers/fabric/module.h"

#include "base/fork.h"
#include "providers/fabric/channels.h"
#include "providers/fabric/provider.h"
#include "providers/net/device.h"
#include "providers/net/interface.h"

namespace dapple::fabric {
namespace {

void take_libfabrics_locks() {
  fi_info* providers = nullptr;
  if (library().getinfo(library().version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
    library().freeinfo(providers);
}

std::unique_ptr<Device> open(Host& host, const AdapterSpec& spec) {
  require_usable_after_fork("libfabric", take_libfabrics_locks);
  const Parameters parameters = Parameters::parse(spec.instance_data);
  const InterfaceAddress interface = net::choose_interface(parameters.interface);
  Owned<fi_info> provider = choose_provider(parameters, interface.address);
  const std::string vendor = "libfabric " + version_text(library().version) + " " +
                             provider->fabric_attr->prov_name + " on " + provider->domain_attr->name;
  return net::make_device(host, spec, interface, vendor, std::make_unique<Channels>(std::move(provider)));
}

}  // namespace

const TransportModule transport_module{open};

}  // namespace dapple::fabric
