#include "dapl/memory/rmr.h"

#include <algorithm>
#include <bit>

#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {

// A transport may be carrying out a bind for as long as it holds the queue's lock.
Rmr::~Rmr() {
  for (const std::shared_ptr<Binding>& binding : bindings_) {
    const std::lock_guard queue_guard{*binding->queue_lock};
    const KeyTable::Guard guard{ia().keys()};
    ia().keys().end_binding(*binding);
    binding->window = nullptr;
  }
}

void Rmr::prepare(const std::shared_ptr<Binding>& binding, uint32_t link) {
  binding->rmr = handle();
  binding->window = &window_;
  binding->zone = pz_->number();
  binding->only_link = scope_ == DAT_RMR_SCOPE_EP ? link : 0;
  bindings_.reserve(std::bit_ceil(bindings_.size() + 1));  // So that nothing fails after publishing.
  if (binding->region != nullptr) binding->publication = pz_->zone()->publish(*binding);

  const KeyTable::Guard guard{ia().keys()};
  if (binding->region != nullptr) ia().keys().add_binding(*binding);
  binding->while_queued = binding;
  std::erase_if(bindings_,
                [](const auto& old) { return old->state == Binding::State::ended && !old->while_queued; });
  bindings_.push_back(binding);
}

DAT_RMR_PARAM Rmr::describe() const noexcept {
  DAT_RMR_PARAM parameters{};
  parameters.ia_handle = ia().handle();
  parameters.pz_handle = pz_.handle();
  parameters.rmr_scope = scope_;
  // A bind's key may be handed out at once, so the latest one counts even before it completes.
  const KeyTable::Guard guard{ia().keys()};
  const auto latest = std::find_if(bindings_.rbegin(), bindings_.rend(), [](const auto& binding) {
    return binding->state != Binding::State::ended;
  });
  if (latest != bindings_.rend() && (*latest)->region != nullptr) {
    const Binding& binding = **latest;
    parameters.lmr_triplet = binding.given_segment;
    parameters.mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(binding.given_rights);
    parameters.rmr_context = binding.key;
    parameters.va_type = binding.extent.zero_based() ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
  }
  return parameters;
}

namespace {

DAT_RETURN create_rmr(DAT_PZ_HANDLE pz_handle, DAT_RMR_SCOPE scope, DAT_RMR_HANDLE* handle) {
  return control<Pz>(pz_handle, [&](Pz& pz) -> DAT_RETURN {
    if (handle == nullptr) return invalid_argument(2);
    const DeviceInfo& device = pz.ia().info();
    if (device.max_windows == 0 || (scope == DAT_RMR_SCOPE_EP && !device.one_link_windows)) {
      return error(DAT_MODEL_NOT_SUPPORTED);
    }
    if (pz.ia().count(Rmr::type) >= device.max_windows) return out_of(DAT_RESOURCE_MEMORY_REGION);
    *handle = pz.ia().create<Rmr>(pz, scope).handle();
    return DAT_SUCCESS;
  });
}

}  // namespace

DAT_RETURN api::rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* handle) {
  return create_rmr(pz, DAT_RMR_SCOPE_PZ, handle);
}

DAT_RETURN api::rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* handle) {
  return create_rmr(pz, DAT_RMR_SCOPE_EP, handle);
}

DAT_RETURN api::rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK /*mask*/, DAT_RMR_PARAM* parameters) {
  return query<Rmr>(handle, parameters);
}

DAT_RETURN api::rmr_free(DAT_RMR_HANDLE handle) { return free_unless_used<Rmr>(handle, DAT_NO_SUBTYPE); }

}  // namespace dapple
