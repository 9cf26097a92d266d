#include "providers/net/listener.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <list>

#include "base/network.h"
#include "providers/net/handshake.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

using namespace std::chrono_literals;

// Beyond this many callers that have yet to make their request, the oldest makes way.
constexpr size_t most_strangers = 128;
constexpr int accepts_per_turn = 16;
// A port stays readable for as long as there is no descriptor to accept with.
constexpr auto rest_time = 20ms;

class NetRequest final : public Request {
 public:
  NetRequest(const Services& services, Caller&& caller) noexcept
      : services_{services}, caller_{std::move(caller)} {}

  [[nodiscard]] sockaddr_in remote_address() const noexcept override { return caller_.address(); }
  [[nodiscard]] PrivateData private_data() const noexcept override { return caller_.request().data.view(); }
  void reject(PrivateData reason) noexcept override { caller_.turn_down(Verdict::rejected, reason); }

  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    auto link = std::make_unique<NetLink>(services_, spec);
    link->accept(caller_, reply);
    return link;
  }

 private:
  const Services& services_;
  Caller caller_;
};

}  // namespace

class Listeners::Port {
 public:
  Port(Listeners& listeners, uint16_t number, Fd socket)
      : listeners_{listeners},
        station_{listeners.services_.station},
        number_{number},
        socket_{std::move(socket)},
        watch_{station_.reactor, socket_.get(), EPOLLIN, [this](uint32_t) { take_callers(); }},
        rest_{station_.reactor, [this] { watch_.set_events(EPOLLIN); }},
        sweep_{station_.reactor, [this] { sweep(); }} {}
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  // Closing alone would leave it listening in a child that is between fork and exec.
  ~Port() {
    shutdown(socket_.get(), SHUT_RDWR);
    listeners_.ports_.erase(number_);
  }

  std::map<DAT_CONN_QUAL, ListenerOwner*> owners;

 private:
  struct Stranger {
    Stranger(Caller&& caller, Clock::time_point deadline) noexcept
        : caller{std::move(caller)}, deadline{deadline} {}

    Caller caller;
    Clock::time_point deadline;
    std::optional<Watch> watch;
  };

  void take_callers();
  void await_request(Caller&& caller);
  void hear(Stranger& stranger);
  void deliver(Caller&& caller);
  void sweep() noexcept;

  Listeners& listeners_;
  const Station& station_;
  uint16_t number_;
  Fd socket_;
  std::list<Stranger> strangers_;  // Oldest first.
  Watch watch_;
  Timer rest_;
  Timer sweep_;
};

void Listeners::Port::take_callers() {
  for (int turn = 0; turn < accepts_per_turn; ++turn) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    Fd socket{
        accept4(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket) {
      // Out of descriptors, the call fails even if nobody waits. Only the first has been announced.
      if (turn != 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS)) return;
      if (!strangers_.empty()) return strangers_.pop_front();
      watch_.set_events(0);
      rest_.start(rest_time);
      throw_exhausted("accept");
    }
    Caller caller{station_, std::move(socket), address};
    const Heard heard = caller.hear_request();
    if (heard == Heard::whole) {
      deliver(std::move(caller));
    } else if (heard == Heard::part) {
      await_request(std::move(caller));
    }
  }
}

void Listeners::Port::await_request(Caller&& caller) {
  if (strangers_.size() == most_strangers) strangers_.pop_front();
  if (!sweep_.running()) sweep_.start(station_.silence_limit);
  std::list<Stranger> fresh;
  Stranger& stranger = fresh.emplace_back(std::move(caller), Clock::now() + station_.silence_limit);
  stranger.watch.emplace(station_.reactor, stranger.caller.socket(), EPOLLIN,
                         [this, &stranger](uint32_t) { hear(stranger); });
  strangers_.splice(strangers_.end(), fresh);
}

void Listeners::Port::hear(Stranger& stranger) {
  const Heard heard = stranger.caller.hear_request();
  if (heard == Heard::part) return;
  Caller caller = std::move(stranger.caller);
  strangers_.remove_if([&](const Stranger& other) { return &other == &stranger; });
  if (heard == Heard::whole) deliver(std::move(caller));
}

void Listeners::Port::deliver(Caller&& caller) {
  const auto found = owners.find(caller.request().qualifier);
  if (found == owners.end()) return caller.turn_down(Verdict::no_listener);
  found->second->requested(std::make_unique<NetRequest>(listeners_.services_, std::move(caller)));
}

void Listeners::Port::sweep() noexcept {
  const Clock::time_point now = Clock::now();
  while (!strangers_.empty() && strangers_.front().deadline <= now) strangers_.pop_front();
  if (!strangers_.empty()) sweep_.start(strangers_.front().deadline - now);
}

// One qualifier's share of a port.
class Listeners::Subscription final : public Listener {
 public:
  Subscription(std::shared_ptr<Port> port, DAT_CONN_QUAL qualifier, ListenerOwner& owner)
      : port_{std::move(port)}, qualifier_{qualifier} {
    port_->owners.emplace(qualifier, &owner);
  }
  ~Subscription() override { port_->owners.erase(qualifier_); }

 private:
  std::shared_ptr<Port> port_;
  DAT_CONN_QUAL qualifier_;
};

std::unique_ptr<Listener> Listeners::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  const uint16_t number = port_for(qualifier);
  const auto found = ports_.find(number);
  std::shared_ptr<Port> port = found != ports_.end() ? found->second.lock() : nullptr;
  if (!port) {
    const Station& station = services_.station;
    Fd socket = tcp::listen(socket_address(station.address, number), station.silence_limit);
    if (!socket) return nullptr;
    port = std::make_shared<Port>(*this, number, std::move(socket));
    ports_.emplace(number, port);
  }
  if (port->owners.contains(qualifier)) return nullptr;
  return std::make_unique<Subscription>(std::move(port), qualifier, owner);
}

}  // namespace dapple::net
