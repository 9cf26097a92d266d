// The side channel over which the two halves of a tool exchange addresses and results.
#pragma once

#include <netinet/in.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "dtest/common/error.h"
#include "dtest/common/owned.h"

namespace dapple::tool {

using Socket = Owned<int, close, -1>;

// The other side closed the channel, most often because it failed and has said why.
struct PeerGone : Error {
  PeerGone() : Error{"the other side has gone"} {}
};

// The first IPv4 address of a host name or a dotted quad.
sockaddr_in resolve(const std::string& host, uint16_t port = 0);

// The numeric form of an AF_INET or AF_INET6 address, without its port.
std::string address_text(const void* address);

class Channel {
 public:
  explicit Channel(Socket socket) : socket_{std::move(socket)} {}

  // Over TCP. A refusal is retried for `patience`, because both sides are often started at once.
  static Channel connect(const std::string& host, uint16_t port,
                         std::chrono::milliseconds patience = std::chrono::seconds{5});

  // Two ends within this host, for a parent and its child.
  static std::pair<Channel, Channel> pair();

  void write(const void* data, size_t size) const;
  // Reads exactly `size` bytes, or throws.
  void read(void* data, size_t size) const;

  // Values travel as they lie in memory.
  template <class Value>
  requires std::is_trivially_copyable_v<Value>
  void send(const Value& value) const { write(&value, sizeof value); }

  template <class Value>
  requires std::is_trivially_copyable_v<Value>
  [[nodiscard]] Value receive() const {
    Value value;
    read(&value, sizeof value);
    return value;
  }

  template <class Value>
  [[nodiscard]] Value exchange(const Value& mine) const {
    send(mine);
    return receive<Value>();
  }

  // Returns when both sides have called it.
  void barrier() const { static_cast<void>(exchange('.')); }

  // Whether the other side has closed its end. It does not wait.
  [[nodiscard]] bool closed() const;

  // Ends this side's writing and gives the other side `patience` to close its end.
  void hang_up(std::chrono::milliseconds patience) const;

  // How long a read may wait for the next byte. Zero, the default, means for ever.
  void set_timeout(std::chrono::milliseconds timeout) const;

  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Socket socket_;
};

class Listener {
 public:
  // Port 0 takes a free one. `host` narrows it to one local address.
  explicit Listener(uint16_t port, const std::string& host = "0.0.0.0");

  [[nodiscard]] uint16_t port() const;
  [[nodiscard]] Channel accept() const;

 private:
  Socket socket_;
};

}  // namespace dapple::tool
