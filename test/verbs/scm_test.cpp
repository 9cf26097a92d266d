// The socket connection manager against peers that are slow, old or wrong. The test plays them itself.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <list>

#include "test/support/side.h"
#include "test/verbs/environment.h"
#include "test/verbs/stock_message.h"

namespace dapple::test {
namespace {

const std::string ready{"\0\11\0\5", 4};
const std::string goodbye{"\0\0\xde\xad", 4};

class Socket {
 public:
  explicit Socket(int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) : fd_{fd} {
    require(fd >= 0, "there is a socket");
    const timeval limit{patience().count(), 0};
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  explicit Socket(const Address& to) : Socket{} {
    sockaddr_in address = to.host;
    address.sin_port = htons(static_cast<uint16_t>(to.qualifier + 1000));
    require(::connect(fd_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
            "the listener answers");
  }
  ~Socket() { close(fd_); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  Address listen(const Side& side) const {
    Address address = side.address(0);
    socklen_t size = sizeof address.host;
    require(bind(fd_, address.pointer(), size) == 0 && ::listen(fd_, 8) == 0 &&
                getsockname(fd_, address.pointer(), &size) == 0,
            "the socket listens");
    address.qualifier = ntohs(address.host.sin_port) - 1000U;
    return address;
  }
  [[nodiscard]] int accept() const { return accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC); }
  void hang_up() const { shutdown(fd_, SHUT_WR); }

  void put(const std::string& bytes) const {
    require(send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(bytes.size()),
            "it is sent");
  }
  // One recv, as stock reads. Empty if the other side has closed.
  [[nodiscard]] std::string get() const {
    std::string bytes(512, '\0');
    const ssize_t size = recv(fd_, bytes.data(), bytes.size(), 0);
    require(size >= 0 || errno == ECONNRESET, "the other side speaks or closes");
    return bytes.substr(0, size > 0 ? static_cast<size_t>(size) : 0);
  }

 private:
  int fd_;
};

std::string gid_of(const char* address) {
  std::string gid(16, '\0');
  inet_pton(AF_INET6, address, gid.data());
  return gid;
}

class Scm : public testing::Test {
 protected:
  [[nodiscard]] std::string data_of(DAT_CR_HANDLE request) const {
    DAT_CR_PARAM found{};
    ok(dat_cr_query(request, DAT_CR_FIELD_ALL, &found));
    return {static_cast<const char*>(found.private_data), static_cast<size_t>(found.private_data_size)};
  }
  void expect_still_serving() {
    const Endpoint client = side.endpoint();
    const Endpoint server = side.endpoint();
    connect(client, listener, server);
    expect_delivery(side, client, side, server);
  }

  const std::string own_gid = gid_of("::ffff:192.0.2.1");
  Side side{scm};
  Listener listener = side.listen();
  Endpoint endpoint = side.endpoint();
};

TEST_F(Scm, RequestAndConfirmationMayComeInFragments) {
  const Socket peer{listener.address};
  const std::string request = StockMessage{.gid = own_gid, .data = "in pieces"}.bytes();
  size_t sent = 0;
  for (const size_t end : {size_t{1}, size_t{4}, size_t{17}, size_t{148}, request.size()}) {
    expect_quiet(listener.evd);
    peer.put(request.substr(sent, end - sent));
    sent = end;
  }
  DAT_CR_HANDLE arrived = listener.next_request();
  EXPECT_EQ(data_of(arrived), "in pieces");
  ok(endpoint.accept(arrived, "whole"));
  const std::string reply = peer.get();
  EXPECT_EQ(reply.substr(0, 4), std::string("\0\11\0\2", 4));
  EXPECT_EQ(reply[32], 3) << "the smaller MTU";
  EXPECT_EQ(reply.substr(148), "whole");

  for (const char byte : ready) {
    expect_quiet(endpoint.connection);
    peer.put({byte});
  }
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  ok(endpoint.disconnect());
  EXPECT_EQ(peer.get(), goodbye);
}

TEST_F(Scm, ReplyMayComeInFragments) {
  const Socket server;
  ok(endpoint.connect(server.listen(side), "asking"));
  const Socket peer{server.accept()};
  const std::string request = peer.get();
  EXPECT_EQ(request.substr(148), "asking");
  EXPECT_EQ(request.substr(44, 2), "\xfe\x80") << "the port's first GID, which is stock's";
  EXPECT_EQ(request.substr(100, 16), own_gid) << "and a routable one beside it";

  const std::string reply = StockMessage{.operation = 2, .gid = own_gid, .data = "yes"}.bytes();
  peer.put(reply.substr(0, 149));
  expect_quiet(endpoint.connection);
  peer.put(reply.substr(149));
  const DAT_CONNECTION_EVENT_DATA event = endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_private_data(event.private_data, event.private_data_size, "yes");
  EXPECT_EQ(peer.get(), ready);
  peer.put(goodbye);
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Scm, SilentPeersHoldUpNobody) {
  std::list<Socket> silent;
  for (size_t size = 0; size < 148; size += 8)
    silent.emplace_back(listener.address).put(StockMessage{}.bytes().substr(0, size));
  const Socket unconfirming{listener.address};
  unconfirming.put(StockMessage{.gid = own_gid}.bytes());
  ok(endpoint.accept(listener.next_request()));
  expect_still_serving();

  ok(dat_psp_free(listener.handle));
  silent.front().put("x");  // The kernel still held this one, which learns of the end only by speaking.
  for (const Socket& socket : silent) EXPECT_EQ(socket.get(), "");
}

TEST_F(Scm, BadRequestsAreDroppedUnseen) {
  for (const std::string& bytes :
       {StockMessage{.version = 5}.bytes(), StockMessage{.operation = 2}.bytes(),
        StockMessage{.mtu = 9}.bytes(), StockMessage{.data = std::string(500, 'x')}.bytes(),
        StockMessage{}.bytes().substr(0, 100), std::string{"GET / HTTP/1.0\r\n\r\n"}}) {
    const Socket peer{listener.address};
    peer.put(bytes);
    peer.hang_up();
    EXPECT_EQ(peer.get(), "");
  }
  expect_empty(listener.evd);
  expect_still_serving();
}

TEST_F(Scm, BadRepliesEndTheAttempt) {
  const Socket server;
  const Address address = server.listen(side);
  for (const std::string& bytes : {StockMessage{.operation = 1}.bytes(), StockMessage{.operation = 4}.bytes(),
                                   StockMessage{.operation = 2, .gid = own_gid, .queue_type = 4}.bytes(),
                                   StockMessage{.operation = 2, .data = std::string(69, 'x')}.bytes(),
                                   std::string{"SSH-2.0\r\n"}, std::string{}}) {
    ok(endpoint.connect(address));
    const Socket peer{server.accept()};
    EXPECT_EQ(peer.get().size(), 148U);
    peer.put(bytes);
    peer.hang_up();
    endpoint.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    ok(dat_ep_reset(endpoint.handle));
  }
}

TEST_F(Scm, WrongConfirmationFailsTheAccept) {
  const Socket peer{listener.address};
  peer.put(StockMessage{.gid = own_gid}.bytes());
  ok(endpoint.accept(listener.next_request()));
  peer.put(goodbye);
  endpoint.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST_F(Scm, OldPeersGetTheHeaderThatTheyRead) {
  const Socket peer{listener.address};
  peer.put(StockMessage{.version = 7, .gid = own_gid, .mtu = 0, .data = "old", .long_header = true}.bytes());
  DAT_CR_HANDLE arrived = listener.next_request();
  EXPECT_EQ(data_of(arrived), "old");
  ok(endpoint.accept(arrived, "new"));
  EXPECT_EQ(peer.get().substr(150), "new");
}

TEST_F(Scm, RejectionEchoesTheRequest) {
  const Socket peer{listener.address};
  peer.put(StockMessage{.gid = own_gid, .data = "may I"}.bytes());
  std::string reason = "no";
  ok(dat_cr_reject(listener.next_request(), 2, reason.data()));
  const std::string answer = peer.get();
  EXPECT_EQ(answer.substr(0, 64),
            (StockMessage{.operation = 3, .gid = own_gid, .data = reason}.bytes().substr(0, 64)));
  EXPECT_EQ(answer.substr(148), reason);
}

}  // namespace
}  // namespace dapple::test
