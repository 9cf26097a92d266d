#include "providers/net/tcp.h"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/network.h"
#include "base/valgrind.h"

namespace dapple::net::tcp {
namespace {

void set_option(int socket, int level, int name, int value) noexcept {
  setsockopt(socket, level, name, &value, sizeof value);
}

Fd make_socket(DAT_RETURN_SUBTYPE purpose) {
  Fd made{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!made) throw_exhausted("socket", errno, purpose);
  return made;
}

bool bind_to(int socket, const sockaddr_in& address) noexcept {
  return bind(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

long outcome(long result) noexcept { return result < 0 ? -errno : result; }

int send_flags(bool more) noexcept { return MSG_NOSIGNAL | (more ? MSG_MORE : 0); }

msghdr message_of(std::span<const iovec> pieces) noexcept {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(pieces.data());
  message.msg_iovlen = pieces.size();
  return message;
}

// A stopped peer that is short of memory drops a segment, yet answers each of its ever rarer retransmissions.
// Without a route those are never sent, so an answer must also have come within one timeout.
bool answers_retransmissions(const tcp_info& info) noexcept {
  const uint32_t reply_ms = 100 + 2 * info.tcpi_rtt / 1000;
  const uint32_t timeout_ms = info.tcpi_rto / 1000 * 5 / 4;  // The kernel's long timers run late.
  const bool answered = info.tcpi_last_ack_recv <= info.tcpi_last_data_sent;
  return info.tcpi_state != TCP_SYN_SENT && (answered || info.tcpi_last_data_sent < reply_ms) &&
         info.tcpi_last_ack_recv <= timeout_ms + reply_ms;
}

}  // namespace

Fd listen(const sockaddr_in& address) {
  Fd port = make_socket(DAT_RESOURCE_DEVICE);
  set_option(port.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(port.get(), IPPROTO_IP, IP_FREEBIND, 1);  // The interface may have lost its address for a while.
  if (bind_to(port.get(), address) && ::listen(port.get(), INT_MAX) == 0) return port;
  if (errno == EADDRINUSE || errno == EACCES) return {};
  throw_exhausted("listen", errno, DAT_RESOURCE_DEVICE);
}

Fd bound_to(in_addr host) {
  Fd made = make_socket(DAT_RESOURCE_TEP);
  // Chosen later, the port need only be unique for its peer.
  set_option(made.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  set_option(made.get(), SOL_SOCKET, SO_REUSEADDR, 1);  // Its port stays free as a qualifier.
  if (!bind_to(made.get(), socket_address(host))) throw_exhausted("bind", errno, DAT_RESOURCE_TEP);
  return made;
}

int start_connecting(int socket, const sockaddr_in& peer) noexcept {
  const bool made = connect(socket, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) == 0;
  return made || errno == EINPROGRESS ? 0 : errno;
}

uint16_t local_port(int socket) noexcept {
  sockaddr_in local{};
  socklen_t size = sizeof local;
  getsockname(socket, reinterpret_cast<sockaddr*>(&local), &size);
  return ntohs(local.sin_port);
}

in_addr peer_host(int socket) noexcept {
  sockaddr_in peer{};
  socklen_t size = sizeof peer;
  getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size);
  return peer.sin_addr;
}

// TCP_USER_TIMEOUT would also end a connection whose peer is alive but stopped with a full buffer.
void prepare(int socket, std::chrono::seconds silence_limit) noexcept {
  constexpr int tcp_rto_max_ms = 44;  // Since Linux 6.15; it also spaces the probes of a full buffer.
  const int interval = std::max(1, static_cast<int>(silence_limit.count() / 5));
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 127);
  set_option(socket, IPPROTO_TCP, tcp_rto_max_ms, std::min(interval * 2, 120) * 1000);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

long send(int socket, Bytes bytes, bool more) noexcept {
  return outcome(syscall(SYS_sendto, socket, bytes.data(), bytes.size(), send_flags(more), nullptr, 0));
}

long send(int socket, std::span<const iovec> pieces, bool more) noexcept {
  const msghdr message = message_of(pieces);
  return outcome(syscall(SYS_sendmsg, socket, &message, send_flags(more)));
}

void push(int socket) noexcept { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

long receive(int socket, std::span<std::byte> into) noexcept {
  return outcome(syscall(SYS_recvfrom, socket, into.data(), into.size(), 0, nullptr, nullptr));
}

long receive(int socket, std::span<const iovec> into) noexcept {
  msghdr message = message_of(into);
  return outcome(syscall(SYS_recvmsg, socket, &message, 0));
}

long discard(int socket, size_t length) noexcept {
  if (valgrind::is_running) {  // It does not know that nothing is written.
    static std::array<std::byte, 1 << 16> sink;
    return outcome(syscall(SYS_recvfrom, socket, sink.data(), std::min(length, sink.size()), MSG_TRUNC,
                           nullptr, nullptr));
  }
  return outcome(syscall(SYS_recvfrom, socket, nullptr, length, MSG_TRUNC, nullptr, nullptr));
}

bool means_peer_left(long error) noexcept { return error == ECONNRESET || error == EPIPE; }

// Unread input would turn the closing into a reset, which drops what the kernel has yet to send.
void hang_up(int socket) noexcept {
  discard(socket, INT_MAX);
  shutdown(socket, SHUT_WR);
}

Health health(int socket) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return {.owes_reply = (info.tcpi_unacked != 0 && !answers_retransmissions(info)) || info.tcpi_probes >= 2,
          .silence = std::chrono::milliseconds{std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)}};
}

}  // namespace dapple::net::tcp
