#include "dapl/connections/connection_log.h"

#include <cinttypes>
#include <cstdio>

#include "base/log.h"
#include "dapl/objects/address_text.h"

namespace dapple {
namespace {

using Subject = std::array<char, 256>;

// "dapple-shm: shm connection to 192.0.2.1 qualifier 7000 (process 812)"
Subject subject_of(const Connection& connection) noexcept {
  const LinkFacts& facts = connection.facts;
  std::array<char, 32> process{};
  if (facts.peer_process != 0)
    std::snprintf(process.data(), process.size(), " (process %d)", facts.peer_process);
  Subject subject{};
  std::snprintf(subject.data(), subject.size(), "%.64s: %s%sconnection %s %s %s %" PRIu64 "%s",
                connection.ia.spec().name.c_str(), facts.transport, *facts.transport != '\0' ? " " : "",
                connection.active ? "to" : "from", address_text(connection.remote.address).data(),
                connection.active ? "qualifier" : "port", connection.remote.qualifier, process.data());
  return subject;
}

}  // namespace

Cause usual_cause(Ending ending, DAT_EP_STATE state) noexcept {
  if (state == DAT_EP_STATE_COMPLETION_PENDING) {
    return {"accepting", "accept sooner, or give the peer's dat_ep_connect a longer timeout",
            "the peer has given up or gone"};
  }
  if (state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
    return {while_connected, see_peers_log, "the peer or the transport reported a fault"};
  switch (ending) {
    case Ending::rejected:
      return {while_awaiting_answer, "see that program's output", "the peer called dat_cr_reject"};
    case Ending::no_listener:
      return {while_connecting,
              "start the server first, and run datstat on its host to compare adapter, address and qualifier",
              "nobody listens there"};
    case Ending::unreachable:
      return {while_connecting, "check the address, and that both adapters are on one network",
              "the peer cannot be reached"};
    default:
      return {while_awaiting_answer, see_peers_log,
              "the peer has gone, has stopped listening, or has no room for the connection request"};
  }
}

void log_established(const Connection& connection) noexcept {
  if (!logs(Level::info)) return;
  const char* route = connection.facts.route;
  log(Level::info, "%s: DAT_CONNECTION_EVENT_ESTABLISHED%s%s", subject_of(connection).data(),
      *route != '\0' ? "; route: " : "", route);
}

void log_disconnected(const Connection& connection, bool by_peer) noexcept {
  if (!logs(Level::info)) return;
  log(Level::info, "%s: DAT_CONNECTION_EVENT_DISCONNECTED by %s", subject_of(connection).data(),
      by_peer ? "the peer" : "this side");
}

void log_failure(const Connection& connection, const char* event, const Cause& cause) noexcept {
  if (!logs(Level::error)) return;
  const DeviceInfo& device = connection.ia.info();
  log(Level::error, "%s, on %s (%s) %s %" PRIu64 ": %s while %s: %s%s%s", subject_of(connection).data(),
      device.name.c_str(), address_text(device.address).data(), connection.active ? "port" : "qualifier",
      connection.local_qualifier, event, cause.step(), cause.reason(), *cause.cure() != '\0' ? "; " : "",
      cause.cure());
}

}  // namespace dapple
