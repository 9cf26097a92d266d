#include "test/net/network.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace dapple::test {
namespace {

std::string output_of(const std::string& command, Where where) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are the tests' own.
  FILE* const pipe = popen(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str(), "re");
  require(pipe != nullptr, "a shell starts", where);
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  if (pclose(pipe) != 0) fail("failed: " + command, where);
  return output;
}

sockaddr_in port_of(const Address& address) {
  sockaddr_in result = address.host;
  result.sin_port = htons(static_cast<uint16_t>(address.qualifier));
  return result;
}

int tcp_socket() {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return fd;
}

bool connect_to(int fd, const Address& to) {
  const sockaddr_in address = port_of(to);
  return ::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

void OwnNetwork::SetUp() {
  if (unshare(CLONE_NEWNET) != 0) GTEST_SKIP() << "this process may not create a network namespace";
  run("ip link set lo up");
  setenv("DAPPLE_TEST_IA", "dapple-net", 0);
  TearDown();
}

void OwnNetwork::TearDown() {
  unsetenv("DAPPLE_NETDEV");
  unsetenv("DAPPLE_NET_TIMEOUT");
}

void OwnNetwork::run(const std::string& command, Where where) { output_of(command, where); }

void OwnNetwork::filter(const std::string& rule, Where where) {
  run("nft 'add table ip test; add chain ip test in { type filter hook input priority 0; }; add rule ip test "
      "in " +
          rule + "'",
      where);
}

void OwnNetwork::stop_filtering(Where where) { run("nft delete table ip test", where); }

long OwnNetwork::filtered_packets(Where where) {
  const std::string rules = output_of("nft list table ip test", where);
  const std::string label = "counter packets ";
  const size_t place = rules.find(label);
  require(place != std::string::npos, "the rule has a counter", where);
  return std::stol(rules.substr(place + label.size()));
}

RawSocket RawSocket::connect(const Address& to, Where where) {
  RawSocket socket{tcp_socket()};
  require(connect_to(socket.fd_, to), "the port takes a connection", where);
  return socket;
}

bool RawSocket::can_connect(const Address& to) { return connect_to(RawSocket{tcp_socket()}.fd_, to); }

RawSocket RawSocket::listen(const Address& at, Where where) {
  RawSocket socket{tcp_socket()};
  const sockaddr_in address = port_of(at);
  require(bind(socket.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
              ::listen(socket.fd_, 8) == 0,
          "the port is free", where);
  return socket;
}

RawSocket::RawSocket(RawSocket&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}

RawSocket::~RawSocket() {
  if (fd_ >= 0) close(fd_);
}

void RawSocket::await_input(Where where) const {
  pollfd input{.fd = fd_, .events = POLLIN, .revents = 0};
  require(poll(&input, 1, static_cast<int>(patience().count()) * 1000) == 1, "the socket has input", where);
}

RawSocket RawSocket::accept(Where where) const {
  await_input(where);
  return RawSocket{accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC)};
}

void RawSocket::write(const std::string& bytes) const { send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

std::string RawSocket::read(size_t most, Where where) const {
  await_input(where);
  std::string bytes(most, '\0');
  const ssize_t count = recv(fd_, bytes.data(), most, 0);
  bytes.resize(count > 0 ? static_cast<size_t>(count) : 0);
  return bytes;
}

std::string RawSocket::read_exactly(size_t length, Where where) const {
  std::string bytes;
  while (bytes.size() < length) {
    const std::string more = read(length - bytes.size(), where);
    require(!more.empty(), "the socket stays open", where);
    bytes += more;
  }
  return bytes;
}

void RawSocket::await_close(Where where) const {
  while (!read(4096, where).empty()) {
  }
}

}  // namespace dapple::test
