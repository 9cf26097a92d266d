// What the tests need done through DAT 2.0. It is a library of its own, so that its calls bind to libdat2
// while the tests' bind to libdat.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <map>
#include <string>

namespace dapple::test12 {

// Members by name, as numbers.
using Members = std::map<std::string, uint64_t>;

// Each file compiles its own copy of these against its own version, so comparing the results checks the
// translation.
#define MEMBER(name) Members::value_type(#name, attributes.name)

template <class Attributes>
static Members adapter_members(const Attributes& attributes) {
  return {MEMBER(hardware_version_major),
          MEMBER(firmware_version_minor),
          MEMBER(max_eps),
          MEMBER(max_dto_per_ep),
          MEMBER(max_rdma_read_per_ep_in),
          MEMBER(max_rdma_read_per_ep_out),
          MEMBER(max_evds),
          MEMBER(max_evd_qlen),
          MEMBER(max_iov_segments_per_dto),
          MEMBER(max_lmrs),
          MEMBER(max_lmr_block_size),
          MEMBER(max_lmr_virtual_address),
          MEMBER(max_pzs),
          MEMBER(max_message_size),
          MEMBER(max_rdma_size),
          MEMBER(max_rmrs),
          MEMBER(max_rmr_target_address),
          MEMBER(max_srqs),
          MEMBER(max_ep_per_srq),
          MEMBER(max_recv_per_srq),
          MEMBER(max_iov_segments_per_rdma_read),
          MEMBER(max_iov_segments_per_rdma_write),
          MEMBER(max_rdma_read_in),
          MEMBER(max_rdma_read_out),
          MEMBER(max_rdma_read_per_ep_in_guaranteed),
          MEMBER(max_rdma_read_per_ep_out_guaranteed),
          MEMBER(num_transport_attr),
          MEMBER(num_vendor_attr)};
}

template <class Attributes>
static Members provider_members(const Attributes& attributes) {
  return {MEMBER(provider_version_major),
          MEMBER(lmr_mem_types_supported),
          MEMBER(iov_ownership_on_return),
          MEMBER(dat_qos_supported),
          MEMBER(is_thread_safe),
          MEMBER(max_private_data_size),
          MEMBER(ep_creator),
          MEMBER(pz_support),
          MEMBER(optimal_buffer_alignment),
          MEMBER(evd_stream_merging_supported[5][5]),
          MEMBER(srq_supported),
          MEMBER(srq_watermarks_supported),
          MEMBER(ep_recv_info_supported),
          MEMBER(lmr_sync_req),
          MEMBER(rdma_write_for_rdma_read_req)};
}

template <class Attributes>
static Members endpoint_members(const Attributes& attributes) {
  return {MEMBER(service_type),
          MEMBER(max_message_size),
          MEMBER(max_rdma_size),
          MEMBER(qos),
          MEMBER(recv_completion_flags),
          MEMBER(request_completion_flags),
          MEMBER(max_recv_dtos),
          MEMBER(max_request_dtos),
          MEMBER(max_recv_iov),
          MEMBER(max_request_iov),
          MEMBER(max_rdma_read_in),
          MEMBER(max_rdma_read_out),
          MEMBER(srq_soft_hw),
          MEMBER(max_rdma_read_iov),
          MEMBER(max_rdma_write_iov),
          MEMBER(ep_transport_specific_count),
          MEMBER(ep_provider_specific_count)};
}

#pragma GCC visibility push(default)

// These take handles that DAT 1.2 made: both libraries share one core.
Members newer_adapter_members(void* ia);
Members newer_provider_members(void* ia);
Members newer_endpoint_members(void* ep);

struct Invitation {
  sockaddr_in host;
  uint64_t qualifier;
  uint64_t address;
  uint32_t rmr_context;
};

// Connects, sends "from 2.0", writes "written" to the invitation's memory with immediate data, and
// disconnects once it has received "from 1.2". Returns whether all that worked.
bool visit_as_newer(char* adapter, Invitation invitation);

#pragma GCC visibility pop

}  // namespace dapple::test12
