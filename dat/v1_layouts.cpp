#include "dat/v1_layouts.h"

#include <dat2/dat_ib_extensions.h>

#include <cstring>

namespace dapple::v1 {
namespace {

template <class Flags>
Flags only(Flags flags, unsigned known) {
  return static_cast<Flags>(static_cast<unsigned>(flags) & known);
}

constexpr unsigned completion_flags = DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG - 1;

// The members that have the same name and type in both versions, in either direction.
template <class From, class To>
void copy_shared_ep_attributes(const From& from, To& to) {
  to.service_type = from.service_type;
  to.qos = from.qos;
  to.recv_completion_flags = from.recv_completion_flags;
  to.request_completion_flags = from.request_completion_flags;
  to.max_recv_dtos = from.max_recv_dtos;
  to.max_request_dtos = from.max_request_dtos;
  to.max_recv_iov = from.max_recv_iov;
  to.max_request_iov = from.max_request_iov;
  to.max_rdma_read_in = from.max_rdma_read_in;
  to.max_rdma_read_out = from.max_rdma_read_out;
  to.srq_soft_hw = from.srq_soft_hw;
  to.max_rdma_read_iov = from.max_rdma_read_iov;
  to.max_rdma_write_iov = from.max_rdma_write_iov;
  to.ep_transport_specific_count = from.ep_transport_specific_count;
  to.ep_transport_specific = from.ep_transport_specific;
  to.ep_provider_specific_count = from.ep_provider_specific_count;
  to.ep_provider_specific = from.ep_provider_specific;
}

template <class From, class To>
void copy_shared_ep_parameters(const From& from, To& to) {
  to.ia_handle = from.ia_handle;
  to.ep_state = from.ep_state;
  to.local_ia_address_ptr = from.local_ia_address_ptr;
  to.local_port_qual = from.local_port_qual;
  to.remote_ia_address_ptr = from.remote_ia_address_ptr;
  to.remote_port_qual = from.remote_port_qual;
  to.pz_handle = from.pz_handle;
  to.recv_evd_handle = from.recv_evd_handle;
  to.request_evd_handle = from.request_evd_handle;
  to.connect_evd_handle = from.connect_evd_handle;
  to.srq_handle = from.srq_handle;
}

DAT_DTO_COMPLETION_STATUS older_status(DAT_DTO_COMPLETION_STATUS status) {
  return status == DAT_DTO_ERR_LOCAL_MM_ERROR ? DAT_DTO_ERR_LOCAL_PROTECTION : status;
}

}  // namespace

DAT_EP_STATE to_v1(DAT_EP_STATE state) {
  return state > DAT_EP_STATE_COMPLETION_PENDING ? DAT_EP_STATE_CONNECTED : state;
}

EpParam to_v1(const DAT_EP_PARAM& param) {
  EpParam result{};
  copy_shared_ep_parameters(param, result);
  result.ep_state = to_v1(param.ep_state);
  EpAttr& attr = result.ep_attr;
  copy_shared_ep_attributes(param.ep_attr, attr);
  attr.max_message_size = param.ep_attr.max_message_size;
  attr.max_rdma_size = param.ep_attr.max_rdma_size;
  attr.recv_completion_flags = only(attr.recv_completion_flags, completion_flags);
  attr.request_completion_flags = only(attr.request_completion_flags, completion_flags);
  return result;
}

IaAttr to_v1(const DAT_IA_ATTR& attr) {
  IaAttr result{{},
                attr.max_lmr_block_size,
                attr.max_lmr_virtual_address,
                attr.max_pzs,
                attr.max_message_size,
                attr.max_rdma_size,
                attr.max_rmrs,
                attr.max_rmr_target_address,
                attr.max_srqs,
                attr.max_ep_per_srq,
                attr.max_recv_per_srq,
                attr.max_iov_segments_per_rdma_read,
                attr.max_iov_segments_per_rdma_write,
                attr.max_rdma_read_in,
                attr.max_rdma_read_out,
                attr.max_rdma_read_per_ep_in_guaranteed,
                attr.max_rdma_read_per_ep_out_guaranteed,
                attr.num_transport_attr,
                attr.transport_attr,
                attr.num_vendor_attr,
                attr.vendor_attr};
  std::memcpy(result.as_in_v2.data(), &attr, result.as_in_v2.size());
  return result;
}

// The named attributes advertise extensions, which 1.2 cannot call. Stock's 1.2 has none either.
ProviderAttr to_v1(const DAT_PROVIDER_ATTR& attr) {
  DAT_PROVIDER_ATTR older = attr;
  older.completion_flags_supported = only(attr.completion_flags_supported, completion_flags);
  ProviderAttr result{};
  std::memcpy(result.as_in_v2.data(), &older, result.as_in_v2.size());
  return result;
}

LmrParam to_v1(const DAT_LMR_PARAM& param) {
  return {param.ia_handle,       param.mem_type,
          param.region_desc,     param.length,
          param.pz_handle,       only(param.mem_priv, DAT_MEM_PRIV_ALL_FLAG),
          param.lmr_context,     param.rmr_context,
          param.registered_size, param.registered_address};
}

RmrParam to_v1(const DAT_RMR_PARAM& param) {
  const DAT_LMR_TRIPLET& segment = param.lmr_triplet;
  return {param.ia_handle,
          param.pz_handle,
          {segment.lmr_context, 0, segment.virtual_address, segment.segment_length},
          only(param.mem_priv, DAT_MEM_PRIV_ALL_FLAG),
          param.rmr_context};
}

CnoParam to_v1(const DAT_CNO_PARAM& param) {
  return {param.ia_handle,
          param.proxy_type == DAT_PROXY_TYPE_AGENT ? param.proxy.agent : DAT_OS_WAIT_PROXY_AGENT{}};
}

SrqParam to_v1(const DAT_SRQ_PARAM& param) {
  constexpr auto operational = static_cast<DAT_SRQ_STATE>(0);
  constexpr auto failed = static_cast<DAT_SRQ_STATE>(1);
  SrqParam result{param};
  result.srq_state = param.srq_state == DAT_SRQ_STATE_OPERATIONAL ? operational : failed;
  return result;
}

Event uncommon_to_v1(const DAT_EVENT& event) {
  Event result{event.event_number, event.evd_handle, {}};
  const DAT_DTO_COMPLETION_EVENT_DATA& dto = event.event_data.dto_completion_event_data;
  DAT_EVENT_DATA data = event.event_data;
  switch (static_cast<unsigned>(event.event_number)) {
    case DAT_DTO_COMPLETION_EVENT:
      result.data.dto = {dto.ep_handle, dto.user_cookie, older_status(dto.status), dto.transfered_length};
      return result;
    case DAT_IB_DTO_EVENT:
      // A 2.0 peer's write with immediate data took a receive, and put nothing in its buffer.
      result.event_number = DAT_DTO_COMPLETION_EVENT;
      result.data.dto = {dto.ep_handle, dto.user_cookie, older_status(dto.status), 0};
      return result;
    case DAT_RMR_BIND_COMPLETION_EVENT:
      data.rmr_completion_event_data.status = older_status(data.rmr_completion_event_data.status);
      break;
    default:
      if (event.event_number > DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR &&
          event.event_number != DAT_SOFTWARE_EVENT) {
        result.event_number = DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR;
      }
  }
  std::memcpy(&result.data, &data, sizeof result.data);
  return result;
}

// 2.0 inserted DAT_EP_FIELD_COMM, moving the bits above it up as far as the attributes'.
DAT_EP_PARAM_MASK ep_mask_from_v1(uint64_t mask) {
  constexpr uint64_t below = DAT_EP_FIELD_COMM - 1;
  constexpr uint64_t moved = (DAT_EP_FIELD_SRQ_HANDLE - 1) & ~below;
  return (mask & (below | DAT_EP_FIELD_EP_ATTR_ALL)) | (mask & moved) << 1;
}

std::optional<DAT_EP_ATTR> from_v1(const EpAttr& attr, DAT_EP_PARAM_MASK mask) {
  const auto selected = [&](DAT_EP_PARAM_MASK member) { return (mask & member) != 0; };
  if ((selected(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE) && attr.service_type != DAT_SERVICE_TYPE_RC) ||
      (selected(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE) && !fits(attr.max_message_size)) ||
      (selected(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE) && !fits(attr.max_rdma_size))) {
    return std::nullopt;
  }
  DAT_EP_ATTR result{};
  copy_shared_ep_attributes(attr, result);
  result.max_message_size = static_cast<DAT_SEG_LENGTH>(attr.max_message_size);
  result.max_rdma_size = static_cast<DAT_SEG_LENGTH>(attr.max_rdma_size);
  return result;
}

std::optional<DAT_EP_PARAM> from_v1(const EpParam& param, DAT_EP_PARAM_MASK mask) {
  const auto attr = from_v1(param.ep_attr, mask);
  if (!attr) return std::nullopt;
  DAT_EP_PARAM result{};
  copy_shared_ep_parameters(param, result);
  result.ep_attr = *attr;
  return result;
}

}  // namespace dapple::v1
