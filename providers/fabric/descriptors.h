// libfabric's descriptors. It leaves them open across exec, and sets no limit on a peer's silence, so we find
// them and set their options. No byte of a connection passes through here.
#pragma once

#include <netinet/in.h>

#include <chrono>
#include <functional>
#include <optional>

namespace dapple::fabric {

[[nodiscard]] bool has_free_descriptor() noexcept;

// An epoll instance of libfabric's, and everything in it. Does nothing without /proc.
void close_epoll_tree_on_exec(int epoll) noexcept;

// A TCP socket that libfabric owns. While this lives, neither exec nor a forked child keeps the socket open;
// destroy it before libfabric closes that.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // One that has not been claimed before. Without `peer`, the one that listens.
  static Socket claim(const sockaddr_in& local, const std::optional<sockaddr_in>& peer) noexcept;
  explicit operator bool() const noexcept { return fd_ >= 0; }

  // ---- A connection ----

  // Has the kernel probe an idle peer often enough for `silence` to mean something.
  void probe_within(std::chrono::seconds limit) const noexcept;

  // While corked, the kernel sends only full packets.
  void cork(bool corked) const noexcept;

  struct Health {
    bool hung_up;
    bool owes_reply;  // The peer's kernel should have been heard from, whatever its process does.
    std::chrono::milliseconds silence;
  };
  [[nodiscard]] Health health() const noexcept;

  // ---- A listener ----

  // libfabric reads a request with blocking calls, which a stray client could hold up.
  void guard_against_strays(std::chrono::seconds limit) const noexcept;
  void stop_listening() const noexcept;

  // Ends the connections to `address`, this listener's, that have made no request and have been silent for
  // `age`. `progress` must let libfabric notice. Returns whether younger ones remain.
  bool drop_strays(const sockaddr_in& address, std::chrono::seconds age,
                   const std::function<void()>& progress) const noexcept;

 private:
  int fd_ = -1;
};

}  // namespace dapple::fabric
