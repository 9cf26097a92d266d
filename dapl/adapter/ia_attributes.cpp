// dat_ia_query.
#include "dapl/adapter/ia_attributes.h"

#include <algorithm>
#include <cstring>

#include "dapl/connections/ep_attributes.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"
#include "dapl/queues/queue.h"

namespace dapple {
namespace {

DAT_COUNT as_count(uint64_t value) { return static_cast<DAT_COUNT>(std::min<uint64_t>(value, INT32_MAX)); }
DAT_BOOLEAN as_boolean(bool value) { return value ? DAT_TRUE : DAT_FALSE; }

void copy_name(std::span<char> to, const std::string& name) { name.copy(to.data(), to.size() - 1); }

void describe_adapter(Ia& ia, DAT_IA_ATTR& out) {
  const DeviceInfo& device = ia.info();
  out = {};
  copy_name(out.adapter_name, device.name);
  copy_name(out.vendor_name, device.vendor);
  out.hardware_version_major = device.hardware_version;
  out.firmware_version_major = static_cast<uint32_t>(device.firmware_version >> 32);
  out.firmware_version_minor = static_cast<uint32_t>(device.firmware_version);
  out.ia_address_ptr = ia.address();
  out.max_eps = as_count(device.max_endpoints);
  out.max_dto_per_ep = as_count(device.max_queue_depth);
  out.max_rdma_read_per_ep_in = as_count(device.max_reads_in);
  out.max_rdma_read_per_ep_out = as_count(device.max_reads_out);
  out.max_evds = as_count(device.max_evds);
  out.max_evd_qlen = as_count(device.max_evd_length);
  out.max_iov_segments_per_dto = as_count(device.max_segments);
  out.max_lmrs = as_count(device.max_regions);
  out.max_lmr_block_size =
      static_cast<DAT_SEG_LENGTH>(std::min<uint64_t>(device.max_region_size, UINT32_MAX));
  out.max_lmr_virtual_address = UINT64_MAX;
  out.max_pzs = as_count(device.max_zones);
  out.max_message_size = device.max_message_size;
  out.max_rdma_size = device.max_message_size;
  out.max_rmrs = as_count(device.max_windows);
  out.max_rmr_target_address = UINT64_MAX;
  out.max_srqs = as_count(device.max_shared_queues);
  out.max_ep_per_srq = device.max_shared_queues != 0 ? out.max_eps : 0;
  out.max_recv_per_srq = as_count(device.max_shared_depth);
  out.max_iov_segments_per_rdma_read = as_count(device.max_read_segments);
  out.max_iov_segments_per_rdma_write = as_count(device.max_segments);
  out.max_rdma_read_in = as_count(uint64_t{device.max_reads_in} * device.max_endpoints);
  out.max_rdma_read_out = as_count(uint64_t{device.max_reads_out} * device.max_endpoints);
  out.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE;
  out.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
  out.zb_supported = as_boolean(device.zero_based);
  out.extension_supported = device.immediate_data ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE;
  out.extension_version = DAT_IB_EXTENSION_VERSION;
}

void describe_provider(Ia& ia, DAT_PROVIDER_ATTR& out) {
  const DeviceInfo& device = ia.info();
  // The merging table is declared const, so the structure cannot be assigned.
  std::memset(static_cast<void*>(&out), 0, sizeof out);
  std::array<DAT_BOOLEAN, sizeof out.evd_stream_merging_supported / sizeof(DAT_BOOLEAN)> every_pair{};
  every_pair.fill(DAT_TRUE);
  std::memcpy(reinterpret_cast<std::byte*>(&out) + offsetof(DAT_PROVIDER_ATTR, evd_stream_merging_supported),
              every_pair.data(), sizeof every_pair);

  copy_name(out.provider_name, ia.spec().name);
  out.provider_version_major = DAPPLE_VERSION_MAJOR;
  out.provider_version_minor = DAPPLE_VERSION_MINOR;
  out.dapl_version_major = ia.spec().api_major;
  out.dapl_version_minor = ia.spec().api_minor;
  out.lmr_mem_types_supported =
      static_cast<DAT_MEM_TYPE>(DAT_MEM_TYPE_VIRTUAL | DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL);
  out.iov_ownership_on_return = DAT_IOV_CONSUMER;
  out.dat_qos_supported = static_cast<DAT_QOS>(known_qos);
  out.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
      known_completion_flags & ~uint32_t{DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG});
  out.is_thread_safe = DAT_TRUE;
  out.rdma_write_for_rdma_read_req = as_boolean(device.read_sinks_need_remote_write);
  out.max_private_data_size = as_count(device.max_connect_data);
  out.ep_creator = DAT_PSP_CREATES_EP_IFASKED;
  out.pz_support = DAT_PZ_UNIQUE;
  out.optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT;
  const bool shared_queues = device.max_shared_queues != 0;
  out.srq_supported = as_boolean(shared_queues);
  out.srq_ep_pz_difference_supported = as_boolean(shared_queues && device.sharing_across_zones);
  // One bit for each of: the low, soft high and hard high watermarks; the two counts of each query.
  out.srq_watermarks_supported = shared_queues ? 0x111 : 0;
  out.srq_info_supported = shared_queues ? 0x11 : 0;
  out.ep_recv_info_supported = 0x11;
  out.rmr_scope_supported = device.one_link_windows ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ;
  out.ha_loadbalancing = DAT_HA_LB_NONE;
  out.num_provider_specific_attr = as_count(ia.named_attributes.size());
  out.provider_specific_attr = ia.named_attributes.data();
}

}  // namespace

std::vector<std::pair<std::string, std::string>> provider_attributes(const DeviceInfo& device) {
  const auto text = [](bool value) { return value ? "TRUE" : "FALSE"; };
  std::vector<std::pair<std::string, std::string>> attributes{
      {"DAT_EXTENSION_INTERFACE", "TRUE"},
      {DAT_IB_ATTR_COUNTERS, "TRUE"},
      {DAT_IB_ATTR_FETCH_AND_ADD, text(device.atomics)},
      {DAT_IB_ATTR_CMP_AND_SWAP, text(device.atomics)},
      {DAT_IB_ATTR_IMMED_DATA, text(device.immediate_data)},
      {"DAT_IB_RDMA_READ", text(device.max_reads_out != 0)},
      {"DAT_IB_TRANSPORT_MTU", std::to_string(device.mtu)},
  };
  attributes.insert(attributes.end(), device.attributes.begin(), device.attributes.end());
  return attributes;
}

DAT_RETURN api::ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask,
                         DAT_IA_ATTR* adapter, DAT_PROVIDER_ATTR_MASK provider_mask,
                         DAT_PROVIDER_ATTR* provider) {
  return control<Ia>(handle, [&](Ia& ia) -> DAT_RETURN {
    if ((adapter_mask & ~DAT_IA_ATTR_MASK{DAT_IA_FIELD_ALL}) != 0) return invalid_argument(3);
    if (adapter_mask != 0 && adapter == nullptr) return invalid_argument(4);
    if (provider_mask != 0 && provider == nullptr) return invalid_argument(6);
    if (async_evd != nullptr) *async_evd = ia.async_evd();
    if (adapter_mask != 0) describe_adapter(ia, *adapter);
    if (provider_mask != 0) describe_provider(ia, *provider);
    return DAT_SUCCESS;
  });
}

}  // namespace dapple
