// What stock's librdmacm provider adds to the connection manager's own protocol.
#pragma once

#include <array>

#include "dapl/transport/transport.h"

namespace dapple::verbs::cma {

inline constexpr uint32_t most_connect_data = 56;
inline constexpr uint32_t most_accept_data = 160;
inline constexpr uint32_t most_reject_data = 144;

// A consumer's rejection starts with the versions of the API and of stock's provider.
inline constexpr std::array reject_prefix{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};

// Never zero, which would ask for any free port.
uint16_t port_of(DAT_CONN_QUAL qualifier) noexcept;

struct Rejection {
  Ending ending;
  PrivateData reason;
};

// From the status and the data of RDMA_CM_EVENT_REJECTED.
Rejection read_rejection(int status, PrivateData data) noexcept;

}  // namespace dapple::verbs::cma
