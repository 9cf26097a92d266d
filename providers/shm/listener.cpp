#include "providers/shm/listener.h"

#include <sys/socket.h>

#include "base/log.h"
#include "providers/shm/link.h"

namespace dapple::shm {
namespace {

constexpr std::chrono::seconds longest_silence{30};

// Its segments are mapped at once, so that a waiting connection request holds just one descriptor.
class ShmConnectionRequest final : public ConnectionRequest {
 public:
  ShmConnectionRequest(Adapter& adapter, Fd socket, pid_t process, const Received& received)
      : adapter_{adapter},
        socket_{std::move(socket)},
        message_{received.message},
        peer_{adapter.meet(process, received.files[0], message_.greeting)},
        segment_{std::make_shared<Mapping>(received.files[1], sizeof(ConnectionSegment))} {}

  [[nodiscard]] Remote remote() const noexcept override {
    return ip_remote(socket_address(message_.greeting.host, port_of(message_.greeting.link)));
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

class ShmStranger final : public Stranger {
 public:
  ShmStranger(Adapter& adapter, ListenerOwner& owner, Fd socket, pid_t process)
      : adapter_{adapter}, owner_{owner}, socket_{std::move(socket)}, process_{process} {}

  bool hear() override {
    Received received;
    const Reading reading = receive_message(socket_, received);
    if (reading == Reading::other_version || reading == Reading::malformed) {
      const Cause cause = objection("", reading, received.message);
      log(reading == Reading::malformed ? Level::warning : Level::error, "refused process %d: %s; %s",
          process_, cause.reason(), cause.cure());
    }
    if (reading == Reading::other_version) send_message(socket_, {.type = Message::Type::other_version});
    if (reading == Reading::message && received.message.type == Message::Type::connection_request) {
      owner_.arrived(
          std::make_unique<ShmConnectionRequest>(adapter_, std::move(socket_), process_, received));
    }
    return reading != Reading::nothing_yet;
  }

 private:
  Adapter& adapter_;
  ListenerOwner& owner_;
  Fd socket_;
  pid_t process_;
};

}  // namespace

std::unique_ptr<Listener> start_listener(Adapter& adapter, DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  Fd socket = create_socket();
  const int failure = bind_socket(socket, qualifier);
  if (failure == EADDRINUSE) return nullptr;
  if (failure != 0) throw_exhausted("bind", failure);
  if (listen(socket.get(), SOMAXCONN) != 0) throw_exhausted("listen");
  const auto meet = [&adapter, &owner](Fd caller, const sockaddr_in& /*from*/) {
    const std::optional<pid_t> process = trusted_process(caller);
    return process ? std::make_unique<ShmStranger>(adapter, owner, std::move(caller), *process) : nullptr;
  };
  return std::make_unique<SocketListener>(adapter.reactor(), std::move(socket), longest_silence, meet);
}

}  // namespace dapple::shm
