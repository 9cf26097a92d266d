// Endpoint attributes: defaults, limits, and which of them dat_ep_modify changes.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include "dapl/transport/transport.h"

namespace dapple {

// Accepted as hints: no provider has more than one class of service.
inline constexpr uint32_t known_qos =
    DAT_QOS_HIGH_THROUGHPUT | DAT_QOS_LOW_LATENCY | DAT_QOS_ECONOMY | DAT_QOS_PREMIUM;

[[nodiscard]] inline bool is_datagram_service(const DAT_EP_ATTR& attributes) noexcept {
  uint32_t type = 0;  // The extension's value lies outside the enumeration.
  std::memcpy(&type, &attributes.service_type, sizeof type);
  return type == DAT_IB_SERVICE_TYPE_UD;
}

// Whether a common service point can speak it.
inline bool is_supported(const DAT_COMM& comm) noexcept {
  return comm.domain == AF_INET && comm.type == SOCK_STREAM &&
         (comm.protocol == 0 || comm.protocol == IPPROTO_TCP);
}

DAT_EP_ATTR default_attributes(const DeviceInfo& device) noexcept;

// Turns what a client asked for into what the endpoint gets, or refuses it.
[[nodiscard]] DAT_RETURN fit_attributes(const DeviceInfo& device, DAT_EP_ATTR& attributes) noexcept;

// Copies the fields that the mask names.
void merge_attributes(const DAT_EP_ATTR& from, DAT_EP_PARAM_MASK mask, DAT_EP_ATTR& to) noexcept;

// The most segments that a request of any kind may have.
uint32_t request_segments(const DAT_EP_ATTR& attributes) noexcept;

}  // namespace dapple
