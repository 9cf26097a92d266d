// The sockets of an adapter's established connections.
#pragma once

#include <cstdint>

#include "base/fd.h"
#include "base/interface.h"

namespace dapple::net {

class SocketSet {
 public:
  class Member : public Interface {
   public:
    // With epoll's events. It may come once more after the socket was removed, within the same `dispatch`.
    virtual void ready(uint32_t events) noexcept = 0;
  };

  SocketSet();

  // For input, at first. Throws a Failure.
  void add(int socket, Member& member);
  void change(int socket, Member& member, uint32_t events) noexcept;
  void remove(int socket) noexcept;

  // Returns whether any was ready.
  bool dispatch() noexcept;
  // Readable while any is ready.
  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

 private:
  Fd epoll_;
};

}  // namespace dapple::net
