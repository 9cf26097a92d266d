// The exchange of greetings, from each side. Nothing else touches a socket until it is over. All calls and
// callbacks are [adapter].
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "dapl/transport/transport.h"
#include "providers/net/greeting.h"

namespace dapple::net {

// What an adapter's handshakes have in common.
struct Station {
  Reactor& reactor;
  in_addr address;
  std::string_view medium_name;
  std::chrono::seconds silence_limit;
  uint64_t identity;
};

// Takes a greeting from a socket, and no byte beyond it.
class GreetingReader {
 public:
  // A socket that ends too early counts as nonsense, and sets `error`.
  [[nodiscard]] Heard read(int socket, std::string_view medium_name) noexcept;

  Greeting greeting;
  int error = 0;

 private:
  size_t length_ = 0;
};

// The connecting side.
class Call {
 public:
  // Calls `finished` once, later. Throws a Failure.
  Call(const Station& station, in_addr host, const Greeting& connection_request,
       std::function<void()> finished);

  [[nodiscard]] int socket() const noexcept { return socket_.get(); }

  // ---- Once finished ----

  // Empty if the peer has accepted.
  [[nodiscard]] std::optional<Ending> failure() const noexcept { return failure_; }
  [[nodiscard]] const Greeting& answer() const noexcept { return reader_.greeting; }
  [[nodiscard]] Fd take_socket() noexcept { return std::move(socket_); }

 private:
  void dial(in_addr host);
  void proceed() noexcept;
  void fail(int error) noexcept;
  void finish(std::optional<Ending> failure) noexcept;

  const Station& station_;
  Greeting connection_request_;
  GreetingReader reader_;
  bool has_asked_ = false;
  bool may_try_own_address_;
  std::optional<Ending> failure_;
  Fd socket_;
  std::optional<Watch> watch_;
  Task finished_;
};

// The listening side. Destruction refuses a peer that has had no answer.
class Caller {
 public:
  Caller(const Station& station, Fd socket, const sockaddr_in& address) noexcept;
  Caller(Caller&&) noexcept = default;
  Caller& operator=(Caller&&) = delete;
  ~Caller() { turn_down(Verdict::refused); }

  // To be repeated, whenever the socket is readable, for as long as only a part has come.
  [[nodiscard]] Heard hear_connection_request() noexcept;
  [[nodiscard]] int socket() const noexcept { return socket_.get(); }
  [[nodiscard]] const sockaddr_in& address() const noexcept { return address_; }
  [[nodiscard]] const Greeting& connection_request() const noexcept { return reader_.greeting; }

  // A peer that has gone shows when the socket is read.
  [[nodiscard]] Fd accept(const Greeting& answer) noexcept;
  void turn_down(Verdict verdict, PrivateData reason = {}) noexcept;

 private:
  const Station& station_;
  Fd socket_;
  sockaddr_in address_;
  GreetingReader reader_;
};

}  // namespace dapple::net
