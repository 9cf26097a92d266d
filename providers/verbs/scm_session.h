// One TCP connection of the socket connection manager. It never waits for the peer.
#pragma once

#include <optional>

#include "base/fd.h"
#include "dapl/transport/transport.h"
#include "providers/verbs/scm_wire.h"

namespace dapple::verbs::scm {

// Everything is [adapter].
class Session {
 public:
  // Each of these may destroy the session.
  class Party {
   public:
    // The connection request, or the answer to ours.
    virtual void on_message(const Message& message) = 0;
    // The peer has confirmed our reply.
    virtual void on_ready() noexcept {}
    // Nothing follows this.
    virtual void on_loss(Ending ending) noexcept = 0;

   protected:
    ~Party() = default;
  };

  // Connects, and sends the connection request.
  Session(Reactor& reactor, Party& party, sockaddr_in remote, const Message& connection_request);
  // Takes an accepted socket. Until `watch_for`, its owner must call `read_message` when it is readable.
  Session(Party& party, Fd socket, sockaddr_in remote);

  void read_message();
  void watch_for(Reactor& reactor, Party& party);
  void hand_to(Party& party) noexcept { party_ = &party; }

  // A send that fails is reported later, as a loss.
  void answer(Message message, uint16_t peer_version) noexcept;
  void confirm() noexcept;
  void say_goodbye() noexcept;

  [[nodiscard]] bool is_open() const noexcept { return state_ != State::closed; }
  [[nodiscard]] sockaddr_in remote_address() const noexcept { return remote_; }
  [[nodiscard]] sockaddr_in local_address() const noexcept;

 private:
  enum class State { connecting, awaiting_message, deliberating, awaiting_ready, connected, closed };

  void on_events();
  void finish_connecting() noexcept;
  void read_ready() noexcept;
  // Returns false if nothing came, or the session has been lost.
  bool receive(size_t up_to) noexcept;
  void send(std::span<const std::byte> bytes) noexcept;
  void lose(Ending ending) noexcept;

  Party* party_;
  State state_;
  bool active_;
  int connect_error_ = 0;
  sockaddr_in remote_;
  Message connection_request_;
  // One byte more than a message, so that excess shows.
  std::array<std::byte, longest_message + 1> input_{};
  size_t input_size_ = 0;
  Fd socket_;
  std::optional<Watch> watch_;
};

// Non-blocking, and able to share a port with connections that are winding down.
Fd open_socket();

}  // namespace dapple::verbs::scm
