// Programs that connect to a service point's socket and say nothing.
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <set>

#include "test/support/environment.h"
#include "test/support/side.h"

namespace dapple::test {
namespace {

constexpr size_t most_silent_callers = 128;  // As docs/limits.md says.

int socket_option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

std::set<int> listening_sockets() {
  std::set<int> found;
  for (int socket = 0; socket < 1024; ++socket) {
    if (socket_option(socket, SO_ACCEPTCONN) != 0) found.insert(socket);
  }
  return found;
}

class SilentCaller {
 public:
  explicit SilentCaller(int listening)
      : socket_{socket(socket_option(listening, SO_DOMAIN), socket_option(listening, SO_TYPE) | SOCK_CLOEXEC,
                       0)} {
    sockaddr_storage storage{};
    auto* name = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    require(getsockname(listening, name, &size) == 0 && ::connect(socket_, name, size) == 0, "it can call");
  }
  SilentCaller(const SilentCaller&) = delete;
  SilentCaller& operator=(const SilentCaller&) = delete;
  ~SilentCaller() { close(socket_); }

  [[nodiscard]] bool was_dropped() const {
    pollfd state{.fd = socket_, .events = POLLRDHUP, .revents = 0};
    return poll(&state, 1, 0) == 1;
  }

 private:
  int socket_;
};

TEST(SilentCallers, TheOldestMakeWayAndClientsGetIn) {
  const ScopedVariable no_timeouts{"DAPPLE_NET_TIMEOUT", "600"};
  TwoSides sides;
  const std::set<int> others = listening_sockets();
  const Listener listener = sides.server_side.listen();

  // The service point has a socket for each transport, or none with the RDMA connection manager.
  std::deque<std::deque<SilentCaller>> crowds;
  for (const int listening : listening_sockets()) {
    if (others.contains(listening)) continue;
    std::deque<SilentCaller>& callers = crowds.emplace_back();
    // On TCP the kernel would hold the callers back for a while. This is what happens afterwards.
    const int never = 0;
    setsockopt(listening, IPPROTO_TCP, TCP_DEFER_ACCEPT, &never, sizeof never);
    for (size_t index = 0; index < most_silent_callers; ++index) callers.emplace_back(listening);
    for (size_t oldest = 0; oldest < most_silent_callers; ++oldest) {
      callers.emplace_back(listening);
      eventually([&] { return callers[oldest].was_dropped(); });
    }
    for (size_t index = most_silent_callers; index < callers.size(); ++index) {
      EXPECT_FALSE(callers[index].was_dropped()) << index;
    }
  }

  const Endpoint client = sides.client_side.endpoint();
  const Endpoint server = sides.server_side.endpoint();
  connect(client, listener, server);
  expect_delivery(sides.client_side, client, sides.server_side, server);
  expect_empty(listener.evd);
}

}  // namespace
}  // namespace dapple::test
