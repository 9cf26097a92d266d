// scm's passive side, from an accepted socket to the consumer's verdict.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <list>

#include "base/log.h"
#include "base/network.h"
#include "providers/verbs/scm_device.h"

namespace dapple::verbs::scm {
namespace {

using namespace std::chrono_literals;

// For a caller's request to arrive in full. Each one that waits holds a descriptor.
constexpr Clock::duration request_patience = 60s;

class ScmRequest final : public Request, Session::Party {
 public:
  ScmRequest(ScmDevice& device, std::unique_ptr<Session> session, const Message& message)
      : device_{device},
        session_{std::move(session)},
        message_{message},
        remote_{session_->remote_address()} {
    session_->hand_to(*this);
  }
  ~ScmRequest() override { turn_down(Operation::refuse, {}); }

  [[nodiscard]] sockaddr_in remote_address() const noexcept override { return remote_; }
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
  sockaddr_in remote_;
};

class ScmListener final : public Listener {
 public:
  ScmListener(ScmDevice& device, ListenerOwner& owner, Fd socket)
      : device_{device},
        owner_{owner},
        socket_{std::move(socket)},
        watch_{device.reactor(), socket_.get(), EPOLLIN, [this](uint32_t) { take_callers(); }},
        pause_{device.reactor(), [this] { watch_.set_events(EPOLLIN); }} {}

 private:
  // A peer whose request has not arrived in full.
  class Caller final : Session::Party {
   public:
    Caller(ScmListener& listener, Fd socket, sockaddr_in remote)
        : listener_{listener},
          session_{std::make_unique<Session>(listener.device_.reactor(), static_cast<Party&>(*this),
                                             std::move(socket), remote)},
          deadline_{listener.device_.reactor(), [this] { on_loss(Ending::closed); }} {
      deadline_.start(request_patience);
    }

    std::list<Caller>::iterator place;

   private:
    void on_message(const Message& message) override {
      ScmListener& listener = listener_;
      std::unique_ptr<Session> session = std::move(session_);
      listener.callers_.erase(place);
      listener.owner_.requested(std::make_unique<ScmRequest>(listener.device_, std::move(session), message));
    }
    void on_loss(Ending /*ending*/) noexcept override { listener_.callers_.erase(place); }

    ScmListener& listener_;
    std::unique_ptr<Session> session_;
    Timer deadline_;
  };

  void take_callers() {
    // Bounded, so that a storm of requests does not keep the adapter's mutex from the consumer.
    for (int left = 32; left != 0; --left) {
      sockaddr_in remote{};
      socklen_t size = sizeof remote;
      Fd socket{
          accept4(socket_.get(), reinterpret_cast<sockaddr*>(&remote), &size, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      if (!socket) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) pause();
        return;
      }
      callers_.emplace_front(*this, std::move(socket), remote);
      callers_.front().place = callers_.begin();
    }
  }

  // The caller stays in the kernel's backlog, so the socket would be ready again at once.
  void pause() noexcept {
    log(Level::warning, "cannot take a connection request yet: %m");
    watch_.set_events(0);
    pause_.start(100ms);
  }

  ScmDevice& device_;
  ListenerOwner& owner_;
  Fd socket_;
  Watch watch_;
  Timer pause_;
  std::list<Caller> callers_;
};

}  // namespace

std::unique_ptr<Listener> ScmDevice::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  Fd socket = open_socket();
  const uint16_t number = port_of(qualifier);
  const sockaddr_in local = socket_address(address(), number);
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0 &&
      ::listen(socket.get(), SOMAXCONN) == 0) {
    return std::make_unique<ScmListener>(*this, owner, std::move(socket));
  }
  if (errno == EACCES) {
    log(Level::warning, "only a privileged process may listen on TCP port %u", number);
  } else if (errno != EADDRINUSE) {
    throw_exhausted("listening on TCP port " + std::to_string(number), errno, DAT_RESOURCE_DEVICE);
  }
  return nullptr;
}

}  // namespace dapple::verbs::scm
