// The structures whose layout differs in DAT 1.2, and their translation.
//
// <dat/udat.h> cannot share a translation unit with <dat2/udat.h>, because both use the same names. The
// tests in test/dat12 read every member through the public header, and so keep these true.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace dapple::v1 {

// Local and remote segments are laid out alike.
struct Triplet {
  uint32_t context;
  uint32_t pad;
  DAT_VADDR address;
  DAT_VLEN length;
};

struct DtoCompletion {
  DAT_EP_HANDLE ep_handle;
  DAT_DTO_COOKIE user_cookie;
  DAT_DTO_COMPLETION_STATUS status;
  DAT_VLEN transfered_length;
};

struct Event {
  DAT_EVENT_NUMBER event_number;
  DAT_EVD_HANDLE evd_handle;
  union {
    DtoCompletion dto;
    DAT_SOFTWARE_EVENT_DATA software;
    std::array<std::byte, 32> other;  // The start of the 2.0 union.
  } data;
};

struct EpAttr {
  DAT_SERVICE_TYPE service_type;
  DAT_VLEN max_message_size;
  DAT_VLEN max_rdma_size;
  DAT_QOS qos;
  DAT_COMPLETION_FLAGS recv_completion_flags;
  DAT_COMPLETION_FLAGS request_completion_flags;
  DAT_COUNT max_recv_dtos;
  DAT_COUNT max_request_dtos;
  DAT_COUNT max_recv_iov;
  DAT_COUNT max_request_iov;
  DAT_COUNT max_rdma_read_in;
  DAT_COUNT max_rdma_read_out;
  DAT_COUNT srq_soft_hw;
  DAT_COUNT max_rdma_read_iov;
  DAT_COUNT max_rdma_write_iov;
  DAT_COUNT ep_transport_specific_count;
  DAT_NAMED_ATTR* ep_transport_specific;
  DAT_COUNT ep_provider_specific_count;
  DAT_NAMED_ATTR* ep_provider_specific;
};

struct EpParam {
  DAT_IA_HANDLE ia_handle;
  DAT_EP_STATE ep_state;
  DAT_IA_ADDRESS_PTR local_ia_address_ptr;
  DAT_PORT_QUAL local_port_qual;
  DAT_IA_ADDRESS_PTR remote_ia_address_ptr;
  DAT_PORT_QUAL remote_port_qual;
  DAT_PZ_HANDLE pz_handle;
  DAT_EVD_HANDLE recv_evd_handle;
  DAT_EVD_HANDLE request_evd_handle;
  DAT_EVD_HANDLE connect_evd_handle;
  DAT_SRQ_HANDLE srq_handle;
  EpAttr ep_attr;
};

struct IaAttr {
  std::array<std::byte, offsetof(DAT_IA_ATTR, max_lmr_block_size)> as_in_v2;
  DAT_VLEN max_lmr_block_size;
  DAT_VADDR max_lmr_virtual_address;
  DAT_COUNT max_pzs;
  DAT_VLEN max_message_size;
  DAT_VLEN max_rdma_size;
  DAT_COUNT max_rmrs;
  DAT_VADDR max_rmr_target_address;
  DAT_COUNT max_srqs;
  DAT_COUNT max_ep_per_srq;
  DAT_COUNT max_recv_per_srq;
  DAT_COUNT max_iov_segments_per_rdma_read;
  DAT_COUNT max_iov_segments_per_rdma_write;
  DAT_COUNT max_rdma_read_in;
  DAT_COUNT max_rdma_read_out;
  DAT_BOOLEAN max_rdma_read_per_ep_in_guaranteed;
  DAT_BOOLEAN max_rdma_read_per_ep_out_guaranteed;
  DAT_COUNT num_transport_attr;
  DAT_NAMED_ATTR* transport_attr;
  DAT_COUNT num_vendor_attr;
  DAT_NAMED_ATTR* vendor_attr;
};

struct ProviderAttr {
  std::array<std::byte, offsetof(DAT_PROVIDER_ATTR, rdma_read_lmr_rmr_context_exposure)> as_in_v2;
  DAT_COUNT num_provider_specific_attr;
  DAT_NAMED_ATTR* provider_specific_attr;
};

struct LmrParam {
  DAT_IA_HANDLE ia_handle;
  DAT_MEM_TYPE mem_type;
  DAT_REGION_DESCRIPTION region_desc;
  DAT_VLEN length;
  DAT_PZ_HANDLE pz_handle;
  DAT_MEM_PRIV_FLAGS mem_priv;
  DAT_LMR_CONTEXT lmr_context;
  DAT_RMR_CONTEXT rmr_context;
  DAT_VLEN registered_size;
  DAT_VADDR registered_address;
};

struct RmrParam {
  DAT_IA_HANDLE ia_handle;
  DAT_PZ_HANDLE pz_handle;
  Triplet lmr_triplet;
  DAT_MEM_PRIV_FLAGS mem_priv;
  DAT_RMR_CONTEXT rmr_context;
};

struct CnoParam {
  DAT_IA_HANDLE ia_handle;
  DAT_OS_WAIT_PROXY_AGENT agent;
};

// Only the state differs from 2.0, in value.
struct SrqParam : DAT_SRQ_PARAM {};

static_assert(sizeof(Triplet) == 24 && sizeof(Event) == 48 && sizeof(EpAttr) == 104 &&
              sizeof(EpParam) == 192);
static_assert(sizeof(IaAttr) == 688 && sizeof(ProviderAttr) == 504 && sizeof(LmrParam) == 80);
static_assert(sizeof(RmrParam) == 48 && sizeof(CnoParam) == 24 && sizeof(SrqParam) == sizeof(DAT_SRQ_PARAM));

constexpr bool fits(DAT_VLEN length) { return length <= UINT32_MAX; }

DAT_EP_STATE to_v1(DAT_EP_STATE state);
EpParam to_v1(const DAT_EP_PARAM& param);
IaAttr to_v1(const DAT_IA_ATTR& attr);
ProviderAttr to_v1(const DAT_PROVIDER_ATTR& attr);
LmrParam to_v1(const DAT_LMR_PARAM& param);
RmrParam to_v1(const DAT_RMR_PARAM& param);
CnoParam to_v1(const DAT_CNO_PARAM& param);
SrqParam to_v1(const DAT_SRQ_PARAM& param);

// For the events that `to_v1` does not handle in line.
Event uncommon_to_v1(const DAT_EVENT& event);

inline void to_v1(const DAT_EVENT& event, Event& result) {
  const DAT_DTO_COMPLETION_EVENT_DATA& dto = event.event_data.dto_completion_event_data;
  if (event.event_number != DAT_DTO_COMPLETION_EVENT || dto.status != DAT_DTO_SUCCESS) [[unlikely]] {
    result = uncommon_to_v1(event);
    return;
  }
  result.event_number = DAT_DTO_COMPLETION_EVENT;
  result.evd_handle = event.evd_handle;
  result.data.dto = {dto.ep_handle, dto.user_cookie, DAT_DTO_SUCCESS, dto.transfered_length};
}

// Drops the bits that 1.2 does not define, as stock ignores them.
DAT_EP_PARAM_MASK ep_mask_from_v1(uint64_t mask);

// Every bit of an adapter's mask in 1.2.
inline constexpr uint64_t ia_fields = DAT_IA_FIELD_ALL >> 3;

// Translates the members that `mask`, a 2.0 one, selects. Empty if one has no value in 2.0.
std::optional<DAT_EP_ATTR> from_v1(const EpAttr& attr, DAT_EP_PARAM_MASK mask = DAT_EP_FIELD_ALL);
std::optional<DAT_EP_PARAM> from_v1(const EpParam& param, DAT_EP_PARAM_MASK mask);

}  // namespace dapple::v1
