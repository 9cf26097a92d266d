#include "providers/net/handshake.h"

#include <sys/epoll.h>

#include "base/log.h"
#include "base/network.h"
#include "providers/net/succeeds.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

bool is_loopback(in_addr host) noexcept { return ntohl(host.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET; }

// Returns zero or the error. A new socket has room for all of it.
int say(int socket, const Greeting& greeting) noexcept {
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

}  // namespace

Heard GreetingReader::read(int socket, std::string_view medium_name) noexcept {
  const std::span bytes = std::as_writable_bytes(std::span{&greeting, 1});
  const long count = tcp::receive(socket, bytes.subspan(length_));
  if (count == -EAGAIN) return Heard::part;
  if (count <= 0) {
    error = count == 0 ? EPIPE : static_cast<int>(-count);
    return Heard::nonsense;
  }
  length_ += static_cast<size_t>(count);
  return judge_greeting(bytes.first(length_), medium_name);
}

// ---- Connecting ----

Call::Call(const Station& station, in_addr host, const Greeting& connection_request,
           std::function<void()> finished)
    : station_{station},
      connection_request_{connection_request},
      may_try_own_address_{is_loopback(host) && !is_loopback(station.address)},
      finished_{station.reactor, std::move(finished)} {
  dial(host);
}

void Call::dial(in_addr host) {
  watch_.reset();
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
  if (!has_asked_) {
    // This also reports why the connection could not be made.
    if (const int error = say(socket(), connection_request_)) return fail(error);
    has_asked_ = true;
    return watch_->set_events(EPOLLIN);
  }
  const Heard heard = reader_.read(socket(), station_.medium_name);
  if (heard == Heard::part) return;
  if (reader_.error != 0) return fail(reader_.error);
  // With nobody listening, the kernel may connect a socket to itself.
  if (heard == Heard::whole && answer().verdict == Verdict::connection_request)
    return finish(Ending::no_listener);
  finish(heard == Heard::whole ? failure_for(answer().verdict) : Ending::refused);
}

void Call::fail(int error) noexcept {
  if (tcp::means_peer_left(error)) {
    log(Level::warning, "the peer hung up without an answer: it has gone, or is not this version of %.*s",
        static_cast<int>(station_.medium_name.size()), station_.medium_name.data());
    return finish(Ending::refused);
  }
  if (error != ECONNREFUSED) return finish(Ending::unreachable);
  // A loopback address names this host, whose adapters most likely listen where this one does.
  const auto try_own_address = [this] { dial(station_.address); };
  if (std::exchange(may_try_own_address_, false) && succeeds(try_own_address)) return;
  finish(Ending::no_listener);
}

void Call::finish(std::optional<Ending> failure) noexcept {
  watch_.reset();
  failure_ = failure;
  finished_.schedule();
}

// ---- Answering ----

Caller::Caller(const Station& station, Fd socket, const sockaddr_in& address) noexcept
    : station_{station}, socket_{std::move(socket)}, address_{address} {}

Heard Caller::hear_connection_request() noexcept {
  const Heard heard = reader_.read(socket(), station_.medium_name);
  const bool is_an_answer = heard == Heard::whole && reader_.greeting.verdict != Verdict::connection_request;
  return is_an_answer ? Heard::nonsense : heard;
}

Fd Caller::accept(const Greeting& answer) noexcept {
  tcp::prepare(socket(), station_.silence_limit);
  if (say(socket(), answer) != 0) tcp::hang_up(socket());
  return std::move(socket_);
}

void Caller::turn_down(Verdict verdict, PrivateData reason) noexcept {
  if (!socket_) return;
  say(socket(), {verdict, station_.medium_name, reason});
  tcp::hang_up(socket());
  socket_.reset();
}

}  // namespace dapple::net
