#include "providers/shm/listener.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <list>

#include "base/log.h"
#include "base/network.h"
#include "providers/shm/link.h"

namespace dapple::shm {
namespace {

constexpr std::chrono::seconds longest_silence{30};
constexpr std::chrono::milliseconds pause_when_exhausted{20};

// Its segments are mapped at once, so that a waiting request holds just one descriptor.
class ShmRequest final : public Request {
 public:
  ShmRequest(Adapter& adapter, Fd socket, pid_t process, const Received& received)
      : adapter_{adapter},
        socket_{std::move(socket)},
        message_{received.message},
        peer_{adapter.meet(process, received.files[0], message_.greeting.identity)},
        segment_{std::make_shared<Mapping>(received.files[1], sizeof(ConnectionSegment))} {}

  [[nodiscard]] sockaddr_in remote_address() const noexcept override {
    return socket_address(message_.greeting.host, port_of(message_.greeting.link));
  }
  [[nodiscard]] PrivateData private_data() const noexcept override { return message_.private_data(); }

  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    auto link = std::make_unique<ShmLink>(adapter_, spec, segment_, false);
    link->answer(socket_, peer_, message_.greeting, reply);
    return link;
  }

  void reject(PrivateData reason) noexcept override {
    Message message{.type = Message::Type::reject};
    message.set_data(reason);
    send_message(socket_, message);
  }

 private:
  Adapter& adapter_;
  Fd socket_;
  Message message_;
  std::shared_ptr<Peer> peer_;
  std::shared_ptr<Mapping> segment_;
};

class ShmListener final : public Listener {
 public:
  ShmListener(Adapter& adapter, Fd socket, ListenerOwner& owner)
      : adapter_{adapter},
        owner_{owner},
        socket_{std::move(socket)},
        watch_{adapter.reactor(), socket_.get(), EPOLLIN, [this](uint32_t) { accept_caller(); }},
        resume_{adapter.reactor(), [this] { watch_.set_events(EPOLLIN); }} {}

  // A copy of the socket in a child that is between fork and exec would otherwise go on taking callers.
  ~ShmListener() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  // A peer that has connected, and has yet to say what it wants.
  struct Caller {
    Fd socket;
    pid_t process = 0;
    std::optional<Watch> watch;
    std::optional<Timer> silence;
  };
  using Place = std::list<Caller>::iterator;

  void accept_caller() {
    Fd socket{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket) {
      if (errno == EAGAIN || errno == ECONNABORTED) return;
      log(Level::error, "a connection request has to wait: accept: %s", errno_text(errno).c_str());
      watch_.set_events(0);
      return resume_.start(pause_when_exhausted);
    }
    const std::optional<pid_t> process = trusted_process(socket);
    if (!process) return;

    std::list<Caller> one(1);
    const auto caller = one.begin();
    caller->socket = std::move(socket);
    caller->process = *process;
    caller->watch.emplace(adapter_.reactor(), caller->socket.get(), EPOLLIN,
                          [this, caller](uint32_t) { hear(caller); });
    caller->silence.emplace(adapter_.reactor(), [this, caller] { callers_.erase(caller); });
    callers_.splice(callers_.end(), one);
    hear(caller);
  }

  void hear(Place caller) {
    Received received;
    const Reading reading = receive_message(caller->socket, received);
    if (reading == Reading::nothing_yet) return caller->silence->start(longest_silence);

    caller->watch.reset();
    Fd socket = std::move(caller->socket);
    const pid_t process = caller->process;
    callers_.erase(caller);
    if (reading == Reading::other_version) send_message(socket, {.type = Message::Type::other_version});
    if (reading != Reading::message || received.message.type != Message::Type::request) return;
    owner_.requested(std::make_unique<ShmRequest>(adapter_, std::move(socket), process, received));
  }

  Adapter& adapter_;
  ListenerOwner& owner_;
  Fd socket_;
  Watch watch_;
  Timer resume_;
  std::list<Caller> callers_;
};

}  // namespace

std::unique_ptr<Listener> start_listener(Adapter& adapter, DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  Fd socket = create_socket();
  const int failure = bind_socket(socket, qualifier);
  if (failure == EADDRINUSE) return nullptr;
  if (failure != 0) throw_exhausted("bind", failure);
  if (listen(socket.get(), SOMAXCONN) != 0) throw_exhausted("listen");
  return std::make_unique<ShmListener>(adapter, std::move(socket), owner);
}

}  // namespace dapple::shm
