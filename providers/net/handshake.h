// The exchange of greetings, from each side. Nothing else touches a socket until it is over. All calls and
// callbacks are [adapter].
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "base/log.h"
#include "dapl/transport/transport.h"
#include "providers/net/key.h"

namespace dapple::net {

// What an adapter's handshakes have in common.
struct Station {
  Reactor& reactor;
  in_addr address;
  std::string_view medium_name;
  std::chrono::seconds silence_limit;
  uint64_t identity;
  std::optional<Key> key{};
  mutable Greeting::Nonce last_nonce{};  // It starts at random, and counts.

  [[nodiscard]] Greeting::Nonce fresh_nonce() const noexcept {
    ++last_nonce[0];
    return last_nonce;
  }
  [[nodiscard]] Proofs start_proofs() const noexcept { return Proofs{key ? &*key : nullptr}; }
};

// Takes one greeting after another from a socket, and no byte beyond each.
class GreetingReader {
 public:
  // A socket that ends too early counts as nonsense, and sets `error`.
  [[nodiscard]] Heard read(int socket, std::string_view medium_name) noexcept;

  Greeting greeting;
  int error = 0;
  Cause objection;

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
  // Empty if the core knows as much.
  [[nodiscard]] const Cause& cause() const noexcept { return cause_; }
  // Whether it failed because the peer is on another medium.
  [[nodiscard]] bool met_other_medium() const noexcept { return heard_ == Heard::other_medium; }
  [[nodiscard]] Fd take_socket() noexcept { return std::move(socket_); }

 private:
  void dial(in_addr host);
  void proceed() noexcept;
  void take_answer() noexcept;
  void fail(int error) noexcept;
  void finish(std::optional<Ending> failure, const Cause& cause = {}) noexcept;

  const Station& station_;
  Greeting connection_request_;
  GreetingReader reader_;
  Heard heard_ = Heard::part;
  Proofs proofs_;
  in_addr host_{};
  std::optional<Verdict> said_;  // Last, on this socket.
  unsigned redials_left_ = 100;
  std::optional<Ending> failure_;
  Cause cause_;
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
  ~Caller() { turn_down(stage_ < Stage::dismissed ? Verdict::busy : Verdict::refused); }

  // To be repeated, whenever the socket is readable, for as long as only a part has come. It is whole
  // only once the caller has proved that it holds the key, if there is one.
  [[nodiscard]] Heard hear_connection_request() noexcept;
  [[nodiscard]] int socket() const noexcept { return socket_.get(); }
  [[nodiscard]] const sockaddr_in& address() const noexcept { return address_; }
  [[nodiscard]] const Greeting& connection_request() const noexcept { return connection_request_; }

  // A peer that has gone shows when the socket is read.
  [[nodiscard]] Fd accept(const Greeting& answer) noexcept;
  void turn_down(Verdict verdict, PrivateData reason = {}) noexcept;

 private:
  Heard dismiss(Level level, const Cause& cause) noexcept;

  const Station& station_;
  Fd socket_;
  sockaddr_in address_;
  GreetingReader reader_;
  Greeting connection_request_;
  Proofs proofs_;
  enum class Stage { calling, challenged, dismissed, admitted } stage_ = Stage::calling;
};

}  // namespace dapple::net
