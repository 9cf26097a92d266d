#include "dapl/events/datagram_event.h"

namespace dapple {

void mark_as_for_datagrams(Event& event) noexcept {
  event.number = DAT_IB_UD_CONNECTION_REQUEST_EVENT;
  event.extension[0] = Event::word(DAT_IB_UD_CONNECT_REQUEST, DAT_OP_SUCCESS);
}

void unpack_datagram_event(const Event& stored, DAT_EVENT& event) noexcept {
  const auto outcome = std::bit_cast<DatagramOutcome>(stored.data);
  DAT_IB_EXTENSION_EVENT_DATA extension{};
  std::memcpy(&extension, stored.extension.data(), sizeof stored.extension[0]);
  extension.remote_ah.ah = reinterpret_cast<ibv_ah*>(stored.extension[1]);
  extension.remote_ah.qpn = outcome.queue_number;
  std::memcpy(&extension.remote_ah.ia_addr, &outcome.address_start, sizeof outcome.address_start);
  extension.context.as_64 = outcome.record;
  static_assert(sizeof extension <= sizeof event.event_extension_data);
  std::memcpy(event.event_extension_data, &extension, sizeof extension);
}

}  // namespace dapple
