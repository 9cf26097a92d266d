#include "providers/modules.h"

#include "base/failure.h"
#include "providers/any/module.h"
#include "providers/fabric/module.h"
#include "providers/net/module.h"
#include "providers/shm/module.h"
#include "providers/verbs/module.h"

namespace dapple {

const TransportModule& built_in_module(std::string_view name) {
  if (name == "dapple") return any::transport_module;
  if (name == "dapple-shm") return shm::transport_module;
  if (name == "dapple-net") return net::transport_module;
#ifdef DAPPLE_HAS_VERBS
  if (name == "dapple-verbs") return verbs::transport_module;
#endif
#ifdef DAPPLE_HAS_FABRIC
  if (name == "dapple-fabric") return fabric::transport_module;
#endif
  throw Failure{error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::library,
                "this build of Dapple left " + std::string{name} + " out", "install one that has it"};
}

}  // namespace dapple
