// The passive side, from an accepted socket or a datagram to the consumer's verdict.
#include <sys/socket.h>

#include "base/log.h"
#include "base/network.h"
#include "providers/verbs/scm_device.h"

namespace dapple::verbs::scm {
namespace {

constexpr std::chrono::seconds longest_silence{60};

class ScmConnectionRequest final : public ConnectionRequest, Session::Party {
 public:
  ScmConnectionRequest(ScmDevice& device, std::unique_ptr<Session> session, const Message& message,
                       const Remote& remote)
      : device_{device}, session_{std::move(session)}, message_{message}, remote_{remote} {
    session_->hand_to(*this);
  }
  ~ScmConnectionRequest() override { turn_down(Operation::refuse, {}); }

  [[nodiscard]] Remote remote() const noexcept override { return remote_; }
  [[nodiscard]] PrivateData private_data() const noexcept override { return message_.private_data(); }
  [[nodiscard]] bool for_datagrams() const noexcept override { return message_.datagram; }

  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    return device_.accept(spec, session_, message_, reply);
  }

  std::unique_ptr<Exchange> answer(Link& link, ExchangeOwner& owner, PrivateData reply) override {
    return device_.answer(link, owner, session_, message_, reply);
  }

  void reject(PrivateData reason) noexcept override { turn_down(Operation::reject, reason); }

 private:
  // Stock expects its own header back.
  void turn_down(Operation how, PrivateData reason) noexcept {
    if (!session_) return;
    Message answer = message_;
    answer.operation = how;
    answer.set_private_data(reason);
    session_->answer(answer, message_.version);
    session_.reset();
  }

  // A loss is noticed on accepting.
  void on_message(const Message& /*message*/) override {}
  void on_loss(Ending /*ending*/) noexcept override {}

  ScmDevice& device_;
  std::unique_ptr<Session> session_;
  Message message_;
  Remote remote_;
};

class ScmStranger final : public Stranger, Session::Party {
 public:
  ScmStranger(ScmDevice& device, ListenerOwner& owner, Fd socket, const sockaddr_in& from)
      : device_{device},
        owner_{owner},
        session_{std::make_unique<SocketSession>(static_cast<Party&>(*this), std::move(socket), from)} {}

  bool hear() override {
    session_->read_message();
    return !session_ || !session_->is_open();
  }

 private:
  void on_message(const Message& message) override {
    const Remote remote = ip_remote(session_->remote_address());
    std::unique_ptr<SocketSession> session = std::move(session_);
    session->watch(device_.reactor());
    device_.announce(owner_, std::move(session), message, remote);
  }
  void on_trouble(const Cause& cause) noexcept override { log(Level::warning, "%s", cause.reason()); }
  void on_loss(Ending /*ending*/) noexcept override {}

  ScmDevice& device_;
  ListenerOwner& owner_;
  std::unique_ptr<SocketSession> session_;
};

}  // namespace

void ScmDevice::announce(ListenerOwner& owner, std::unique_ptr<Session> session,
                         const Message& connection_request, const Remote& remote) {
  owner.arrived(
      std::make_unique<ScmConnectionRequest>(*this, std::move(session), connection_request, remote));
}

std::unique_ptr<Listener> ScmDevice::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  Fd socket = open_socket();
  const uint16_t number = port_of(qualifier);
  const sockaddr_in local = socket_address(address(), number);
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0 &&
      ::listen(socket.get(), SOMAXCONN) == 0) {
    const auto meet = [this, &owner](Fd caller, const sockaddr_in& from) {
      return std::make_unique<ScmStranger>(*this, owner, std::move(caller), from);
    };
    return std::make_unique<SocketListener>(reactor(), std::move(socket), longest_silence, meet);
  }
  if (errno == EACCES) {
    log(Level::warning, "only a privileged process may listen on TCP port %u", number);
  } else if (errno != EADDRINUSE) {
    throw_exhausted("listening on TCP port " + std::to_string(number), errno, DAT_RESOURCE_DEVICE);
  }
  return nullptr;
}

}  // namespace dapple::verbs::scm
