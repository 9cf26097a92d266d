// One TCP connection of the socket connection manager.
#pragma once

#include <optional>

#include "base/fd.h"
#include "providers/verbs/session.h"

namespace dapple::verbs::scm {

class SocketSession final : public Session {
 public:
  // Connects, and sends the connection request.
  SocketSession(Reactor& reactor, Party& party, sockaddr_in remote, const Message& connection_request);
  // Takes an accepted socket. Until `watch`, its owner must call `read_message` when it is readable.
  SocketSession(Party& party, Fd socket, sockaddr_in remote);

  void read_message();
  void watch(Reactor& reactor);

  void answer(Message message, uint16_t peer_version) noexcept override;
  void confirm() noexcept override;
  void say_goodbye() noexcept override;

  [[nodiscard]] bool is_open() const noexcept override { return state_ != State::closed; }
  [[nodiscard]] uint16_t local_port() const noexcept override { return ntohs(local_address().sin_port); }
  [[nodiscard]] sockaddr_in remote_address() const noexcept { return remote_; }

 private:
  enum class State { connecting, awaiting_message, deliberating, awaiting_ready, connected, closed };

  [[nodiscard]] sockaddr_in local_address() const noexcept;
  void on_events();
  void finish_connecting() noexcept;
  void read_ready() noexcept;
  // Returns false if nothing came, or the session has been lost.
  bool receive(size_t up_to) noexcept;
  void send(std::span<const std::byte> bytes) noexcept;
  void lose(Ending ending) noexcept;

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
