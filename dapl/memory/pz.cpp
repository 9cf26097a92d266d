#include "dapl/memory/pz.h"

#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {

Pz::Pz(Ia& ia) : Object{ia, type}, zone_{ia.device().create_zone()}, number_{ia.number_zone()} {}

DAT_PZ_PARAM Pz::describe() const noexcept { return {ia().handle()}; }

DAT_RETURN api::pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    if (handle == nullptr) return invalid_argument(2);
    if (ia.count(Pz::type) >= ia.info().max_zones) return out_of(DAT_RESOURCE_PROTECTION_DOMAIN);
    *handle = ia.create<Pz>().handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK /*mask*/, DAT_PZ_PARAM* parameters) {
  return query<Pz>(handle, parameters);
}

DAT_RETURN api::pz_free(DAT_PZ_HANDLE handle) {
  return free_unless_used<Pz>(handle, DAT_INVALID_STATE_PZ_IN_USE);
}

}  // namespace dapple
