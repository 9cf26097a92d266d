// Connections through stock's socket connection manager: the two sides swap their queue pairs' addresses
// over TCP, and keep the socket open to learn when the other has gone.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "base/log.h"
#include "base/network.h"
#include "base/settings.h"
#include "providers/verbs/device.h"
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/scm_path.h"
#include "providers/verbs/scm_session.h"

namespace dapple::verbs {
namespace {

using namespace std::chrono_literals;
using scm::Message;
using scm::Operation;
using scm::Session;

constexpr uint32_t first_packet_number = 1;
// For a caller's request to arrive in full. Each one that waits holds a descriptor.
constexpr Clock::duration request_patience = 60s;

class ScmDevice final : public VerbsDevice {
 public:
  ScmDevice(Host& host, const AdapterSpec& spec, Port opened, in_addr address)
      : VerbsDevice{host, spec, std::move(opened), address}, paths_{port(), address} {
    describe_manager("SCM", paths_.best_gid());
    DeviceInfo& info = description();
    info.max_request_data = info.max_accept_data = info.max_reject_data = scm::most_data;
    info.datagrams = true;
    info.attributes.emplace_back("DAT_IB_UD", "TRUE");
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  std::unique_ptr<Link> connect(const LinkSpec& spec, in_addr host, DAT_CONN_QUAL qualifier,
                                PrivateData request) override;
  std::unique_ptr<Link> create_datagram_link(const LinkSpec& spec) override;
  std::unique_ptr<Exchange> resolve(Link& link, ExchangeOwner& owner, in_addr host, DAT_CONN_QUAL qualifier,
                                    PrivateData request) override;

  [[nodiscard]] const scm::Paths& paths() const noexcept { return paths_; }

  std::unique_ptr<Session> call(Session::Party& party, in_addr host, DAT_CONN_QUAL qualifier,
                                Message request) const {
    paths_.describe_in_request(request);
    return std::make_unique<Session>(reactor(), party,
                                     socket_address(reachable(host), scm::port_of(qualifier)), request);
  }

  void reply(Session& session, Message reply, const Message& request) const noexcept {
    reply.operation = Operation::reply;
    paths_.describe_in_reply(reply, request);
    session.answer(reply, request.version);
  }

 private:
  scm::Paths paths_;
};

// What to report for an answer that is not a reply of the right kind.
Ending refusal_in(const Message& answer) {
  return answer.operation == Operation::reject ? Ending::rejected : Ending::refused;
}

PrivateData reason_in(const Message& answer) {
  return answer.operation == Operation::reject ? answer.private_data() : PrivateData{};
}

// ---- Reliable connections ----

class ScmLink final : public QueuePair, Session::Party {
 public:
  ScmLink(ScmDevice& device, const LinkSpec& spec) : QueuePair{device, spec, IBV_QPT_RC}, device_{device} {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.pkey_index = device.paths().partition_index();
    attributes.port_num = port().name.number;
    attributes.qp_access_flags =
        remote_access(remote_read | remote_write | (port().hca.atomics ? remote_atomic : 0U));
    modify(attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  void connect(in_addr host, DAT_CONN_QUAL qualifier, PrivateData request) {
    session_ = device_.call(*this, host, qualifier, introduction(request));
    local_port_ = ntohs(session_->local_address().sin_port);
  }

  void accept(std::unique_ptr<Session> session, const Message& request, PrivateData reply) noexcept {
    session_ = std::move(session);
    session_->hand_to(*this);
    if (!session_->is_open()) return owner().ended(Ending::closed);
    local_port_ = ntohs(session_->local_address().sin_port);
    if (get_ready(request)) device_.reply(*session_, introduction(reply), request);
  }

  [[nodiscard]] uint16_t local_port() const noexcept override { return local_port_; }

 private:
  [[nodiscard]] Message introduction(PrivateData data) const noexcept {
    Message message;
    message.queue_number = number();
    message.reads_in = reads_in();
    message.set_private_data(data);
    return message;
  }

  // This fails mostly because there is no path to the peer's GID.
  bool get_ready(const Message& peer) noexcept {
    const Tuning& tuning = port().tuning;
    ibv_qp_attr attributes{};
    attributes.ah_attr = device_.paths().route_to(peer);
    attributes.path_mtu = device_.paths().mtu_to(peer);
    attributes.dest_qp_num = peer.queue_number;
    attributes.rq_psn = attributes.sq_psn = first_packet_number;
    attributes.max_dest_rd_atomic = reads_in();
    attributes.max_rd_atomic =
        peer.version >= 7 ? std::clamp<uint8_t>(peer.reads_in, 1, reads_out()) : reads_out();
    attributes.min_rnr_timer = tuning.rnr_timer;
    attributes.timeout = tuning.ack_timer;
    attributes.retry_cnt = tuning.ack_retries;
    attributes.rnr_retry = tuning.rnr_retries;
    log(Level::info, "queue pair %u: to %u from GID %u, MTU %u, service level %u, ack timer %u, %u reads out",
        number(), peer.queue_number, attributes.ah_attr.grh.sgid_index, bytes_of(attributes.path_mtu),
        attributes.ah_attr.sl, attributes.timeout, attributes.max_rd_atomic);

    const DAT_RETURN result = guarded([&] {
      attributes.qp_state = IBV_QPS_RTR;
      modify(attributes, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
      attributes.qp_state = IBV_QPS_RTS;
      modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
      return DAT_RETURN{DAT_SUCCESS};
    });
    if (result != DAT_SUCCESS) owner().ended(Ending::unreachable);
    return result == DAT_SUCCESS;
  }

  void on_message(const Message& answer) override {
    if (answer.operation != Operation::reply || answer.datagram) {
      return owner().ended(refusal_in(answer), reason_in(answer));
    }
    if (!get_ready(answer)) return;
    session_->confirm();
    owner().established(answer.private_data());
  }

  void on_ready() noexcept override { owner().established({}); }
  void on_loss(Ending ending) noexcept override { owner().ended(ending); }

  void hang_up() noexcept override {
    if (session_) session_->say_goodbye();
    session_.reset();
  }

  ScmDevice& device_;
  std::unique_ptr<Session> session_;
  uint16_t local_port_ = 0;
};

// ---- Datagrams ----

class DatagramLink final : public QueuePair {
 public:
  DatagramLink(ScmDevice& device, const LinkSpec& spec) : QueuePair{device, spec, IBV_QPT_UD} {
    ibv_qp_attr attributes{};
    attributes.pkey_index = device.paths().partition_index();
    attributes.port_num = port().name.number;
    attributes.qkey = datagram_key;
    attributes.sq_psn = first_packet_number;
    attributes.qp_state = IBV_QPS_INIT;
    modify(attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    attributes.qp_state = IBV_QPS_RTR;
    modify(attributes, IBV_QP_STATE);
    attributes.qp_state = IBV_QPS_RTS;
    modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
  }

  using QueuePair::domain;

 private:
  void hang_up() noexcept override {}
};

class AddressHandle final : public Destination {
 public:
  AddressHandle(Owned<ibv_ah> handle, uint32_t number) : handle_{std::move(handle)}, number_{number} {}

  [[nodiscard]] void* address_handle() const noexcept override { return handle_.get(); }
  [[nodiscard]] uint32_t queue_number() const noexcept override { return number_; }

 private:
  Owned<ibv_ah> handle_;
  uint32_t number_;
};

// The usual three messages, after which both sides close the socket.
class ScmExchange final : public Exchange, Session::Party {
 public:
  ScmExchange(ScmDevice& device, Link& link, ExchangeOwner& owner)
      : device_{device},
        link_{static_cast<DatagramLink&>(link)},
        owner_{owner},
        late_loss_{device.reactor(), [this] { on_loss(Ending::closed); }} {}

  void ask(in_addr host, DAT_CONN_QUAL qualifier, PrivateData request) {
    session_ = device_.call(*this, host, qualifier, introduction(request));
  }

  void answer(std::unique_ptr<Session> session, const Message& request, PrivateData reply) noexcept {
    session_ = std::move(session);
    session_->hand_to(*this);
    peer_ = request;
    if (!session_->is_open()) return late_loss_.schedule();
    device_.reply(*session_, introduction(reply), request);
  }

 private:
  [[nodiscard]] Message introduction(PrivateData data) const noexcept {
    Message message;
    message.datagram = true;
    message.queue_number = link_.number();
    message.set_private_data(data);
    return message;
  }

  void on_message(const Message& answer) override {
    if (answer.operation != Operation::reply || !answer.datagram) {
      return owner_.failed(refusal_in(answer), reason_in(answer));
    }
    peer_ = answer;
    session_->confirm();
    on_ready();
  }

  void on_ready() noexcept override {
    const Message peer = peer_;  // The owner destroys this exchange.
    std::unique_ptr<Destination> destination;
    (void)guarded([&] {
      ibv_ah_attr route = device_.paths().route_to(peer);
      destination = std::make_unique<AddressHandle>(
          own(ibv_create_ah(link_.domain().pd(), &route), "ibv_create_ah", DAT_RESOURCE_DEVICE),
          peer.queue_number);
      return DAT_RETURN{DAT_SUCCESS};
    });
    if (!destination) return owner_.failed(Ending::broken, {});
    owner_.resolved(std::move(destination), peer.private_data());
  }

  void on_loss(Ending ending) noexcept override { owner_.failed(ending, {}); }

  ScmDevice& device_;
  DatagramLink& link_;
  ExchangeOwner& owner_;
  std::unique_ptr<Session> session_;
  Message peer_;
  Task late_loss_;
};

// ---- Listening ----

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
    auto link = std::make_unique<ScmLink>(device_, spec);
    link->accept(std::move(session_), message_, reply);
    return link;
  }

  std::unique_ptr<Exchange> answer(Link& link, ExchangeOwner& owner, PrivateData reply) override {
    auto exchange = std::make_unique<ScmExchange>(device_, link, owner);
    exchange->answer(std::move(session_), message_, reply);
    return exchange;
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

std::unique_ptr<Listener> ScmDevice::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  Fd socket = scm::open_socket();
  const uint16_t number = scm::port_of(qualifier);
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

std::unique_ptr<Link> ScmDevice::connect(const LinkSpec& spec, in_addr host, DAT_CONN_QUAL qualifier,
                                         PrivateData request) {
  auto link = std::make_unique<ScmLink>(*this, spec);
  link->connect(host, qualifier, request);
  return link;
}

std::unique_ptr<Link> ScmDevice::create_datagram_link(const LinkSpec& spec) {
  return std::make_unique<DatagramLink>(*this, spec);
}

std::unique_ptr<Exchange> ScmDevice::resolve(Link& link, ExchangeOwner& owner, in_addr host,
                                             DAT_CONN_QUAL qualifier, PrivateData request) {
  auto exchange = std::make_unique<ScmExchange>(*this, link, owner);
  exchange->ask(host, qualifier, request);
  return exchange;
}

// As stock chooses: the named interface, or else the first that is not IP over InfiniBand, or else any.
in_addr socket_interface() {
  std::vector<InterfaceAddress> all = interface_addresses();
  if (const std::optional<std::string> name = text_setting("DAPL_SCM_NETDEV")) {
    const auto named = std::ranges::find(all, *name, &InterfaceAddress::name);
    if (named != all.end()) return named->address;
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address,
                  "DAPL_SCM_NETDEV is " + *name + ", but no interface of that name has an IPv4 address",
                  "name one that `ip -4 address` lists"};
  }
  std::erase_if(all, [](const InterfaceAddress& entry) { return entry.loopback || !entry.up; });
  if (all.empty()) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, "no network interface has an IPv4 address",
                  "give one an address (ip address add), since this adapter connects over TCP"};
  }
  const auto plain =
      std::ranges::find_if(all, [](const InterfaceAddress& entry) { return !entry.name.starts_with("ib"); });
  return (plain != all.end() ? *plain : all.front()).address;
}

}  // namespace

std::unique_ptr<Device> open_scm(Host& host, const AdapterSpec& spec, const std::string& instance,
                                 uint8_t port_number) {
  const Tuning tuning;
  Port port{instance.empty() ? active_ports().front() : PortName{instance, port_number}, tuning};
  if (port.is_iwarp()) {
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::device,
                  port.name.device + " is an iWARP device, which connects only through librdmacm",
                  "use libdaplofa.so.2 with the name of its network interface"};
  }
  return std::make_unique<ScmDevice>(host, spec, std::move(port), socket_interface());
}

}  // namespace dapple::verbs
