// dat_rmr_bind, which is a request of the endpoint that it names.
#include "dapl/connections/ep.h"
#include "dapl/memory/lmr.h"
#include "dapl/memory/rmr.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

// DAT 1.2 names the LMR by the triplet's context alone, so its handle may be null.
Grant* region_for(Ia& ia, Lmr* lmr, const Segment& segment) {
  if (lmr != nullptr) return &lmr->grant();
  const KeyTable::Guard guard{ia.keys()};
  return ia.spec().api_major == 1 ? ia.keys().region(segment.lmr_context) : nullptr;
}

// Checks that the region can back what the client asked for, and fills in where the binding lies.
DAT_RETURN place_binding(Binding& binding, Grant& region, const Pz& pz, bool zero_based) {
  const Segment& segment = binding.given_segment;
  if (segment.lmr_context != region.key ||
      !region.extent.holds(segment.virtual_address, segment.segment_length)) {
    return invalid_argument(3);
  }
  if (region.zone != pz.number()) return error(DAT_PROTECTION_VIOLATION);
  const uint32_t rights = binding.given_rights & (remote_read | remote_write | remote_atomic);
  if ((rights & ~uint32_t{remote_read}) != 0 && (region.extent.rights & local_write) == 0) {
    return error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE);
  }
  if (zero_based && !pz.ia().info().zero_based) return error(DAT_MODEL_NOT_SUPPORTED);
  const uint64_t address = region.extent.real(segment.virtual_address);
  binding.extent = {address, segment.segment_length, rights, zero_based ? address : 0};
  binding.region = &region;
  return DAT_SUCCESS;
}

}  // namespace

DAT_RETURN api::rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET* segment,
                         DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
                         DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key) {
  return control<Rmr>(handle, [&](Rmr& rmr) -> DAT_RETURN {
    Ia& ia = rmr.ia();
    Lmr* lmr = ia.find<Lmr>(lmr_handle);
    Ep* ep = ia.find<Ep>(ep_handle);
    if (lmr == nullptr && lmr_handle != DAT_HANDLE_NULL) return invalid_handle(Lmr::role);
    if (ep == nullptr) return invalid_handle(Ep::role);
    if (segment == nullptr) return invalid_argument(3);
    if ((rights & ~known_rights) != 0) return invalid_argument(4);
    if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB) return invalid_argument(5);
    if ((flags & ~known_completion_flags) != 0) return invalid_argument(8);
    if (key == nullptr) return invalid_argument(9);

    const auto binding = std::make_shared<Binding>();
    binding->given_segment = *segment;
    binding->given_rights = rights;
    if (segment->segment_length != 0) {
      Grant* region = region_for(ia, lmr, *segment);
      if (region == nullptr)
        return ia.spec().api_major == 1 ? invalid_argument(3) : invalid_handle(Lmr::role);
      if (const DAT_RETURN refusal = place_binding(*binding, *region, rmr.pz(), va_type == DAT_VA_TYPE_ZB))
        return refusal;
    }
    if (ep->pz() != &rmr.pz()) return error(DAT_PROTECTION_VIOLATION);

    Queue& queue = ep->queue(request_side);
    binding->queue_lock = &queue.evd().lock();
    const std::lock_guard guard{*binding->queue_lock};
    if (const DAT_RETURN refusal = queue.admit()) return refusal;
    rmr.prepare(binding, ep->link_number());
    *key = binding->key;
    Work& work = queue.prepare(Op::bind, cookie, flags);
    work.length = 0;
    work.segment_count = 0;
    work.binding = binding.get();
    queue.start(Op::bind, work);
    return DAT_SUCCESS;
  });
}

}  // namespace dapple
