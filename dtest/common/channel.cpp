#include "dtest/common/channel.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <thread>

namespace dapple::tool {
namespace {

void switch_on(const Socket& socket, int level, int option) {
  const int on = 1;
  if (setsockopt(socket.get(), level, option, &on, sizeof on) != 0) throw_errno("setsockopt");
}

// Accepted sockets inherit its options.
Socket tcp_socket() {
  Socket tcp{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!tcp) throw_errno("socket");
  switch_on(tcp, IPPROTO_TCP, TCP_NODELAY);
  switch_on(tcp, SOL_SOCKET, SO_KEEPALIVE);
  return tcp;
}

// Returns how many bytes a send or a receive moved.
size_t moved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  if (result == 0 || errno == EPIPE || errno == ECONNRESET) throw PeerGone{};
  if (errno == EAGAIN) throw Error{"the other side does not answer"};
  if (errno != EINTR) throw_errno("side channel");
  return 0;
}

bool closes_within(const Socket& socket, std::chrono::milliseconds patience) {
  pollfd state{socket.get(), POLLRDHUP, 0};
  return poll(&state, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace

sockaddr_in resolve(const std::string& host, uint16_t port) {
  addrinfo hints{};
  hints.ai_family = AF_INET;
  hints.ai_socktype = SOCK_STREAM;
  Owned<addrinfo*, freeaddrinfo> found;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, found.out()); error != 0) {
    throw Error{format("cannot resolve '%s': %s", host.c_str(), gai_strerror(error))};
  }
  sockaddr_in address{};
  std::memcpy(&address, found.get()->ai_addr, sizeof address);
  address.sin_port = htons(port);
  return address;
}

std::string address_text(const void* address) {
  const auto* v4 = static_cast<const sockaddr_in*>(address);
  const void* host = &v4->sin_addr;
  if (v4->sin_family == AF_INET6) host = &static_cast<const sockaddr_in6*>(address)->sin6_addr;
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(v4->sin_family, host, text.data(), text.size()) ? text.data() : "(not an IP address)";
}

Channel Channel::connect(const std::string& host, uint16_t port, std::chrono::milliseconds patience) {
  const sockaddr_in address = resolve(host, port);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (;;) {
    Socket tcp = tcp_socket();
    if (::connect(tcp.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return Channel{std::move(tcp)};
    }
    const int error = errno;
    if (error != ECONNREFUSED || std::chrono::steady_clock::now() >= deadline) {
      throw_errno(format("cannot connect to %s port %u", host.c_str(), port), error);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
  }
}

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("socketpair");
  return {Channel{Socket{ends[0]}}, Channel{Socket{ends[1]}}};
}

void Channel::write(const void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    done += moved(::send(socket_.get(), static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL));
  }
}

void Channel::read(void* data, size_t size) const {
  for (size_t done = 0; done < size;) {
    done += moved(recv(socket_.get(), static_cast<char*>(data) + done, size - done, 0));
  }
}

bool Channel::closed() const { return closes_within(socket_, {}); }

void Channel::hang_up(std::chrono::milliseconds patience) const {
  shutdown(socket_.get(), SHUT_WR);
  closes_within(socket_, patience);
}

void Channel::set_timeout(std::chrono::milliseconds timeout) const {
  const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  if (setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0)
    throw_errno("setsockopt");
}

Listener::Listener(uint16_t port, const std::string& host) : socket_{tcp_socket()} {
  switch_on(socket_, SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address = resolve(host, port);
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    const int error = errno;
    throw_errno(format("cannot listen on port %u", port), error);
  }
}

uint16_t Listener::port() const {
  sockaddr_in address{};
  socklen_t length = sizeof address;
  if (getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0)
    throw_errno("getsockname");
  return ntohs(address.sin_port);
}

Channel Listener::accept() const {
  for (;;) {
    if (Socket accepted{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)})
      return Channel{std::move(accepted)};
    if (errno != EINTR && errno != ECONNABORTED) throw_errno("accept");
  }
}

}  // namespace dapple::tool
