// The datagram endpoints of scm and ucm, whose handshake only resolves an address.
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/scm_device.h"

namespace dapple::verbs::scm {
namespace {

class DatagramLink final : public QueuePair {
 public:
  DatagramLink(ScmDevice& device, const LinkSpec& spec) : QueuePair{device, spec, IBV_QPT_UD} {
    device.paths().start_datagrams([&](ibv_qp_attr& attributes, int mask) { modify(attributes, mask); });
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

// The usual three messages, after which both sides end the session.
class ScmExchange final : public Exchange, Session::Party {
 public:
  ScmExchange(ScmDevice& device, Link& link, ExchangeOwner& owner)
      : device_{device},
        link_{static_cast<DatagramLink&>(link)},
        owner_{owner},
        late_loss_{device.reactor(), [this] { on_loss(Ending::closed); }} {}

  void ask(const Remote& remote, PrivateData data) {
    session_ = device_.call(*this, remote, introduction(data));
  }

  void answer(std::unique_ptr<Session> session, const Message& connection_request,
              PrivateData reply) noexcept {
    session_ = std::move(session);
    session_->hand_to(*this);
    peer_ = connection_request;
    if (!session_->is_open()) return late_loss_.schedule();
    device_.reply(*session_, introduction(reply), connection_request);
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

}  // namespace

std::unique_ptr<Link> ScmDevice::create_datagram_link(const LinkSpec& spec) {
  return std::make_unique<DatagramLink>(*this, spec);
}

std::unique_ptr<Exchange> ScmDevice::resolve(Link& link, ExchangeOwner& owner, const Remote& remote,
                                             PrivateData data) {
  auto exchange = std::make_unique<ScmExchange>(*this, link, owner);
  exchange->ask(remote, data);
  return exchange;
}

std::unique_ptr<Exchange> ScmDevice::answer(Link& link, ExchangeOwner& owner,
                                            std::unique_ptr<Session>& session,
                                            const Message& connection_request, PrivateData reply) {
  auto exchange = std::make_unique<ScmExchange>(*this, link, owner);
  exchange->answer(std::move(session), connection_request, reply);
  return exchange;
}

}  // namespace dapple::verbs::scm
