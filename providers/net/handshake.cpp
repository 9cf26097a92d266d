#include "providers/net/handshake.h"

#include <arpa/inet.h>
#include <sys/epoll.h>

#include "base/log.h"
#include "base/this_host.h"
#include "providers/net/succeeds.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

// Returns zero or the error. A new socket has room for all of it.
int say(int socket, Proofs& proofs, Greeting greeting) noexcept {
  proofs.sign(greeting);
  const long sent = tcp::send(socket, std::as_bytes(std::span{&greeting, 1}));
  if (sent < 0) return static_cast<int>(-sent);
  return sent == sizeof greeting ? 0 : ENOBUFS;
}

std::optional<Ending> failure_for(Verdict verdict) noexcept {
  switch (verdict) {
    case Verdict::accepted: return std::nullopt;
    case Verdict::rejected: return Ending::rejected;
    case Verdict::no_listener: return Ending::no_listener;
    default: return Ending::refused;
  }
}

// `theirs` is the greeting that shows the mismatch, or reports it.
Cause other_key(const Station& station, const Greeting& theirs) noexcept {
  if (!station.key) {
    return {while_connecting,
            "set DAPPLE_KEY_FILE to a copy of the peer's key file, or open the adapter named dapple",
            "the peer admits only holders of its key, by default ~/.config/dapple/key, and this adapter has "
            "none"};
  }
  if (theirs.has_proof == 0) {
    return {
        while_connecting,
        "set DAPPLE_KEY_FILE on the peer to a copy of that file, or have it open the adapter named dapple",
        "the peer has no key, and this adapter admits only holders of %s", station.key->file.c_str()};
  }
  return {while_connecting, "copy that file to every host of the job, keeping its mode 600",
          "the peer does not hold the key in %s", station.key->file.c_str()};
}

}  // namespace

Heard GreetingReader::read(int socket, std::string_view medium_name) noexcept {
  const std::span bytes = std::as_writable_bytes(std::span{&greeting, 1});
  length_ %= bytes.size();
  const long count = tcp::receive(socket, bytes.subspan(length_));
  if (count == -EAGAIN) return Heard::part;
  if (count <= 0) {
    error = count == 0 ? EPIPE : static_cast<int>(-count);
    return Heard::nonsense;
  }
  length_ += static_cast<size_t>(count);
  return judge_greeting(bytes.first(length_), medium_name, objection);
}

// ---- Connecting ----

Call::Call(const Station& station, in_addr host, const Greeting& connection_request,
           std::function<void()> finished)
    : station_{station},
      connection_request_{connection_request},
      proofs_{station.start_proofs()},
      finished_{station.reactor, std::move(finished)} {
  dial(host);
}

void Call::dial(in_addr host) {
  watch_.reset();
  host_ = host;
  said_.reset();
  proofs_ = station_.start_proofs();
  connection_request_.nonce = station_.fresh_nonce();
  socket_ = tcp::bound_to(station_.address);
  tcp::prepare(socket(), station_.silence_limit);
  const int error =
      tcp::start_connecting(socket(), socket_address(host, port_for(connection_request_.qualifier)));
  if (error == EADDRNOTAVAIL || error == ENOBUFS || error == ENOMEM) {
    throw_exhausted("connect", error, DAT_RESOURCE_TEP);
  }
  if (error != 0) return fail(error);
  watch_.emplace(station_.reactor, socket(), EPOLLOUT, [this](uint32_t) { proceed(); });
}

void Call::proceed() noexcept {
  if (!said_) {
    // This also reports why the connection could not be made.
    if (const int error = say(socket(), proofs_, connection_request_)) return fail(error);
    said_ = Verdict::connection_request;
    return watch_->set_events(EPOLLIN);
  }
  heard_ = reader_.read(socket(), station_.medium_name);
  if (reader_.error != 0) return fail(reader_.error);
  if (heard_ == Heard::whole) return take_answer();
  if (heard_ != Heard::part) finish(Ending::refused, reader_.objection);
}

void Call::take_answer() noexcept {
  const Verdict verdict = answer().verdict;
  // With nobody listening, the kernel may connect a socket to itself.
  if (verdict == Verdict::connection_request) return finish(Ending::no_listener);
  // A stranger is told this without a proof. It gains an impostor nothing.
  if (verdict == Verdict::busy) {
    if (redials_left_-- != 0 && succeeds([this] { dial(host_); })) return;
    return finish(Ending::refused, {while_connecting, see_peers_log,
                                    "the listener kept dropping the call to make room for others"});
  }
  if (verdict == Verdict::other_key || !proofs_.check(answer()))
    return finish(Ending::refused, other_key(station_, answer()));
  if (verdict != Verdict::challenge || said_ == Verdict::response) return finish(failure_for(verdict));
  said_ = Verdict::response;
  // If this fails, reading says why.
  say(socket(), proofs_, {Verdict::response, station_.medium_name});
}

void Call::fail(int error) noexcept {
  if (tcp::means_peer_left(error)) {
    return finish(Ending::refused,
                  {while_awaiting_answer, see_peers_log,
                   "the peer hung up without an answer: it has gone, or is not this version of %.*s",
                   static_cast<int>(station_.medium_name.size()), station_.medium_name.data()});
  }
  if (error != ECONNREFUSED) {
    return finish(
        Ending::unreachable,
        Cause::of_error(while_connecting,
                        "check the address and any firewall, or choose another interface with DAPPLE_NETDEV",
                        error));
  }
  // The adapters of this host most likely listen where this one does, whichever of its addresses was given.
  bool redialled = false;
  const auto try_own_address = [&] {
    redialled = host_.s_addr != station_.address.s_addr && is_this_host(host_, station_.address);
    if (redialled) dial(station_.address);
  };
  if (succeeds(try_own_address) && redialled) return;
  finish(Ending::no_listener);
}

void Call::finish(std::optional<Ending> failure, const Cause& cause) noexcept {
  cause_ = cause;
  watch_.reset();
  failure_ = failure;
  finished_.schedule();
}

// ---- Answering ----

Caller::Caller(const Station& station, Fd socket, const sockaddr_in& address) noexcept
    : station_{station}, socket_{std::move(socket)}, address_{address}, proofs_{station.start_proofs()} {}

Heard Caller::dismiss(Level level, const Cause& cause) noexcept {
  stage_ = Stage::dismissed;
  std::array<char, INET_ADDRSTRLEN> host{};
  inet_ntop(AF_INET, &address_.sin_addr, host.data(), host.size());
  if (cause) log(level, "refused a caller from %s: %s; %s", host.data(), cause.reason(), cause.cure());
  return Heard::nonsense;
}

Heard Caller::hear_connection_request() noexcept {
  const Heard heard = reader_.read(socket(), station_.medium_name);
  if (heard == Heard::part) return heard;
  if (heard != Heard::whole)
    return dismiss(heard == Heard::nonsense ? Level::warning : Level::error, reader_.objection);
  const Greeting& greeting = reader_.greeting;
  const bool is_first = stage_ == Stage::calling;
  if (greeting.verdict != (is_first ? Verdict::connection_request : Verdict::response))
    return dismiss(Level::warning, {});
  if (!proofs_.check(greeting)) {
    turn_down(Verdict::other_key);
    return dismiss(Level::error, other_key(station_, greeting));
  }
  if (is_first) connection_request_ = greeting;
  if (!is_first || !station_.key) {
    stage_ = Stage::admitted;
    return Heard::whole;
  }

  // That proof could have been recorded. The response to this cannot.
  Greeting challenge{Verdict::challenge, station_.medium_name};
  challenge.nonce = station_.fresh_nonce();
  stage_ = Stage::challenged;
  return say(socket(), proofs_, challenge) == 0 ? Heard::part : Heard::nonsense;
}

Fd Caller::accept(const Greeting& answer) noexcept {
  tcp::prepare(socket(), station_.silence_limit);
  if (say(socket(), proofs_, answer) != 0) tcp::hang_up(socket());
  return std::move(socket_);
}

void Caller::turn_down(Verdict verdict, PrivateData reason) noexcept {
  if (!socket_) return;
  Greeting answer{verdict, station_.medium_name, reason};
  answer.has_proof = station_.key ? 1 : 0;
  // A stranger gets nothing against which it could try keys.
  if (stage_ != Stage::admitted) proofs_ = Proofs{nullptr};
  say(socket(), proofs_, answer);
  tcp::hang_up(socket());
  socket_.reset();
}

}  // namespace dapple::net
