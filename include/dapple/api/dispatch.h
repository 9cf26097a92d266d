/* Calls straight through a handle's provider table, with no check of the handle. */
#ifndef DAPPLE_API_DISPATCH_H
#define DAPPLE_API_DISPATCH_H

#include <dapple/api/provider.h>

#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER**)(handle))
#endif

#define DAPPLE_SLOT(handle, slot) (DAT_HANDLE_TO_PROVIDER(handle)->slot)

#define DAT_IA_QUERY(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr) \
  DAPPLE_SLOT(ia, ia_query_func)(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr)
#define DAT_SET_CONSUMER_CONTEXT(handle, context) \
  DAPPLE_SLOT(handle, set_consumer_context_func)(handle, context)
#define DAT_GET_CONSUMER_CONTEXT(handle, context) \
  DAPPLE_SLOT(handle, get_consumer_context_func)(handle, context)
#define DAT_GET_HANDLE_TYPE(handle, type) DAPPLE_SLOT(handle, get_handle_type_func)(handle, type)
#define DAT_CNO_CREATE(ia, agent, cno) DAPPLE_SLOT(ia, cno_create_func)(ia, agent, cno)
#define DAT_CNO_MODIFY_AGENT(cno, agent) DAPPLE_SLOT(cno, cno_modify_agent_func)(cno, agent)
#define DAT_CNO_QUERY(cno, mask, param) DAPPLE_SLOT(cno, cno_query_func)(cno, mask, param)
#define DAT_CNO_FREE(cno) DAPPLE_SLOT(cno, cno_free_func)(cno)
#define DAT_CNO_WAIT(cno, timeout, evd) DAPPLE_SLOT(cno, cno_wait_func)(cno, timeout, evd)
#define DAT_CR_QUERY(cr, mask, param) DAPPLE_SLOT(cr, cr_query_func)(cr, mask, param)
#define DAT_CR_ACCEPT(cr, ep, private_data_size, private_data) \
  DAPPLE_SLOT(cr, cr_accept_func)(cr, ep, private_data_size, private_data)
#if DAT_VERSION_MAJOR >= 2
#define DAT_CR_REJECT(cr, private_data_size, private_data) \
  DAPPLE_SLOT(cr, cr_reject_func)(cr, private_data_size, private_data)
#else
#define DAT_CR_REJECT(cr) DAPPLE_SLOT(cr, cr_reject_func)(cr)
#endif
#define DAT_CR_HANDOFF(cr, qualifier) DAPPLE_SLOT(cr, cr_handoff_func)(cr, qualifier)
#define DAT_EVD_CREATE(ia, min_length, cno, flags, evd) \
  DAPPLE_SLOT(ia, evd_create_func)(ia, min_length, cno, flags, evd)
#define DAT_EVD_QUERY(evd, mask, param) DAPPLE_SLOT(evd, evd_query_func)(evd, mask, param)
#define DAT_EVD_MODIFY_CNO(evd, cno) DAPPLE_SLOT(evd, evd_modify_cno_func)(evd, cno)
#define DAT_EVD_ENABLE(evd) DAPPLE_SLOT(evd, evd_enable_func)(evd)
#define DAT_EVD_DISABLE(evd) DAPPLE_SLOT(evd, evd_disable_func)(evd)
#define DAT_EVD_WAIT(evd, timeout, threshold, event, remaining) \
  DAPPLE_SLOT(evd, evd_wait_func)(evd, timeout, threshold, event, remaining)
#define DAT_EVD_RESIZE(evd, min_length) DAPPLE_SLOT(evd, evd_resize_func)(evd, min_length)
#define DAT_EVD_POST_SE(evd, event) DAPPLE_SLOT(evd, evd_post_se_func)(evd, event)
#define DAT_EVD_DEQUEUE(evd, event) DAPPLE_SLOT(evd, evd_dequeue_func)(evd, event)
#define DAT_EVD_FREE(evd) DAPPLE_SLOT(evd, evd_free_func)(evd)
#define DAT_EP_CREATE(ia, pz, recv_evd, request_evd, connect_evd, attr, ep) \
  DAPPLE_SLOT(ia, ep_create_func)(ia, pz, recv_evd, request_evd, connect_evd, attr, ep)
#define DAT_EP_QUERY(ep, mask, param) DAPPLE_SLOT(ep, ep_query_func)(ep, mask, param)
#define DAT_EP_MODIFY(ep, mask, param) DAPPLE_SLOT(ep, ep_modify_func)(ep, mask, param)
#define DAT_EP_CONNECT(ep, address, qualifier, timeout, private_data_size, private_data, qos, flags) \
  DAPPLE_SLOT(ep, ep_connect_func)                                                                   \
  (ep, address, qualifier, timeout, private_data_size, private_data, qos, flags)
#define DAT_EP_DUP_CONNECT(ep, model, timeout, private_data_size, private_data, qos) \
  DAPPLE_SLOT(ep, ep_dup_connect_func)(ep, model, timeout, private_data_size, private_data, qos)
#define DAT_EP_DISCONNECT(ep, flags) DAPPLE_SLOT(ep, ep_disconnect_func)(ep, flags)
#define DAT_EP_POST_SEND(ep, count, segments, cookie, flags) \
  DAPPLE_SLOT(ep, ep_post_send_func)(ep, count, segments, cookie, flags)
#define DAT_EP_POST_RECV(ep, count, segments, cookie, flags) \
  DAPPLE_SLOT(ep, ep_post_recv_func)(ep, count, segments, cookie, flags)
#define DAT_EP_POST_RDMA_READ(ep, count, segments, cookie, remote, flags) \
  DAPPLE_SLOT(ep, ep_post_rdma_read_func)(ep, count, segments, cookie, remote, flags)
#define DAT_EP_POST_RDMA_WRITE(ep, count, segments, cookie, remote, flags) \
  DAPPLE_SLOT(ep, ep_post_rdma_write_func)(ep, count, segments, cookie, remote, flags)
#define DAT_EP_GET_STATUS(ep, state, recv_idle, request_idle) \
  DAPPLE_SLOT(ep, ep_get_status_func)(ep, state, recv_idle, request_idle)
#define DAT_EP_FREE(ep) DAPPLE_SLOT(ep, ep_free_func)(ep)
#if DAT_VERSION_MAJOR >= 2
#define DAT_LMR_CREATE(ia, mem_type, region, length, pz, privileges, va_type, lmr, lmr_context, rmr_context, \
                       registered_size, registered_address)                                                  \
  DAPPLE_SLOT(ia, lmr_create_func)                                                                           \
  (ia, mem_type, region, length, pz, privileges, va_type, lmr, lmr_context, rmr_context, registered_size,    \
   registered_address)
#else
#define DAT_LMR_CREATE(ia, mem_type, region, length, pz, privileges, lmr, lmr_context, rmr_context, \
                       registered_size, registered_address)                                         \
  DAPPLE_SLOT(ia, lmr_create_func)                                                                  \
  (ia, mem_type, region, length, pz, privileges, lmr, lmr_context, rmr_context, registered_size,    \
   registered_address)
#endif
#define DAT_LMR_QUERY(lmr, mask, param) DAPPLE_SLOT(lmr, lmr_query_func)(lmr, mask, param)
#define DAT_LMR_FREE(lmr) DAPPLE_SLOT(lmr, lmr_free_func)(lmr)
#define DAT_RMR_CREATE(pz, rmr) DAPPLE_SLOT(pz, rmr_create_func)(pz, rmr)
#define DAT_RMR_QUERY(rmr, mask, param) DAPPLE_SLOT(rmr, rmr_query_func)(rmr, mask, param)
#if DAT_VERSION_MAJOR >= 2
#define DAT_RMR_BIND(rmr, lmr, segment, privileges, va_type, ep, cookie, flags, rmr_context) \
  DAPPLE_SLOT(rmr, rmr_bind_func)(rmr, lmr, segment, privileges, va_type, ep, cookie, flags, rmr_context)
#else
#define DAT_RMR_BIND(rmr, segment, privileges, ep, cookie, flags, rmr_context) \
  DAPPLE_SLOT(rmr, rmr_bind_func)(rmr, segment, privileges, ep, cookie, flags, rmr_context)
#endif
#define DAT_RMR_FREE(rmr) DAPPLE_SLOT(rmr, rmr_free_func)(rmr)
#define DAT_PSP_CREATE(ia, qualifier, evd, flags, psp) \
  DAPPLE_SLOT(ia, psp_create_func)(ia, qualifier, evd, flags, psp)
#define DAT_PSP_QUERY(psp, mask, param) DAPPLE_SLOT(psp, psp_query_func)(psp, mask, param)
#define DAT_PSP_FREE(psp) DAPPLE_SLOT(psp, psp_free_func)(psp)
#define DAT_RSP_CREATE(ia, qualifier, ep, evd, rsp) \
  DAPPLE_SLOT(ia, rsp_create_func)(ia, qualifier, ep, evd, rsp)
#define DAT_RSP_QUERY(rsp, mask, param) DAPPLE_SLOT(rsp, rsp_query_func)(rsp, mask, param)
#define DAT_RSP_FREE(rsp) DAPPLE_SLOT(rsp, rsp_free_func)(rsp)
#define DAT_PZ_CREATE(ia, pz) DAPPLE_SLOT(ia, pz_create_func)(ia, pz)
#define DAT_PZ_QUERY(pz, mask, param) DAPPLE_SLOT(pz, pz_query_func)(pz, mask, param)
#define DAT_PZ_FREE(pz) DAPPLE_SLOT(pz, pz_free_func)(pz)
#define DAT_PSP_CREATE_ANY(ia, qualifier, evd, flags, psp) \
  DAPPLE_SLOT(ia, psp_create_any_func)(ia, qualifier, evd, flags, psp)
#define DAT_EP_RESET(ep) DAPPLE_SLOT(ep, ep_reset_func)(ep)
#define DAT_EVD_SET_UNWAITABLE(evd) DAPPLE_SLOT(evd, evd_set_unwaitable_func)(evd)
#define DAT_EVD_CLEAR_UNWAITABLE(evd) DAPPLE_SLOT(evd, evd_clear_unwaitable_func)(evd)
#define DAT_LMR_SYNC_RDMA_READ(ia, segments, count) \
  DAPPLE_SLOT(ia, lmr_sync_rdma_read_func)(ia, segments, count)
#define DAT_LMR_SYNC_RDMA_WRITE(ia, segments, count) \
  DAPPLE_SLOT(ia, lmr_sync_rdma_write_func)(ia, segments, count)
#define DAT_EP_CREATE_WITH_SRQ(ia, pz, recv_evd, request_evd, connect_evd, srq, attr, ep) \
  DAPPLE_SLOT(ia, ep_create_with_srq_func)(ia, pz, recv_evd, request_evd, connect_evd, srq, attr, ep)
#define DAT_EP_RECV_QUERY(ep, allocated, span) DAPPLE_SLOT(ep, ep_recv_query_func)(ep, allocated, span)
#define DAT_EP_SET_WATERMARK(ep, soft, hard) DAPPLE_SLOT(ep, ep_set_watermark_func)(ep, soft, hard)
#define DAT_SRQ_CREATE(ia, pz, attr, srq) DAPPLE_SLOT(ia, srq_create_func)(ia, pz, attr, srq)
#define DAT_SRQ_FREE(srq) DAPPLE_SLOT(srq, srq_free_func)(srq)
#define DAT_SRQ_POST_RECV(srq, count, segments, cookie) \
  DAPPLE_SLOT(srq, srq_post_recv_func)(srq, count, segments, cookie)
#define DAT_SRQ_QUERY(srq, mask, param) DAPPLE_SLOT(srq, srq_query_func)(srq, mask, param)
#define DAT_SRQ_RESIZE(srq, max_recv_dtos) DAPPLE_SLOT(srq, srq_resize_func)(srq, max_recv_dtos)
#define DAT_SRQ_SET_LW(srq, low_watermark) DAPPLE_SLOT(srq, srq_set_lw_func)(srq, low_watermark)

#if DAT_VERSION_MAJOR >= 2
#define DAT_CSP_CREATE(ia, comm, address, evd, csp) \
  DAPPLE_SLOT(ia, csp_create_func)(ia, comm, address, evd, csp)
#define DAT_CSP_QUERY(csp, mask, param) DAPPLE_SLOT(csp, csp_query_func)(csp, mask, param)
#define DAT_CSP_FREE(csp) DAPPLE_SLOT(csp, csp_free_func)(csp)
#define DAT_EP_COMMON_CONNECT(ep, address, timeout, private_data_size, private_data) \
  DAPPLE_SLOT(ep, ep_common_connect_func)(ep, address, timeout, private_data_size, private_data)
#define DAT_RMR_CREATE_FOR_EP(pz, rmr) DAPPLE_SLOT(pz, rmr_create_for_ep_func)(pz, rmr)
#define DAT_EP_POST_SEND_WITH_INVALIDATE(ep, count, segments, cookie, flags, invalidate, rmr_context) \
  DAPPLE_SLOT(ep, ep_post_send_with_invalidate_func)                                                  \
  (ep, count, segments, cookie, flags, invalidate, rmr_context)
#define DAT_EP_POST_RDMA_READ_TO_RMR(ep, local, cookie, remote, flags) \
  DAPPLE_SLOT(ep, ep_post_rdma_read_to_rmr_func)(ep, local, cookie, remote, flags)
#define DAT_CNO_FD_CREATE(ia, fd, cno) DAPPLE_SLOT(ia, cno_fd_create_func)(ia, fd, cno)
#define DAT_CNO_TRIGGER(cno, evd) DAPPLE_SLOT(cno, cno_trigger_func)(cno, evd)
#define DAT_IA_HA_RELATED(ia, other_name, related) \
  DAPPLE_SLOT(ia, ia_ha_related_func)(ia, other_name, related)
#define DAT_HANDLE_EXTENDEDOP(handle, operation, arguments) \
  DAPPLE_SLOT(handle, handle_extendedop_func)(handle, operation, arguments)
#endif

#endif
