// What the kernel's account of a connection says about the peer's host.
#include "providers/net/tcp.h"

#include <gtest/gtest.h>
#include <netinet/tcp.h>

#include "base/network.h"
#include "test/support/checks.h"

namespace dapple::test {
namespace {

tcp_info kernels_account(const Fd& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  require(getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0, "the kernel gives TCP_INFO");
  return info;
}

// Its buffer shrinks after it has offered a window, as under memory pressure.
TEST(TcpHealth, AReaderThatDropsASegmentButAnswersOwesNoReply) {
  const in_addr loopback{htonl(INADDR_LOOPBACK)};
  const Fd listener = net::tcp::listen(socket_address(loopback));
  const Fd writer = net::tcp::bound_to(loopback);
  ASSERT_EQ(net::tcp::start_connecting(writer.get(),
                                       socket_address(loopback, net::tcp::local_port(listener.get()))),
            0);
  Fd reader;
  eventually([&] {
    reader = Fd{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    return static_cast<bool>(reader);
  });
  const int tiny = 1;
  ASSERT_EQ(setsockopt(reader.get(), SOL_SOCKET, SO_RCVBUF, &tiny, sizeof tiny), 0);
  const std::array<std::byte, 4096> block{};
  while (net::tcp::send(writer.get(), block, false) > 0) {
  }

  eventually([&] {
    const bool owes_reply = net::tcp::health(writer.get()).owes_reply;
    const tcp_info info = kernels_account(writer);
    return info.tcpi_backoff != 0 && info.tcpi_last_ack_recv >= 200 && !owes_reply;
  });
}

}  // namespace
}  // namespace dapple::test
