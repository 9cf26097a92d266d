// One handshake in stock's own messages, and then the connection's means of saying goodbye. scm carries it on
// a TCP socket and ucm in datagrams.
#pragma once

#include "dapl/transport/transport.h"
#include "providers/verbs/scm_wire.h"

namespace dapple::verbs::scm {

// Everything is [adapter], and nothing waits for the peer. Destruction abandons a handshake.
class Session : public Interface {
 public:
  // Each of these but `on_trouble` may destroy the session. None comes from within a call to it.
  class Party {
   public:
    // The connection request, or the answer to ours.
    virtual void on_message(const Message& message) = 0;
    // The peer has confirmed our reply.
    virtual void on_ready() noexcept {}
    // Says why, ahead of a loss.
    virtual void on_trouble(const Cause& /*cause*/) noexcept {}
    // Nothing follows this.
    virtual void on_loss(Ending ending) noexcept = 0;
    // Now and then, from a session that cannot itself tell whether the peer is alive.
    virtual void on_doubt() noexcept {}

   protected:
    ~Party() = default;
  };

  void hand_to(Party& party) noexcept { party_ = &party; }

  // A send that fails is reported later, as a loss.
  virtual void answer(Message message, uint16_t peer_version) noexcept = 0;
  virtual void confirm() noexcept = 0;
  virtual void say_goodbye() noexcept = 0;

  [[nodiscard]] virtual bool is_open() const noexcept = 0;
  [[nodiscard]] virtual uint16_t local_port() const noexcept = 0;

 protected:
  explicit Session(Party* party) noexcept : party_{party} {}

  Party* party_;
};

}  // namespace dapple::verbs::scm
