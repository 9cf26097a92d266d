// A process with an open adapter that does as the test says, and otherwise makes no DAT call.
#pragma once

#include <string>

#include "test/support/peer.h"

namespace dapple::test {

class Puppet : public Peer {
 public:
  enum class Verb {
    listen,  // Without answering.
    call,    // Without waiting for the answer.
    accept,
    connect,
    send,            // `size` bytes on endpoint number `index`, without waiting.
    receive,         // The same.
    finish_request,  // Takes a completion.
    finish_receive,  // The same.
    await_receive,   // The same, but the test goes on at once.
    poll_requests,   // Until the next order.
    poll_receives,   // The same.
    disconnect,
    nothing,
  };

  explicit Puppet(const PeerOptions& options = {}) : Peer{"puppet", options} { order(Verb::nothing); }

  void order(Verb verb, size_t index = 0, size_t size = 0, Where where = {}) const;
  [[nodiscard]] Address listen() const;
  void call(const Address& address) const;
  // Each gets its next endpoint.
  void connect_to(const Puppet& server) const;

  [[nodiscard]] std::string id() const { return std::to_string(pid()); }
};

}  // namespace dapple::test
