// The calls of libdat2 that DAT 1.2 lacks, or declares with other types.
#include <cstdarg>

#include "dat/code_names.h"
#include "dat/route.h"

using dapple::core;
using dapple::route;

DAT_RETURN dat_strerror(DAT_RETURN code, const char** type_name, const char** subtype_name) {
  return dapple::name_code(code, type_name, subtype_name);
}

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR first, DAT_NAME_PTR second,
                                          DAT_HA_RELATIONSHIP* relationship) {
  return core.providers_related(first, second, relationship);
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP operation, ...) {
  va_list arguments;
  va_start(arguments, operation);
  std::optional<DAT_RETURN> code;
  if (operation >= DAT_OPEN_EXTENSION_BASE) code = core.extension(handle, operation, arguments);
  if (!code) code = route<&DAT_PROVIDER::handle_extendedop_func>(handle, operation, arguments);
  va_end(arguments);
  return *code;
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return route<&DAT_PROVIDER::get_handle_type_func>(handle, type);
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
                          DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_VA_TYPE va_type, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                          DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_size,
                          DAT_VADDR* registered_address) {
  return route<&DAT_PROVIDER::lmr_create_func>(ia, mem_type, region, length, pz, privileges, va_type, lmr,
                                               lmr_context, rmr_context, registered_size, registered_address);
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* param) {
  return route<&DAT_PROVIDER::lmr_query_func>(lmr, mask, param);
}

DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return route<&DAT_PROVIDER::lmr_sync_rdma_read_func>(ia, segments, count);
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return route<&DAT_PROVIDER::lmr_sync_rdma_write_func>(ia, segments, count);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return route<&DAT_PROVIDER::rmr_create_for_ep_func>(pz, rmr);
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* param) {
  return route<&DAT_PROVIDER::rmr_query_func>(rmr, mask, param);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* segment,
                        DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* rmr_context) {
  return route<&DAT_PROVIDER::rmr_bind_func>(rmr, lmr, segment, privileges, va_type, ep, cookie, flags,
                                             rmr_context);
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR* provider_attr) {
  return route<&DAT_PROVIDER::ia_query_func>(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return route<&DAT_PROVIDER::ep_common_connect_func>(ep, address, timeout, private_data_size, private_data);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE* csp) {
  return route<&DAT_PROVIDER::csp_create_func>(ia, comm, address, evd, csp);
}

DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* param) {
  return route<&DAT_PROVIDER::csp_query_func>(csp, mask, param);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp) { return route<&DAT_PROVIDER::csp_free_func>(csp); }

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data) {
  return route<&DAT_PROVIDER::cr_reject_func>(cr, private_data_size, private_data);
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attr,
                         DAT_EP_HANDLE* ep) {
  return route<&DAT_PROVIDER::ep_create_func>(ia, pz, recv_evd, request_evd, connect_evd, attr, ep);
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* param) {
  return route<&DAT_PROVIDER::ep_query_func>(ep, mask, param);
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* param) {
  return route<&DAT_PROVIDER::ep_modify_func>(ep, mask, param);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE* state, DAT_BOOLEAN* recv_idle,
                             DAT_BOOLEAN* request_idle) {
  return route<&DAT_PROVIDER::ep_get_status_func>(ep, state, recv_idle, request_idle);
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_post_send_func>(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_post_recv_func>(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_post_rdma_write_func>(ep, count, segments, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_post_rdma_read_func>(ep, count, segments, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                            DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT rmr_context) {
  return route<&DAT_PROVIDER::ep_post_send_with_invalidate_func>(ep, count, segments, cookie, flags,
                                                                 invalidate, rmr_context);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                        const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_post_rdma_read_to_rmr_func>(ep, local, cookie, remote, flags);
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie) {
  return route<&DAT_PROVIDER::srq_post_recv_func>(srq, count, segments, cookie);
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* param) {
  return route<&DAT_PROVIDER::srq_query_func>(srq, mask, param);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                  const DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep) {
  return route<&DAT_PROVIDER::ep_create_with_srq_func>(ia, pz, recv_evd, request_evd, connect_evd, srq, attr,
                                                       ep);
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  return route<&DAT_PROVIDER::evd_dequeue_func>(evd, event);
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                        DAT_COUNT* remaining) {
  return route<&DAT_PROVIDER::evd_wait_func>(evd, timeout, threshold, event, remaining);
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
  return route<&DAT_PROVIDER::evd_post_se_func>(evd, event);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* param) {
  return route<&DAT_PROVIDER::cno_query_func>(cno, mask, param);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* fd, DAT_CNO_HANDLE* cno) {
  return route<&DAT_PROVIDER::cno_fd_create_func>(ia, fd, cno);
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd) {
  return route<&DAT_PROVIDER::cno_trigger_func>(cno, evd);
}
