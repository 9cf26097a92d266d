// The calls of libdat.so.1 whose arguments need translating. Nothing here allocates.
//
// What cannot be translated reaches the core as a null pointer. The core then refuses it as it would any
// bad argument: after the handles, and by position.
#include <algorithm>
#include <array>

#include "dat/code_names.h"
#include "dat/route.h"
#include "dat/v1_layouts.h"

namespace dapple::v1 {
namespace {

// No adapter takes more segments in one operation.
constexpr DAT_COUNT max_segments = 32;

// Uninitialised, as it is on the stack of every post.
template <class Segment, DAT_COUNT capacity>
class Segments {  // NOLINT(cppcoreguidelines-pro-type-member-init)
 public:
  Segment* from(const Triplet* triplets, DAT_COUNT count) {
    if (triplets == nullptr || count > capacity) return nullptr;
    for (DAT_COUNT i = 0; i < count; ++i) {
      const Triplet& triplet = triplets[i];
      if (!fits(triplet.length)) return nullptr;
      segments_[static_cast<size_t>(i)] = {triplet.address, static_cast<DAT_SEG_LENGTH>(triplet.length),
                                           triplet.context};
    }
    return segments_.data();
  }

 private:
  std::array<Segment, capacity> segments_;
};

using LocalSegments = Segments<DAT_LMR_TRIPLET, max_segments>;

// Renumbers a refused argument for a call to which 2.0 added one at `added`.
DAT_RETURN without_argument(DAT_RETURN code, int added) {
  const DAT_RETURN subtype = DAT_GET_SUBTYPE(code);
  const bool later =
      subtype >= static_cast<DAT_RETURN>(DAT_INVALID_ARG1 + added) && subtype <= DAT_INVALID_ARG10;
  return later ? code - 1 : code;
}

// A query may fill more than its mask asks for, so it asks for everything.
template <auto slot, auto all, class Newer, class Older>
DAT_RETURN query(DAT_HANDLE handle, decltype(all) /*mask*/, Older* param) {
  Newer newer{};
  const DAT_RETURN code = (core.table->*slot)(handle, all, param != nullptr ? &newer : nullptr);
  if (code == DAT_SUCCESS && param != nullptr) *param = to_v1(newer);
  return code;
}

DAT_RETURN ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, uint64_t ia_mask, IaAttr* ia_attr,
                    uint64_t provider_mask, ProviderAttr* provider_attr) {
  DAT_IA_ATTR adapter{};
  DAT_PROVIDER_ATTR provider{};
  // Like stock, fills any structure that it is given, and refuses unknown bits in the adapter's mask alone.
  const DAT_IA_ATTR_MASK wanted = ia_attr != nullptr || ia_mask != 0 ? DAT_IA_FIELD_ALL : 0;
  const DAT_RETURN code =
      core.table->ia_query_func(ia, async_evd, (ia_mask & ~ia_fields) != 0 ? UINT64_MAX : wanted,
                                ia_attr != nullptr ? &adapter : nullptr,
                                provider_attr != nullptr || provider_mask != 0 ? DAT_PROVIDER_FIELD_ALL : 0,
                                provider_attr != nullptr ? &provider : nullptr);
  if (code != DAT_SUCCESS) return code;
  if (ia_attr != nullptr) *ia_attr = to_v1(adapter);
  if (provider_attr != nullptr) *provider_attr = to_v1(provider);
  return code;
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  DAT_HANDLE_TYPE newer{};
  const DAT_RETURN code = core.table->get_handle_type_func(handle, type != nullptr ? &newer : nullptr);
  if (code != DAT_SUCCESS || type == nullptr) return code;
  if (newer > DAT_HANDLE_TYPE_SRQ) return invalid_handle(DAT_NO_SUBTYPE);
  *type = newer;
  return code;
}

DAT_RETURN lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                      DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr,
                      DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_size,
                      DAT_VADDR* registered_address) {
  const DAT_RETURN code = without_argument(
      core.table->lmr_create_func(ia, mem_type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr,
                                  lmr_context, rmr_context, registered_size, registered_address),
      7);
  // compat-dapl's dapltest expects this of an empty region, whatever its address.
  const bool is_empty = mem_type != DAT_MEM_TYPE_LMR && length == 0;
  return is_empty && (code == invalid_argument(3) || code == invalid_argument(4)) ? error(DAT_LENGTH_ERROR)
                                                                                  : code;
}

// The list may be of any length, so it goes in pieces.
template <auto slot>
DAT_RETURN lmr_sync(DAT_IA_HANDLE ia, const Triplet* triplets, DAT_VLEN count) {
  LocalSegments segments;
  // The core refuses such a count without reading the list.
  if (triplets == nullptr || count > INT32_MAX)
    return (core.table->*slot)(ia, segments.from(triplets, 0), count);
  while (true) {
    const DAT_VLEN piece = std::min<DAT_VLEN>(count, max_segments);
    const DAT_RETURN code =
        (core.table->*slot)(ia, segments.from(triplets, static_cast<DAT_COUNT>(piece)), piece);
    if (code != DAT_SUCCESS || piece == count) return code;
    triplets += piece;
    count -= piece;
  }
}

// With no region handle, the core finds the region by the segment's key.
DAT_RETURN rmr_bind(DAT_RMR_HANDLE rmr, const Triplet* triplet, DAT_MEM_PRIV_FLAGS privileges,
                    DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                    DAT_RMR_CONTEXT* rmr_context) {
  Segments<DAT_LMR_TRIPLET, 1> segment;
  const DAT_RETURN code =
      core.table->rmr_bind_func(rmr, DAT_HANDLE_NULL, segment.from(triplet, 1), privileges, DAT_VA_TYPE_VA,
                                ep, cookie, flags, rmr_context);
  return without_argument(without_argument(code, 5), 2);
}

DAT_RETURN ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
                     DAT_EVD_HANDLE connect_evd, const EpAttr* attr, DAT_EP_HANDLE* ep) {
  const auto newer = attr != nullptr ? from_v1(*attr) : std::nullopt;
  if (attr != nullptr && !newer) return invalid_argument(6);  // Null would mean the defaults.
  return core.table->ep_create_func(ia, pz, recv_evd, request_evd, connect_evd, newer ? &*newer : nullptr,
                                    ep);
}

DAT_RETURN ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                              DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                              const EpAttr* attr, DAT_EP_HANDLE* ep) {
  const auto newer = attr != nullptr ? from_v1(*attr) : std::nullopt;
  if (attr != nullptr && !newer) return invalid_argument(7);
  return core.table->ep_create_with_srq_func(ia, pz, recv_evd, request_evd, connect_evd, srq,
                                             newer ? &*newer : nullptr, ep);
}

DAT_RETURN ep_modify(DAT_EP_HANDLE ep, uint64_t mask, const EpParam* param) {
  const DAT_EP_PARAM_MASK newer_mask = ep_mask_from_v1(mask);
  const auto newer = param != nullptr ? from_v1(*param, newer_mask) : std::nullopt;
  return core.table->ep_modify_func(ep, newer_mask, newer ? &*newer : nullptr);
}

DAT_RETURN ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                         DAT_BOOLEAN* request_idle) {
  const DAT_RETURN code = core.table->ep_get_status_func(ep, state, recv_idle, request_idle);
  if (code == DAT_SUCCESS && state != nullptr) *state = to_v1(*state);
  return code;
}

template <auto slot, class... Rest>
DAT_RETURN post(DAT_HANDLE queue, DAT_COUNT count, const Triplet* triplets, Rest... rest) {
  if (count == 1) [[likely]] {
    Segments<DAT_LMR_TRIPLET, 1> only;
    return (core.table->*slot)(queue, 1, only.from(triplets, 1), rest...);
  }
  LocalSegments segments;
  return (core.table->*slot)(queue, count, segments.from(triplets, count), rest...);
}

template <auto slot>
DAT_RETURN post_rdma(DAT_EP_HANDLE ep, DAT_COUNT count, const Triplet* triplets, DAT_DTO_COOKIE cookie,
                     const Triplet* remote, DAT_COMPLETION_FLAGS flags) {
  Segments<DAT_RMR_TRIPLET, 1> target;
  return post<slot>(ep, count, triplets, cookie, target.from(remote, 1), flags);
}

DAT_RETURN cr_reject(DAT_CR_HANDLE cr) { return core.table->cr_reject_func(cr, 0, nullptr); }

DAT_RETURN evd_dequeue(DAT_EVD_HANDLE evd, Event* event) {
  if (event == nullptr) return core.table->evd_dequeue_func(evd, nullptr);
  DAT_EVENT newer;
  const DAT_RETURN code = core.table->evd_dequeue_func(evd, &newer);
  if (code == DAT_SUCCESS) to_v1(newer, *event);
  return code;
}

DAT_RETURN evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, Event* event,
                    DAT_COUNT* remaining) {
  if (event == nullptr) return core.table->evd_wait_func(evd, timeout, threshold, nullptr, remaining);
  DAT_EVENT newer;
  const DAT_RETURN code = core.table->evd_wait_func(evd, timeout, threshold, &newer, remaining);
  if (code == DAT_SUCCESS) to_v1(newer, *event);
  return code;
}

DAT_RETURN evd_post_se(DAT_EVD_HANDLE evd, const Event* event) {
  if (event == nullptr) return core.table->evd_post_se_func(evd, nullptr);
  DAT_EVENT newer{};
  newer.event_number = event->event_number;
  newer.event_data.software_event_data = event->data.software;
  return core.table->evd_post_se_func(evd, &newer);
}

}  // namespace

// Defines the exported dat_NAME. The 2.0 header has declared that name with other types, so the function
// gets it through an assembler label.
#define DAT_V1(name, own, parameters, ...)                              \
  DAT_RETURN exported_##name parameters __asm__("dat_" #name);          \
  [[gnu::flatten]] DAT_RETURN exported_##name parameters {              \
    return route_through<&DAT_PROVIDER::name##_func, own>(__VA_ARGS__); \
  }

// clang-format off
DAT_V1(ia_query, ia_query,
       (DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, uint64_t ia_mask, IaAttr* ia_attr, uint64_t provider_mask,
        ProviderAttr* provider_attr),
       ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr)
DAT_V1(get_handle_type, get_handle_type, (DAT_HANDLE handle, DAT_HANDLE_TYPE* type), handle, type)

DAT_V1(lmr_create, lmr_create,
       (DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
        DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
        DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* size, DAT_VADDR* address),
       ia, mem_type, region, length, pz, privileges, lmr, lmr_context, rmr_context, size, address)
DAT_V1(lmr_query, (query<&DAT_PROVIDER::lmr_query_func, DAT_LMR_FIELD_ALL, DAT_LMR_PARAM, LmrParam>),
       (DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, LmrParam* param), lmr, mask, param)
DAT_V1(lmr_sync_rdma_read, lmr_sync<&DAT_PROVIDER::lmr_sync_rdma_read_func>,
       (DAT_IA_HANDLE ia, const Triplet* segments, DAT_VLEN count), ia, segments, count)
DAT_V1(lmr_sync_rdma_write, lmr_sync<&DAT_PROVIDER::lmr_sync_rdma_write_func>,
       (DAT_IA_HANDLE ia, const Triplet* segments, DAT_VLEN count), ia, segments, count)
DAT_V1(rmr_query, (query<&DAT_PROVIDER::rmr_query_func, DAT_RMR_FIELD_ALL, DAT_RMR_PARAM, RmrParam>),
       (DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, RmrParam* param), rmr, mask, param)
DAT_V1(rmr_bind, rmr_bind,
       (DAT_RMR_HANDLE rmr, const Triplet* segment, DAT_MEM_PRIV_FLAGS privileges, DAT_EP_HANDLE ep,
        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* rmr_context),
       rmr, segment, privileges, ep, cookie, flags, rmr_context)

DAT_V1(ep_create, ep_create,
       (DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
        DAT_EVD_HANDLE connect_evd, const EpAttr* attr, DAT_EP_HANDLE* ep),
       ia, pz, recv_evd, request_evd, connect_evd, attr, ep)
DAT_V1(ep_create_with_srq, ep_create_with_srq,
       (DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
        DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq, const EpAttr* attr, DAT_EP_HANDLE* ep),
       ia, pz, recv_evd, request_evd, connect_evd, srq, attr, ep)
DAT_V1(ep_query, (query<&DAT_PROVIDER::ep_query_func, DAT_EP_FIELD_ALL, DAT_EP_PARAM, EpParam>),
       (DAT_EP_HANDLE ep, uint64_t mask, EpParam* param), ep, mask, param)
DAT_V1(ep_modify, ep_modify, (DAT_EP_HANDLE ep, uint64_t mask, const EpParam* param), ep, mask, param)
DAT_V1(ep_get_status, ep_get_status,
       (DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle, DAT_BOOLEAN* request_idle),
       ep, state, recv_idle, request_idle)

DAT_V1(ep_post_send, (post<&DAT_PROVIDER::ep_post_send_func, DAT_DTO_COOKIE, DAT_COMPLETION_FLAGS>),
       (DAT_EP_HANDLE ep, DAT_COUNT count, const Triplet* segments, DAT_DTO_COOKIE cookie,
        DAT_COMPLETION_FLAGS flags),
       ep, count, segments, cookie, flags)
DAT_V1(ep_post_recv, (post<&DAT_PROVIDER::ep_post_recv_func, DAT_DTO_COOKIE, DAT_COMPLETION_FLAGS>),
       (DAT_EP_HANDLE ep, DAT_COUNT count, const Triplet* segments, DAT_DTO_COOKIE cookie,
        DAT_COMPLETION_FLAGS flags),
       ep, count, segments, cookie, flags)
DAT_V1(ep_post_rdma_write, post_rdma<&DAT_PROVIDER::ep_post_rdma_write_func>,
       (DAT_EP_HANDLE ep, DAT_COUNT count, const Triplet* segments, DAT_DTO_COOKIE cookie,
        const Triplet* remote, DAT_COMPLETION_FLAGS flags),
       ep, count, segments, cookie, remote, flags)
DAT_V1(ep_post_rdma_read, post_rdma<&DAT_PROVIDER::ep_post_rdma_read_func>,
       (DAT_EP_HANDLE ep, DAT_COUNT count, const Triplet* segments, DAT_DTO_COOKIE cookie,
        const Triplet* remote, DAT_COMPLETION_FLAGS flags),
       ep, count, segments, cookie, remote, flags)
DAT_V1(srq_post_recv, (post<&DAT_PROVIDER::srq_post_recv_func, DAT_DTO_COOKIE>),
       (DAT_SRQ_HANDLE srq, DAT_COUNT count, const Triplet* segments, DAT_DTO_COOKIE cookie),
       srq, count, segments, cookie)
DAT_V1(srq_query, (query<&DAT_PROVIDER::srq_query_func, DAT_SRQ_FIELD_ALL, DAT_SRQ_PARAM, SrqParam>),
       (DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, SrqParam* param), srq, mask, param)

DAT_V1(cr_reject, cr_reject, (DAT_CR_HANDLE cr), cr)

DAT_V1(evd_dequeue, evd_dequeue, (DAT_EVD_HANDLE evd, Event* event), evd, event)
DAT_V1(evd_wait, evd_wait,
       (DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, Event* event, DAT_COUNT* remaining),
       evd, timeout, threshold, event, remaining)
DAT_V1(evd_post_se, evd_post_se, (DAT_EVD_HANDLE evd, const Event* event), evd, event)
DAT_V1(cno_query, (query<&DAT_PROVIDER::cno_query_func, DAT_CNO_FIELD_ALL, DAT_CNO_PARAM, CnoParam>),
       (DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, CnoParam* param), cno, mask, param)
// clang-format on

}  // namespace dapple::v1

DAT_RETURN dat_strerror(DAT_RETURN code, const char** type_name, const char** subtype_name) {
  return dapple::for_client(dapple::name_code(dapple::v1::from_v1(code), type_name, subtype_name));
}
