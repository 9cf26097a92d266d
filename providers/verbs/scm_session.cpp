#include "providers/verbs/scm_session.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/network.h"

namespace dapple::verbs::scm {

// Accepted sockets inherit these options.
Fd open_socket() {
  Fd fd = Fd::checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(fd.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

SocketSession::SocketSession(Reactor& reactor, Party& party, sockaddr_in remote,
                             const Message& connection_request)
    : Session{&party},
      state_{State::connecting},
      active_{true},
      remote_{remote},
      connection_request_{connection_request},
      socket_{open_socket()} {
  // A socket that failed to connect is reported as hung up, so that case too ends in `finish_connecting`.
  if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&remote), sizeof remote) != 0 &&
      errno != EINPROGRESS) {
    if (errno == EADDRNOTAVAIL || errno == ENOMEM || errno == ENOBUFS) throw_exhausted("connect");
    connect_error_ = errno;
  }
  watch_.emplace(reactor, socket_.get(), EPOLLOUT, [this](uint32_t) { on_events(); });
}

SocketSession::SocketSession(Party& party, Fd socket, sockaddr_in remote)
    : Session{&party},
      state_{State::awaiting_message},
      active_{false},
      remote_{remote},
      socket_{std::move(socket)} {}

void SocketSession::watch(Reactor& reactor) {
  watch_.emplace(reactor, socket_.get(), EPOLLIN, [this](uint32_t) { on_events(); });
}

sockaddr_in SocketSession::local_address() const noexcept {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

void SocketSession::on_events() {
  switch (state_) {
    case State::connecting: return finish_connecting();
    case State::awaiting_message: return read_message();
    case State::awaiting_ready: return read_ready();
    default:
      // In the other states the peer speaks only to say goodbye.
      input_size_ = 0;
      if (receive(input_.size())) lose(Ending::closed);
  }
}

void SocketSession::finish_connecting() noexcept {
  socklen_t size = sizeof connect_error_;
  if (connect_error_ == 0) getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &connect_error_, &size);
  connection_request_.sender = local_address();
  // With nobody listening, a local socket can be given the very port that it is calling, and reach itself.
  const bool reached_itself = connection_request_.sender.sin_port == remote_.sin_port &&
                              connection_request_.sender.sin_addr.s_addr == remote_.sin_addr.s_addr;
  if (connect_error_ == ECONNREFUSED || reached_itself) return lose(Ending::no_listener);
  if (connect_error_ != 0) {
    party_->on_trouble(Cause::of_error(
        "opening the TCP connection",
        "check the address, the route and firewalls; DAPL_SCM_NETDEV chooses the interface", connect_error_));
    return lose(connect_error_ == ECONNRESET ? Ending::refused : Ending::unreachable);
  }
  state_ = State::awaiting_message;
  watch_->set_events(EPOLLIN);
  std::array<std::byte, longest_message> buffer;
  send(encode(connection_request_, current_version, buffer));
}

bool SocketSession::receive(size_t up_to) noexcept {
  const ssize_t count = recv(socket_.get(), &input_[input_size_], up_to - input_size_, 0);
  if (count > 0) {
    input_size_ += static_cast<size_t>(count);
    return true;
  }
  if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    if (state_ == State::connected)
      party_->on_trouble(
          {while_connected, find_why_peer_ended, "the peer's process ended without disconnecting"});
    lose(active_ && state_ == State::awaiting_message ? Ending::refused : Ending::closed);
  }
  return false;
}

void SocketSession::read_message() {
  if (!receive(input_.size())) return;
  Message message;
  Decoded decoded = decode(std::span{input_}.first(input_size_), message);
  if (decoded.outcome == Decoded::incomplete) return;
  if (decoded.outcome == Decoded::complete &&
      (message.operation == Operation::connection_request) == active_) {
    decoded = {Decoded::invalid, "a message out of turn"};
  }
  if (decoded.outcome == Decoded::invalid) {
    party_->on_trouble({while_connecting, "name the same connection manager on both sides",
                        "the peer at TCP port %u sent %s", ntohs(remote_.sin_port), decoded.problem});
    return lose(Ending::refused);
  }
  state_ = State::deliberating;
  input_size_ = 0;
  party_->on_message(message);
}

void SocketSession::read_ready() noexcept {
  if (!receive(ready_message.size()) || input_size_ < ready_message.size()) return;
  // Its first half is a version, which stock does not always set to its own.
  if (!std::equal(ready_message.begin() + 2, ready_message.end(), input_.begin() + 2))
    return lose(Ending::closed);
  state_ = State::connected;
  party_->on_ready();
}

// A few hundred bytes always fit an otherwise empty socket. Stock needs each message in one piece.
void SocketSession::send(std::span<const std::byte> bytes) noexcept {
  if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(bytes.size())) {
    shutdown(socket_.get(), SHUT_RDWR);
  }
}

void SocketSession::answer(Message message, uint16_t peer_version) noexcept {
  if (!is_open()) return;
  message.sender = local_address();
  state_ = State::awaiting_ready;
  input_size_ = 0;
  std::array<std::byte, longest_message> buffer;
  send(encode(message, peer_version, buffer));
}

void SocketSession::confirm() noexcept {
  state_ = State::connected;
  send(ready_message);
}

void SocketSession::say_goodbye() noexcept {
  if (state_ == State::connected) send(goodbye_message);
}

void SocketSession::lose(Ending ending) noexcept {
  state_ = State::closed;
  watch_.reset();
  socket_.reset();
  party_->on_loss(ending);
}

}  // namespace dapple::verbs::scm
