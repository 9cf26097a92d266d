// The log's lines about connections. Calls are under the adapter's mutex.
#pragma once

#include "dapl/objects/ia.h"

namespace dapple {

// A connection, as its lines name it.
struct Connection {
  const Ia& ia;
  const Remote& remote;
  DAT_PORT_QUAL local_qualifier;
  bool active;  // This side asked for it.
  LinkFacts facts;
};

// For a transport that has given none.
Cause usual_cause(Ending ending, DAT_EP_STATE state) noexcept;

void log_established(const Connection& connection) noexcept;
void log_disconnected(const Connection& connection, bool by_peer) noexcept;
// `event` is the name of the one that the client gets.
void log_failure(const Connection& connection, const char* event, const Cause& cause) noexcept;

}  // namespace dapple
