// Why work fails, and the status that each reason gives.
#pragma once

#include <dat2/udat.h>

#include <cstdint>

namespace dapple {

// The first four are what a target tells an initiator, so their values are part of our protocols.
enum class Fault : uint32_t {
  remote_key = 1,  // The key does not grant the access, or the memory behind it has gone.
  receive_key,     // The same for the segments of the receive that a send meets.
  receive_length,  // That receive is too short.
  bad_request,
  local_key,  // The work's own segments are not granted, or have gone.
  local_length,
  bad_response,
  no_response,
  no_receive,
  device,
};

// Reads a peer's word for why it refused a request.
[[nodiscard]] constexpr Fault refusal_from(uint32_t word) noexcept {
  const Fault fault{word};
  return fault >= Fault::remote_key && fault < Fault::bad_request ? fault : Fault::bad_request;
}

// Whether the target's receive fails along with the request.
[[nodiscard]] constexpr bool spoils_receive(Fault fault) noexcept {
  return fault == Fault::receive_key || fault == Fault::receive_length;
}

[[nodiscard]] constexpr DAT_DTO_COMPLETION_STATUS status_of(Fault fault, bool of_receive) noexcept {
  switch (fault) {
    case Fault::remote_key: return DAT_DTO_ERR_REMOTE_ACCESS;
    case Fault::receive_key: return of_receive ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_REMOTE_RESPONDER;
    case Fault::receive_length: return of_receive ? DAT_DTO_ERR_LOCAL_LENGTH : DAT_DTO_ERR_REMOTE_RESPONDER;
    case Fault::bad_request: return DAT_DTO_ERR_REMOTE_RESPONDER;
    case Fault::local_key: return DAT_DTO_ERR_LOCAL_PROTECTION;
    case Fault::local_length: return DAT_DTO_ERR_LOCAL_LENGTH;
    case Fault::bad_response: return DAT_DTO_ERR_BAD_RESPONSE;
    case Fault::no_response: return DAT_DTO_ERR_TRANSPORT;
    case Fault::no_receive: return DAT_DTO_ERR_RECEIVER_NOT_READY;
    default: return DAT_DTO_ERR_LOCAL_EP;
  }
}

}  // namespace dapple
