// Guards a listening socket: takes callers, and holds each until it has said what it wants.
#pragma once

#include <netinet/in.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "base/interface.h"
#include "base/reactor.h"

namespace dapple {

// A caller whose connection request has not arrived in full. Destruction hangs up on it.
class Stranger : public Interface {
 public:
  // Reads what has come, and passes the connection request on if it is whole. Returns true once there is no
  // more to wait for. The socket is not watched during the call, so it may be closed or given away.
  [[nodiscard]] virtual bool hear() = 0;
};

// Everything happens under the adapter's mutex. No callback may destroy the acceptor.
class Acceptor {
 public:
  // Each stranger holds a descriptor. Beyond this many, or when descriptors run out, the oldest makes way.
  static constexpr size_t most_strangers = 128;

  // Returns null to turn the caller away. `from` has a meaning only on TCP.
  using Meet = std::function<std::unique_ptr<Stranger>(Fd socket, const sockaddr_in& from)>;

  // `socket` is listening and does not block. A stranger is dropped after `patience`.
  Acceptor(Reactor& reactor, Fd socket, std::chrono::seconds patience, Meet meet);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

 private:
  struct Waiting {
    std::unique_ptr<Stranger> stranger;
    int socket = -1;
    std::optional<Watch> watch;
    std::optional<Timer> deadline;
  };
  using Place = std::list<Waiting>::iterator;

  void take_callers();
  void hear(Place place, bool last_chance);

  Reactor& reactor_;
  Fd socket_;
  std::chrono::seconds patience_;
  Meet meet_;
  std::list<Waiting> waiting_;  // Oldest first.
  Watch watch_;
  Timer rest_;
};

}  // namespace dapple
