// Non-blocking TCP sockets. Every connection has one, whichever carrier moves its frames.
#pragma once

#include <netinet/in.h>
#include <sys/uio.h>

#include <chrono>
#include <span>

#include "base/fd.h"
#include "providers/net/wire.h"

namespace dapple::net::tcp {

// These two throw a Failure. The first gives no descriptor if the port is taken or forbidden.
[[nodiscard]] Fd listen(const sockaddr_in& address);
// A socket to connect from.
[[nodiscard]] Fd bound_to(in_addr host);

// Returns zero if the attempt is under way, or else the error.
[[nodiscard]] int start_connecting(int socket, const sockaddr_in& peer) noexcept;
[[nodiscard]] uint16_t local_port(int socket) noexcept;
[[nodiscard]] in_addr peer_host(int socket) noexcept;

// Has small packets leave at once, and the kernel probe an idle peer often enough for `health` to tell.
void prepare(int socket, std::chrono::seconds silence_limit) noexcept;

// Each returns a count or a negated error. None is a cancellation point or raises SIGPIPE.
// With `more`, the last packet waits for the next send to fill it, or for `push`.
long send(int socket, Bytes bytes, bool more = false) noexcept;
long send(int socket, std::span<const iovec> pieces, bool more) noexcept;
long receive(int socket, std::span<std::byte> into) noexcept;
long receive(int socket, std::span<const iovec> into) noexcept;
long discard(int socket, size_t length) noexcept;

void push(int socket) noexcept;

// Whether that error says no more than that the peer has closed its socket.
[[nodiscard]] bool means_peer_left(long error) noexcept;

// Ends the connection after what has been sent, even if a child between fork and exec shares the socket.
void hang_up(int socket) noexcept;

struct Health {
  bool owes_reply;  // The peer's kernel should have been heard from, whatever its process does.
  std::chrono::milliseconds silence;
};
[[nodiscard]] Health health(int socket) noexcept;

}  // namespace dapple::net::tcp
