// The UD extension's connection events, which hold more than an Event has fields for.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include "dapl/transport/event.h"

namespace dapple {

// What an Event holds for these: the usual data, and in the words that it leaves free, the rest. Of the
// peer's address only the start fits, which in every form says where the peer is.
struct DatagramOutcome {
  DAT_CONNECTION_EVENT_DATA connection;
  uint32_t queue_number;
  uint32_t record;
  uint64_t address_start;
};

// Makes a stored connection request into a datagram endpoint's.
void mark_as_for_datagrams(Event& event) noexcept;
// An Event has no room for an address handle. This spreads one out as the client expects it.
void unpack_datagram_event(const Event& stored, DAT_EVENT& event) noexcept;

}  // namespace dapple
