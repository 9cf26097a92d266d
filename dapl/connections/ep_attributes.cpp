#include "dapl/connections/ep_attributes.h"

#include <algorithm>

#include "base/status.h"

namespace dapple {
namespace {

// Stock's defaults.
constexpr uint32_t default_depth = 16;
constexpr uint32_t default_segments = 4;
constexpr uint32_t default_reads = 4;
// Clients ask for depths up to this without looking at the adapter, and get what the device has.
constexpr uint32_t largest_blind_depth = 65536;

DAT_COUNT at_most(uint32_t wanted, uint32_t limit) { return static_cast<DAT_COUNT>(std::min(wanted, limit)); }

// Zero stands for `usual`. Above `limit` the count is lowered, and above `refused_above` it is refused.
bool fit_count(DAT_COUNT& count, uint32_t usual, uint32_t limit, uint32_t refused_above) {
  const auto wanted = static_cast<uint32_t>(count);
  if (count < 0 || wanted > refused_above) return false;
  count = at_most(wanted == 0 ? usual : wanted, limit);
  return true;
}

}  // namespace

DAT_EP_ATTR default_attributes(const DeviceInfo& device) noexcept {
  DAT_EP_ATTR attributes{};
  attributes.service_type = DAT_SERVICE_TYPE_RC;
  attributes.max_message_size = attributes.max_rdma_size = device.max_message_size;
  attributes.max_recv_dtos = attributes.max_request_dtos = at_most(default_depth, device.max_queue_depth);
  attributes.max_recv_iov = attributes.max_request_iov = attributes.max_rdma_write_iov =
      at_most(default_segments, device.max_segments);
  attributes.max_rdma_read_iov = at_most(default_segments, device.max_read_segments);
  attributes.max_rdma_read_in = at_most(default_reads, device.max_reads_in);
  attributes.max_rdma_read_out = at_most(default_reads, device.max_reads_out);
  attributes.srq_soft_hw = DAT_HW_DEFAULT;
  return attributes;
}

DAT_RETURN fit_attributes(const DeviceInfo& device, DAT_EP_ATTR& attributes) noexcept {
  if (is_datagram_service(attributes) ? !device.datagrams : attributes.service_type != DAT_SERVICE_TYPE_RC) {
    return error(DAT_MODEL_NOT_SUPPORTED);
  }
  const uint32_t deepest = std::max(device.max_queue_depth, largest_blind_depth);
  const bool acceptable =
      fit_count(attributes.max_recv_dtos, default_depth, device.max_queue_depth, deepest) &&
      fit_count(attributes.max_request_dtos, default_depth, device.max_queue_depth, deepest) &&
      fit_count(attributes.max_recv_iov, default_segments, device.max_segments, device.max_segments) &&
      fit_count(attributes.max_request_iov, default_segments, device.max_segments, device.max_segments) &&
      fit_count(attributes.max_rdma_read_in, 0, device.max_reads_in, INT32_MAX) &&
      fit_count(attributes.max_rdma_read_out, 0, device.max_reads_out, INT32_MAX);
  if (!acceptable) return bare(DAT_INVALID_PARAMETER);

  // Stock never reads the rest, so clients may leave it uninitialised.
  const auto fit_optional = [&](DAT_COUNT& count, uint32_t limit) {
    const auto usual = static_cast<uint32_t>(attributes.max_request_iov);
    if (!fit_count(count, usual, limit, device.max_segments)) count = at_most(usual, limit);
  };
  fit_optional(attributes.max_rdma_read_iov, device.max_read_segments);
  fit_optional(attributes.max_rdma_write_iov, device.max_segments);
  attributes.ep_transport_specific_count = attributes.ep_provider_specific_count = 0;
  attributes.ep_transport_specific = attributes.ep_provider_specific = nullptr;
  return DAT_SUCCESS;
}

void merge_attributes(const DAT_EP_ATTR& from, DAT_EP_PARAM_MASK mask, DAT_EP_ATTR& to) noexcept {
  const auto merge = [&](DAT_EP_PARAM_MASK field, auto member) {
    if ((mask & field) != 0) to.*member = from.*member;
  };
  merge(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, &DAT_EP_ATTR::service_type);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &DAT_EP_ATTR::max_message_size);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &DAT_EP_ATTR::max_rdma_size);
  merge(DAT_EP_FIELD_EP_ATTR_QOS, &DAT_EP_ATTR::qos);
  merge(DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &DAT_EP_ATTR::recv_completion_flags);
  merge(DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, &DAT_EP_ATTR::request_completion_flags);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &DAT_EP_ATTR::max_recv_dtos);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &DAT_EP_ATTR::max_request_dtos);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &DAT_EP_ATTR::max_recv_iov);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, &DAT_EP_ATTR::max_request_iov);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &DAT_EP_ATTR::max_rdma_read_in);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &DAT_EP_ATTR::max_rdma_read_out);
  merge(DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &DAT_EP_ATTR::srq_soft_hw);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV, &DAT_EP_ATTR::max_rdma_read_iov);
  merge(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, &DAT_EP_ATTR::max_rdma_write_iov);
}

uint32_t request_segments(const DAT_EP_ATTR& attributes) noexcept {
  return static_cast<uint32_t>(
      std::max({attributes.max_request_iov, attributes.max_rdma_read_iov, attributes.max_rdma_write_iov}));
}

}  // namespace dapple
