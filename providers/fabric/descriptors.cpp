#include "providers/fabric/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fd.h"
#include "base/log.h"

namespace dapple::fabric {
namespace {

// Searches look at descriptors that other threads open and close at will. The raw calls keep sanitizers
// from taking that for a race.
template <class Value>
bool get_option(int fd, int level, int name, Value& value) noexcept {
  socklen_t size = sizeof value;
  return syscall(SYS_getsockopt, fd, level, name, &value, &size) == 0;
}

template <class Value>
void set_option(int fd, int level, int name, const Value& value) noexcept {
  setsockopt(fd, level, name, &value, sizeof value);
}

bool survives_exec(int fd) noexcept { return syscall(SYS_fcntl, fd, F_GETFD) == 0; }
void close_on_exec(int fd) noexcept { syscall(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC); }

bool same(const sockaddr_in& left, const sockaddr_in& right) noexcept {
  return left.sin_family == right.sin_family && left.sin_port == right.sin_port &&
         left.sin_addr.s_addr == right.sin_addr.s_addr;
}

// Claimed sockets are close-on-exec.
bool is_unclaimed_at(int fd, const sockaddr_in& address) noexcept {
  sockaddr_in local{};
  socklen_t size = sizeof local;
  int type = 0;
  return survives_exec(fd) && syscall(SYS_getsockname, fd, &local, &size) == 0 && same(local, address) &&
         get_option(fd, SOL_SOCKET, SO_TYPE, type) && type == SOCK_STREAM;
}

bool is_listening(int fd) noexcept {
  int listening = 0;
  return get_option(fd, SOL_SOCKET, SO_ACCEPTCONN, listening) && listening != 0;
}

// Unlike getpeername, this works before a connection is made and after it is reset.
bool has_peer(int fd, const sockaddr_in& address) noexcept {
  sockaddr_in peer{};
  return get_option(fd, SOL_SOCKET, SO_PEERNAME, peer) && same(peer, address);
}

// Or -1.
int lowest_free_descriptor() noexcept {
  const Fd probe{eventfd(0, EFD_CLOEXEC)};
  return probe.get();
}

// The first descriptor that `matches`, or -1.
template <class Predicate>
int find_descriptor(Predicate matches) noexcept {
  const Fd folder{open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (!folder) {
    const int limit = std::min(getdtablesize(), 1 << 20);
    for (int fd = 0; fd < limit; ++fd) {
      if (matches(fd)) return fd;
    }
    return -1;
  }
  alignas(dirent64) std::array<char, 4096> entries;
  for (ssize_t size = 0; (size = getdents64(folder.get(), entries.data(), entries.size())) > 0;) {
    for (const char* at = entries.data(); at < entries.data() + size;) {
      const char* const name = at + offsetof(dirent64, d_name);
      const auto fd = static_cast<int>(std::strtol(name, nullptr, 10));
      if (*name != '.' && matches(fd)) return fd;
      unsigned short length = 0;
      std::memcpy(&length, at + offsetof(dirent64, d_reclen), sizeof length);
      at += length;
    }
  }
  return -1;
}

// A new descriptor is nearly always just below the lowest free one.
template <class Predicate>
int find_new_descriptor(Predicate matches) noexcept {
  const int lowest_free = lowest_free_descriptor();
  for (int fd = lowest_free - 1; fd >= std::max(0, lowest_free - 16); --fd) {
    if (matches(fd)) return fd;
  }
  return find_descriptor(matches);
}

// libfabric signals through socket pairs, and watches one end of each. Given a name, that end can be
// recognised from the other. Nobody can connect to the name.
void close_partner_on_exec(int end) noexcept {
  int domain = 0;
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size = sizeof name;
  if (!get_option(end, SOL_SOCKET, SO_DOMAIN, domain) || domain != AF_UNIX ||
      syscall(SYS_bind, end, &name, sizeof name.sun_family) != 0 ||
      syscall(SYS_getsockname, end, &name, &size) != 0) {
    return;
  }
  const auto is_partner = [&](int fd) {
    sockaddr_un peer{};
    socklen_t peer_size = sizeof peer;
    return survives_exec(fd) && syscall(SYS_getpeername, fd, &peer, &peer_size) == 0 && peer_size == size &&
           std::memcmp(&peer, &name, size) == 0;
  };
  const int partner = is_partner(end + 1) ? end + 1 : find_descriptor(is_partner);
  if (partner >= 0) close_on_exec(partner);
}

}  // namespace

bool has_free_descriptor() noexcept { return lowest_free_descriptor() >= 0; }

void close_epoll_tree_on_exec(int epoll) noexcept {
  close_on_exec(epoll);
  std::array<char, 2048> text{};
  std::snprintf(text.data(), text.size(), "/proc/thread-self/fdinfo/%d", epoll);
  {
    const Fd file{open(text.data(), O_RDONLY | O_CLOEXEC)};
    text.fill(0);
    if (!file || read(file.get(), text.data(), text.size() - 1) <= 0) return;
  }
  for (const char* line = text.data(); (line = std::strstr(line, "tfd:")) != nullptr;) {
    line += std::strlen("tfd:");
    const auto member = static_cast<int>(std::strtol(line, nullptr, 10));
    if (!survives_exec(member)) continue;
    close_epoll_tree_on_exec(member);
    close_partner_on_exec(member);
  }
}

Socket::Socket(Socket&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}

Socket& Socket::operator=(Socket&& other) noexcept {
  close_in_forked_child(std::exchange(fd_, std::exchange(other.fd_, -1)), false);
  return *this;
}

Socket::~Socket() { close_in_forked_child(fd_, false); }

Socket Socket::claim(const sockaddr_in& local, const std::optional<sockaddr_in>& peer) noexcept {
  Socket socket;
  socket.fd_ = find_new_descriptor(
      [&](int fd) { return is_unclaimed_at(fd, local) && (peer ? has_peer(fd, *peer) : is_listening(fd)); });
  if (!socket) {
    log(Level::warning,
        "dapple-net: a socket of libfabric's was not found; DAPPLE_NET_TIMEOUT will not apply to it");
    return socket;
  }
  close_on_exec(socket.fd_);
  close_in_forked_child(socket.fd_, true);
  return socket;
}

// TCP_USER_TIMEOUT would also end a connection whose peer is alive but stopped with a full buffer.
void Socket::probe_within(std::chrono::seconds limit) const noexcept {
  constexpr int tcp_rto_max_ms = 44;  // Since Linux 6.15; it also spaces the probes of a full buffer.
  const int interval = std::max(1, static_cast<int>(limit.count() / 5));
  set_option(fd_, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(fd_, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(fd_, IPPROTO_TCP, TCP_KEEPCNT, 127);
  set_option(fd_, IPPROTO_TCP, tcp_rto_max_ms, std::min(interval * 2, 120) * 1000);
  set_option(fd_, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void Socket::cork(bool corked) const noexcept { set_option(fd_, IPPROTO_TCP, TCP_CORK, int{corked}); }

Socket::Health Socket::health() const noexcept {
  tcp_info info{};
  if (!get_option(fd_, IPPROTO_TCP, TCP_INFO, info)) return {};
  return {.hung_up = info.tcpi_state == TCP_CLOSE,
          .owes_reply = info.tcpi_unacked != 0 || info.tcpi_probes >= 2,
          .silence = std::chrono::milliseconds{std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)}};
}

// Accepted sockets inherit the timeout, which also tells them from any of the consumer's on the same port.
void Socket::guard_against_strays(std::chrono::seconds limit) const noexcept {
  set_option(fd_, SOL_SOCKET, SO_RCVTIMEO, timeval{.tv_sec = 0, .tv_usec = 1});
  set_option(fd_, IPPROTO_TCP, TCP_DEFER_ACCEPT, static_cast<int>(limit.count()));
}

void Socket::stop_listening() const noexcept { shutdown(fd_, SHUT_RDWR); }

bool Socket::drop_strays(const sockaddr_in& address, std::chrono::seconds age,
                         const std::function<void()>& progress) const noexcept {
  timeval mark{};
  if (!get_option(fd_, SOL_SOCKET, SO_RCVTIMEO, mark)) return false;
  const auto is_stray = [&](int fd) {
    timeval timeout{};
    return is_unclaimed_at(fd, address) && get_option(fd, SOL_SOCKET, SO_RCVTIMEO, timeout) &&
           timeout.tv_sec == 0 && timeout.tv_usec == mark.tv_usec;
  };
  const auto cookie_of = [](int fd) {
    uint64_t cookie = 0;
    get_option(fd, SOL_SOCKET, SO_COOKIE, cookie);
    return cookie;
  };

  bool younger = false;
  find_descriptor([&](int fd) {
    tcp_info info{};
    if (!is_stray(fd) || !get_option(fd, IPPROTO_TCP, TCP_INFO, info)) return false;
    if (std::chrono::milliseconds{info.tcpi_last_data_recv} < age) {
      younger = true;
      return false;
    }
    const uint64_t cookie = cookie_of(fd);
    shutdown(fd, SHUT_RDWR);
    progress();
    // libfabric forgets a socket on which a request stopped half way.
    if (is_stray(fd) && cookie_of(fd) == cookie) close(fd);
    return false;
  });
  return younger;
}

}  // namespace dapple::fabric
