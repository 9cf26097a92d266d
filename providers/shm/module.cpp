#include "providers/shm/module.h"

#include "dapl/transport.h"

namespace dapple::shm {
namespace {

[[noreturn]] void refuse() {
  throw Failure{error(DAT_NOT_IMPLEMENTED), Step::device, "this build has no shared-memory transport"};
}

}  // namespace

const TransportModule transport_module{module_version,
                                       [](Host&, const AdapterSpec&) -> std::unique_ptr<Device> { refuse(); }};

void* allocate_mappable(size_t /*size*/) { refuse(); }
bool free_mappable(void* /*address*/) { return false; }

}  // namespace dapple::shm
