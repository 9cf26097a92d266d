#include "dapl/rmr.h"

#include <algorithm>

#include "dapl/api.h"
#include "dapl/ep.h"
#include "dapl/grant.h"
#include "dapl/ia.h"

namespace dapple {

Rmr::Rmr(Ia& ia, Pz& pz, DAT_RMR_SCOPE scope)
    : Object{ia, type},
      pz_{&pz},
      scope_{scope},
      window_{pz.zone()->create_window(scope == DAT_RMR_SCOPE_EP)} {}

Rmr::~Rmr() {
  for (const Attempt& attempt : attempts_) {
    Bind& bind = *attempt.bind;
    ia().binds().remove(bind);
    const std::lock_guard guard{*bind.queue_lock};
    bind.window = nullptr;
    bind.region = nullptr;
  }
  window_.reset();
  ia().quiesce();
}

void Rmr::settle() noexcept {
  uint64_t newest_done = 0;
  for (auto attempt = attempts_.end(); attempt != attempts_.begin();) {
    --attempt;
    const Bind& bind = *attempt->bind;
    const Bind::State state = bind.state.load();
    const bool superseded = newest_done > attempt->last_rival;
    const bool in_force = state == Bind::State::bound && !superseded && bind.extent.length != 0;
    if (state == Bind::State::bound || state == Bind::State::invalidated) {
      newest_done = std::max(newest_done, attempt->number);
    }
    if (in_force || state == Bind::State::posted) continue;
    ia().binds().remove(bind);
    attempt = attempts_.erase(attempt);
  }
}

DAT_RETURN Rmr::bind(Ep& ep, Lmr* lmr, const Segment& segment, const Extent& extent, DAT_RMR_COOKIE cookie,
                     uint32_t flags, DAT_RMR_CONTEXT& key) {
  settle();
  Queue& queue = ep.queue(request_side);
  const auto bind = std::make_shared<Bind>();
  bind->window = window_.get();
  bind->region = lmr != nullptr ? &lmr->region() : nullptr;
  bind->extent = extent;
  bind->rmr = handle();
  bind->pz = pz_.handle();
  bind->segment = segment;
  bind->queue_lock = &queue.evd().lock();
  std::list<Attempt> attempt;
  const uint64_t number = ++binds_posted_;
  attempt.push_back({bind, Use{lmr}, ep.handle(), number, number});

  const std::lock_guard guard{*bind->queue_lock};
  if (const DAT_RETURN refusal = queue.admit()) return refusal;
  window_->prepare(*bind);
  bind->key = window_->next_key();
  try {
    ia().binds().add(bind);
  } catch (const std::bad_alloc&) {
    bind->finish(false);
    throw;
  }
  for (Attempt& earlier : attempts_) {
    if (earlier.ep != ep.handle() && earlier.bind->state == Bind::State::posted) earlier.last_rival = number;
  }
  attempts_.splice(attempts_.end(), attempt);
  bind->while_queued = bind;
  key = bind->key;

  Work& work = queue.prepare(Op::bind, cookie, flags);
  work.length = 0;
  work.segment_count = 0;
  work.binding = bind.get();
  queue.start(Op::bind, work);
  return DAT_SUCCESS;
}

DAT_RMR_PARAM Rmr::describe() noexcept {
  settle();
  DAT_RMR_PARAM parameters{};
  parameters.ia_handle = ia().handle();
  parameters.pz_handle = pz_.handle();
  parameters.rmr_scope = scope_;
  // A bind's key may be handed out at once, so the latest one counts even before it completes.
  if (!attempts_.empty() && attempts_.back().lmr) {
    const Bind& bind = *attempts_.back().bind;
    parameters.lmr_triplet = bind.segment;
    parameters.mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(bind.extent.rights);
    parameters.rmr_context = bind.key;
    parameters.va_type = bind.extent.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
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
    *handle = pz.ia().create<Rmr>(pz, scope).handle();
    return DAT_SUCCESS;
  });
}

// Checks that the LMR can back a window with the extent's rights, and fills in where the window lies.
DAT_RETURN place_window(const Lmr& lmr, const Pz& pz, const Segment& segment, Extent& window) {
  const auto address = locate(lmr.extent(), segment.virtual_address, segment.segment_length, 0);
  if (!address || segment.lmr_context != lmr.region().local_key()) return invalid_argument(3);
  if (&lmr.pz() != &pz) return error(DAT_PROTECTION_VIOLATION);
  const bool writes = (window.rights & (remote_write | remote_atomic)) != 0;
  if (writes && (lmr.extent().rights & local_write) == 0) {
    return error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE);
  }
  window.address = *address;
  window.length = segment.segment_length;
  return DAT_SUCCESS;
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

// DAT 1.2 names the LMR by the triplet's context alone, so its handle may be null.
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

    Extent window{.address = 0, .length = 0, .rights = rights, .zero_based = va_type == DAT_VA_TYPE_ZB};
    if (segment->segment_length == 0) {
      lmr = nullptr;
    } else {
      if (lmr == nullptr && ia.spec().api_major == 1 && ia.regions.contains(segment->lmr_context)) {
        lmr = ia.regions.at(segment->lmr_context);
      }
      if (lmr == nullptr) return ia.spec().api_major == 1 ? invalid_argument(3) : invalid_handle(Lmr::role);
      if (const DAT_RETURN refusal = place_window(*lmr, rmr.pz(), *segment, window)) return refusal;
      if (window.zero_based && !ia.info().zero_based) return error(DAT_MODEL_NOT_SUPPORTED);
    }
    if (ep->pz() != &rmr.pz()) return error(DAT_PROTECTION_VIOLATION);
    return rmr.bind(*ep, lmr, *segment, window, cookie, flags, *key);
  });
}

}  // namespace dapple
