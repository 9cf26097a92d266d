// The calls whose arguments are the same in DAT 1.2 and 2.0. Compiled into both libraries.
#include "dat/route.h"

using dapple::core;
using dapple::for_client;
using dapple::route;

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 version_major, DAT_UINT32 version_minor,
                        DAT_BOOLEAN thread_safe) {
  return for_client(core.open(name, version_major, version_minor, thread_safe != DAT_FALSE,
                              {async_evd_length, async_evd, ia}));
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) { return for_client(core.close(ia, flags)); }

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO* providers[]) {
  return for_client(core.list(DAPPLE_API_MAJOR, capacity, count, providers));
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info) {
  return for_client(core.add_provider(provider, info));
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* provider, const DAT_PROVIDER_INFO* info) {
  return for_client(core.remove_provider(provider, info));
}

// Stock's providers call this to turn their adapter into the handle that the client holds. Here the client
// holds the provider's own.
extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE* result) {
  DAT_HANDLE_TYPE type{};
  if (route<&DAT_PROVIDER::get_handle_type_func>(ia, &type) != DAT_SUCCESS || type != DAT_HANDLE_TYPE_IA) {
    return for_client(dapple::invalid_handle(DAT_INVALID_HANDLE_IA));
  }
  if (result == nullptr) return for_client(dapple::invalid_argument(2));
  *result = ia;
  return DAT_SUCCESS;
}

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return route<&DAT_PROVIDER::set_consumer_context_func>(handle, context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return route<&DAT_PROVIDER::get_consumer_context_func>(handle, context);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz) {
  return route<&DAT_PROVIDER::pz_create_func>(ia, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* param) {
  return route<&DAT_PROVIDER::pz_query_func>(pz, mask, param);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz) { return route<&DAT_PROVIDER::pz_free_func>(pz); }

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr) { return route<&DAT_PROVIDER::lmr_free_func>(lmr); }

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr) {
  return route<&DAT_PROVIDER::rmr_create_func>(pz, rmr);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr) { return route<&DAT_PROVIDER::rmr_free_func>(rmr); }

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data,
                          DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_connect_func>(ep, address, qualifier, timeout, private_data_size,
                                               private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE model, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos) {
  return route<&DAT_PROVIDER::ep_dup_connect_func>(ep, model, timeout, private_data_size, private_data, qos);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags) {
  return route<&DAT_PROVIDER::ep_disconnect_func>(ep, flags);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp) {
  return route<&DAT_PROVIDER::psp_create_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param) {
  return route<&DAT_PROVIDER::psp_query_func>(psp, mask, param);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp) { return route<&DAT_PROVIDER::psp_free_func>(psp); }

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
  return route<&DAT_PROVIDER::psp_create_any_func>(ia, qualifier, evd, flags, psp);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp) {
  return route<&DAT_PROVIDER::rsp_create_func>(ia, qualifier, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param) {
  return route<&DAT_PROVIDER::rsp_query_func>(rsp, mask, param);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp) { return route<&DAT_PROVIDER::rsp_free_func>(rsp); }

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param) {
  return route<&DAT_PROVIDER::cr_query_func>(cr, mask, param);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                         DAT_PVOID private_data) {
  return route<&DAT_PROVIDER::cr_accept_func>(cr, ep, private_data_size, private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier) {
  return route<&DAT_PROVIDER::cr_handoff_func>(cr, qualifier);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep) { return route<&DAT_PROVIDER::ep_free_func>(ep); }

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep) { return route<&DAT_PROVIDER::ep_reset_func>(ep); }

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR* attr, DAT_SRQ_HANDLE* srq) {
  return route<&DAT_PROVIDER::srq_create_func>(ia, pz, attr, srq);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos) {
  return route<&DAT_PROVIDER::srq_resize_func>(srq, max_recv_dtos);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq) { return route<&DAT_PROVIDER::srq_free_func>(srq); }

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark) {
  return route<&DAT_PROVIDER::srq_set_lw_func>(srq, low_watermark);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT* allocated, DAT_COUNT* span) {
  return route<&DAT_PROVIDER::ep_recv_query_func>(ep, allocated, span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard) {
  return route<&DAT_PROVIDER::ep_set_watermark_func>(ep, soft, hard);
}

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                          DAT_EVD_HANDLE* evd) {
  return route<&DAT_PROVIDER::evd_create_func>(ia, min_length, cno, flags, evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param) {
  return route<&DAT_PROVIDER::evd_query_func>(evd, mask, param);
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length) {
  return route<&DAT_PROVIDER::evd_resize_func>(evd, min_length);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd) { return route<&DAT_PROVIDER::evd_free_func>(evd); }

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd) {
  return route<&DAT_PROVIDER::evd_set_unwaitable_func>(evd);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd) {
  return route<&DAT_PROVIDER::evd_clear_unwaitable_func>(evd);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd) { return route<&DAT_PROVIDER::evd_enable_func>(evd); }

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd) { return route<&DAT_PROVIDER::evd_disable_func>(evd); }

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno) {
  return route<&DAT_PROVIDER::evd_modify_cno_func>(evd, cno);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno) {
  return route<&DAT_PROVIDER::cno_create_func>(ia, agent, cno);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent) {
  return route<&DAT_PROVIDER::cno_modify_agent_func>(cno, agent);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno) { return route<&DAT_PROVIDER::cno_free_func>(cno); }

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  return route<&DAT_PROVIDER::cno_wait_func>(cno, timeout, evd);
}
