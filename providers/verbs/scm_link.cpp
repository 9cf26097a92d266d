// The reliable connections of scm and ucm.
#include <algorithm>

#include "base/log.h"
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/scm_device.h"

namespace dapple::verbs::scm {
namespace {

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

  void connect(const Remote& remote, PrivateData data) {
    session_ = device_.call(*this, remote, introduction(data));
    local_port_ = session_->local_port();
  }

  void accept(std::unique_ptr<Session> session, const Message& connection_request,
              PrivateData reply) noexcept {
    session_ = std::move(session);
    session_->hand_to(*this);
    if (!session_->is_open()) return owner().ended(Ending::closed);
    local_port_ = session_->local_port();
    if (get_ready(connection_request)) device_.reply(*session_, introduction(reply), connection_request);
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
        peer.version >= 7 ? std::min(std::max<uint8_t>(peer.reads_in, 1), reads_out()) : reads_out();
    attributes.min_rnr_timer = tuning.rnr_timer;
    attributes.timeout = tuning.ack_timer;
    attributes.retry_cnt = tuning.ack_retries;
    attributes.rnr_retry = tuning.rnr_retries;
    log(Level::info, "queue pair %u: to %u from GID %u, MTU %u, service level %u, ack timer %u, %u reads out",
        number(), peer.queue_number, attributes.ah_attr.grh.sgid_index, bytes_of(attributes.path_mtu),
        attributes.ah_attr.sl, attributes.timeout, attributes.max_rd_atomic);

    const bool ready = owner().attempt("making the path to the peer", [&] {
      attributes.qp_state = IBV_QPS_RTR;
      modify(attributes, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
      attributes.qp_state = IBV_QPS_RTS;
      modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
    });
    if (!ready) owner().ended(Ending::unreachable);
    return ready;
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
  void on_trouble(const Cause& cause) noexcept override { owner().explain(cause); }
  void on_doubt() noexcept override { probe(); }
  void on_loss(Ending ending) noexcept override { owner().ended(ending); }

  void hang_up() noexcept override {
    if (session_) session_->say_goodbye();
    session_.reset();
  }

  ScmDevice& device_;
  std::unique_ptr<Session> session_;
  uint16_t local_port_ = 0;
};

}  // namespace

std::unique_ptr<Link> ScmDevice::connect(const LinkSpec& spec, const Remote& remote, PrivateData data) {
  auto link = std::make_unique<ScmLink>(*this, spec);
  link->connect(remote, data);
  return link;
}

std::unique_ptr<Link> ScmDevice::accept(const LinkSpec& spec, std::unique_ptr<Session>& session,
                                        const Message& connection_request, PrivateData reply) {
  auto link = std::make_unique<ScmLink>(*this, spec);
  link->accept(std::move(session), connection_request, reply);
  return link;
}

}  // namespace dapple::verbs::scm
