// Preloaded, this makes shared memory's listeners look as they do from another container: absent.
// DAPPLE_TEST_PEERS says for which of the process's connections: "remote" for all, "mixed" for every second
// one, or a number for the first so many.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace {

bool is_next_unreachable() {
  static std::atomic<unsigned long> attempts;
  const char* peers = secure_getenv("DAPPLE_TEST_PEERS");
  if (peers == nullptr) return false;
  if (std::strcmp(peers, "mixed") == 0) return attempts++ % 2 == 0;
  return std::strcmp(peers, "remote") == 0 || attempts++ < std::strtoul(peers, nullptr, 10);
}

bool is_connected(int socket) {
  sockaddr_un peer{};
  socklen_t size = sizeof peer;
  return getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) int connect(int socket, const sockaddr* address,
                                                              socklen_t size) {
  const bool is_abstract =
      address->sa_family == AF_UNIX && reinterpret_cast<const sockaddr_un*>(address)->sun_path[0] == '\0';
  // The library's sockets never block, and a test's own do.
  if (is_abstract && (fcntl(socket, F_GETFL) & O_NONBLOCK) != 0 && !is_connected(socket) &&
      is_next_unreachable()) {
    errno = ECONNREFUSED;
    return -1;
  }
  return static_cast<int>(syscall(SYS_connect, socket, address, size));
}
