#include "providers/verbs/loopback.h"

#include <cstring>

#include "base/cancellation.h"
#include "providers/verbs/scm_path.h"

namespace dapple::verbs {
namespace {

constexpr uint64_t own_request = UINT64_MAX;  // No receive has this id.

}  // namespace

void Loopback::connect() {
  if (!old_value_) old_value_.emplace(pd_, sizeof(uint64_t));
  cq_ = own(ibv_create_cq(port_.context.get(), 4, nullptr, nullptr, 0), "ibv_create_cq", DAT_RESOURCE_TEVD);
  ibv_qp_init_attr wish{};
  wish.send_cq = wish.recv_cq = cq_.get();
  wish.srq = srq_;
  wish.cap = {.max_send_wr = 1,
              .max_recv_wr = srq_ != nullptr ? 0U : 1U,
              .max_send_sge = 1,
              .max_recv_sge = 1,
              .max_inline_data = 0};
  wish.qp_type = IBV_QPT_RC;
  Owned<ibv_qp> qp = own(ibv_create_qp(pd_, &wish), "ibv_create_qp", DAT_RESOURCE_TEP);

  const scm::Paths paths{port_, {}};
  scm::Message self;
  paths.describe_in_connection_request(self);
  ibv_qp_attr attributes{};
  attributes.pkey_index = paths.partition_index();
  attributes.port_num = port_.name.number;
  attributes.qp_access_flags = port_.hca.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0;
  attributes.ah_attr = paths.route_to(self);
  attributes.path_mtu = port_.mtu;
  attributes.dest_qp_num = qp->qp_num;
  attributes.max_dest_rd_atomic = attributes.max_rd_atomic = 1;
  attributes.timeout = port_.tuning.ack_timer;
  attributes.retry_cnt = port_.tuning.ack_retries;
  attributes.rnr_retry = 0;  // An empty shared queue is an answer.
  attributes.min_rnr_timer = 1;
  const auto enter = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    if (const int cause = ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | mask))
      throw_exhausted("connecting a queue pair to itself", cause, DAT_RESOURCE_TEP);
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS,
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
  qp_ = std::move(qp);
}

bool Loopback::is_ready() noexcept {
  return qp_ || guarded([this] { return connect(), DAT_RETURN{DAT_SUCCESS}; }) == DAT_SUCCESS;
}

Loopback::Result Loopback::run(ibv_send_wr& request) noexcept {
  request.wr_id = own_request;
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  std::optional<ibv_wc_status> status;
  std::optional<uint64_t> receive;
  const auto has_finished = [&] {
    for (ibv_wc completion{}; ibv_poll_cq(cq_.get(), 1, &completion) == 1;) {
      if (completion.wr_id == own_request)
        status = completion.status;
      else
        receive = completion.wr_id;
    }
    return status && (status != IBV_WC_SUCCESS || request.opcode != IBV_WR_SEND || receive);
  };
  if (ibv_post_send(qp_.get(), &request, &refused) != 0 ||
      !await_device(has_finished, std::chrono::seconds{30}))
    status = IBV_WC_GENERAL_ERR;
  if (status != IBV_WC_SUCCESS) qp_.reset();
  return {status.value_or(IBV_WC_GENERAL_ERR), receive};
}

std::optional<uint64_t> Loopback::apply(const Work& atomic) noexcept {
  const NoCancellation no_cancellation;
  const std::lock_guard lock{mutex_};
  if (!is_ready()) return std::nullopt;
  ibv_sge sink{reinterpret_cast<uintptr_t>(old_value_->data()), sizeof(uint64_t), old_value_->key()};
  const bool adds = atomic.op == Op::fetch_add;
  ibv_send_wr request{};
  request.sg_list = &sink;
  request.num_sge = 1;
  request.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
  request.wr.atomic = {.remote_addr = atomic.remote_address,
                       .compare_add = adds ? atomic.atomic.value : atomic.atomic.compare,
                       .swap = atomic.atomic.value,
                       .rkey = atomic.remote_key};
  if (run(request).status != IBV_WC_SUCCESS) return std::nullopt;
  uint64_t value = 0;
  std::memcpy(&value, old_value_->data(), sizeof value);
  return value;
}

Loopback::Result Loopback::take_receive() noexcept {
  const NoCancellation no_cancellation;
  const std::lock_guard lock{mutex_};
  ibv_send_wr request{};
  request.opcode = IBV_WR_SEND;
  return is_ready() ? run(request) : Result{};
}

}  // namespace dapple::verbs
