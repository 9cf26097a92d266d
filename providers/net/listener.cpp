#include "providers/net/listener.h"

#include "base/acceptor.h"
#include "base/network.h"
#include "providers/net/handshake.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

class NetConnectionRequest final : public ConnectionRequest {
 public:
  NetConnectionRequest(const Services& services, Caller&& caller) noexcept
      : services_{services}, caller_{std::move(caller)} {}

  [[nodiscard]] Remote remote() const noexcept override { return ip_remote(caller_.address()); }
  [[nodiscard]] PrivateData private_data() const noexcept override {
    return caller_.connection_request().data.view();
  }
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

using Owners = std::map<DAT_CONN_QUAL, ListenerOwner*>;

class NetStranger final : public Stranger {
 public:
  NetStranger(const Services& services, const Owners& owners, Fd socket, const sockaddr_in& from) noexcept
      : services_{services}, owners_{owners}, caller_{services.station, std::move(socket), from} {}

  bool hear() override {
    const Heard heard = caller_.hear_connection_request();
    if (heard != Heard::whole) return heard != Heard::part;
    if (const auto found = owners_.find(caller_.connection_request().qualifier); found != owners_.end()) {
      found->second->arrived(std::make_unique<NetConnectionRequest>(services_, std::move(caller_)));
    } else {
      caller_.turn_down(Verdict::no_listener);
    }
    return true;
  }

 private:
  const Services& services_;
  const Owners& owners_;
  Caller caller_;
};

}  // namespace

class Listeners::Port {
 public:
  Port(Listeners& listeners, uint16_t number, Fd socket)
      : listeners_{listeners},
        number_{number},
        acceptor_{listeners.services_.station.reactor, std::move(socket),
                  listeners.services_.station.silence_limit, [this](Fd caller, const sockaddr_in& from) {
                    return std::make_unique<NetStranger>(listeners_.services_, owners, std::move(caller),
                                                         from);
                  }} {}
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { listeners_.ports_.erase(number_); }

  Owners owners;

 private:
  Listeners& listeners_;
  uint16_t number_;
  Acceptor acceptor_;
};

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
    Fd socket = tcp::listen(socket_address(services_.station.address, number));
    if (!socket) return nullptr;
    port = std::make_shared<Port>(*this, number, std::move(socket));
    ports_.emplace(number, port);
  }
  if (port->owners.contains(qualifier)) return nullptr;
  return std::make_unique<Subscription>(std::move(port), qualifier, owner);
}

}  // namespace dapple::net
