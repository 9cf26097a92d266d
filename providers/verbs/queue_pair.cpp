// Making a queue pair, and its end.
#include "providers/verbs/queue_pair.h"

#include <algorithm>

#include "base/log.h"
#include "base/wrapping.h"
#include "providers/verbs/device.h"
#include "providers/verbs/rdma_core.h"
#include "providers/verbs/shared_queue.h"
#include "providers/verbs/sizing.h"

namespace dapple::verbs {
namespace {

using namespace std::chrono_literals;

// Beyond the requests: one marker, and another when halting.
constexpr uint32_t spare_slots = 2;
// A longer send queue would only cost pinned memory.
constexpr uint32_t longest_send_queue = 4096;

// Nothing, if the work was only flushed.
std::optional<Fault> fault_for(ibv_wc_status status, bool receive) noexcept {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: return std::nullopt;
    case IBV_WC_LOC_LEN_ERR: return Fault::local_length;
    case IBV_WC_LOC_PROT_ERR: return Fault::local_key;
    case IBV_WC_BAD_RESP_ERR: return Fault::bad_response;
    // At the target of a refused write with immediate data, the receive is not at fault.
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR: return receive ? std::nullopt : std::optional{Fault::remote_key};
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_ABORT_ERR: return Fault::bad_request;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR: return Fault::no_response;
    case IBV_WC_RNR_RETRY_EXC_ERR: return Fault::no_receive;
    default: return Fault::device;
  }
}

bool is_vague(const Quirks& quirks, ibv_wc_status status) noexcept {
  return quirks.vague_local_errors && (status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_GENERAL_ERR);
}

uint8_t read_depth(uint32_t wanted, int device_limit) noexcept {
  return static_cast<uint8_t>(std::min({std::max(wanted, 1U), static_cast<uint32_t>(device_limit), 254U}));
}

}  // namespace

QueuePair::QueuePair(VerbsDevice& device, const LinkSpec& spec, ibv_qp_type type)
    : request_{{spec.requests, static_cast<CompletionSource&>(spec.request_source)}},
      receive_{{spec.receives, static_cast<CompletionSource&>(spec.receive_source)}},
      domain_{static_cast<Domain&>(spec.zone)},
      device_{device},
      owner_{spec.owner},
      scope_{spec.scope},
      receive_zone_{spec.receive_zone},
      reads_in_{read_depth(spec.reads_in, port().limits.max_qp_rd_atom)},
      reads_out_{read_depth(spec.reads_out, port().limits.max_qp_init_rd_atom)} {
  request_.issued = request_.signalled = request_.split_end = request_.queue.posted();
  receive_.issued = receive_.queue.finished();
  receive_.shared = static_cast<SharedReceives*>(spec.shared);
  receive_.op = type == IBV_QPT_UD ? Op::datagram : Op::send;
  set_holding(false);
  try {
    create(type);
  } catch (...) {
    release();
    throw;
  }
}

// Returns an errno value.
int QueuePair::try_to_create(ibv_qp_init_attr_ex wish, Calls calls) noexcept {
  if (calls == Calls::extended) {
    wish.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    // The driver sizes the queue from these, so they include what is posted in the classic way.
    wish.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                          IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND_WITH_INV;
    if (port().hca.windows) wish.send_ops_flags |= IBV_QP_EX_WITH_BIND_MW;
    if (port().hca.atomics)
      wish.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
  }
  const uint32_t wanted_inline = wish.cap.max_inline_data;
  errno = EINVAL;  // mthca_create_qp refuses a size without setting it.
  qp_.reset(ibv_create_qp_ex(port().context.get(), &wish));
  if (!qp_) return errno;
  request_.inline_size = std::min(wanted_inline, wish.cap.max_inline_data);
  return 0;
}

void QueuePair::create(ibv_qp_type type) {
  const auto longest = static_cast<uint32_t>(std::min(port().limits.max_qp_wr, port().limits.max_cqe));
  const uint32_t segments = std::max(request_.queue.max_segments(), 1U);
  const uint32_t spare = spare_slots + (segments > read_segments() ? segments : 0);
  QueueSizes sizes{
      .requests = std::clamp(request_.queue.depth(), 1U, std::min(longest - spare, longest_send_queue)),
      .receives = receive_.shared != nullptr ? 0 : std::clamp(receive_.queue.depth(), 1U, longest),
      .inline_size = std::min({port().tuning.max_inline, port().hca.inline_limit, longest_inline})};

  ibv_qp_init_attr_ex wish{};
  wish.qp_context = this;
  wish.qp_type = type;
  wish.comp_mask = IBV_QP_INIT_ATTR_PD;
  wish.pd = domain_.pd();
  wish.cap.max_send_sge = segments;
  request_.room = &request_.source.reserve(sizes.requests + spare);
  request_.reserved = sizes.requests + spare;
  if (receive_.shared != nullptr) {
    wish.srq = receive_.shared->srq();
    receive_.room = &receive_.shared->join(receive_.source);
    joined_ = true;
  } else {
    wish.cap.max_recv_sge = std::max(receive_.queue.max_segments(), 1U);
    receive_.room = &receive_.source.reserve(sizes.receives);
    receive_.reserved = sizes.receives;
  }
  wish.send_cq = request_.room->cq.get();
  wish.recv_cq = receive_.room->cq.get();

  Calls calls = type == IBV_QPT_RC && has_extended_posts() ? port().hca.posting : Calls::classic;
  const int cause = negotiate(sizes, [&](const QueueSizes& asked) {
    wish.cap.max_send_wr = asked.requests + spare;
    wish.cap.max_recv_wr = asked.receives;
    wish.cap.max_inline_data = asked.inline_size;
    const int refusal = try_to_create(wish, calls);
    if (refusal != EOPNOTSUPP || calls == Calls::classic) return refusal;
    calls = Calls::classic;
    return try_to_create(wish, calls);
  });
  if (!qp_) throw_exhausted("ibv_create_qp", cause, DAT_RESOURCE_TEP);
  request_.depth = request_.direct_depth = sizes.requests;
  receive_.depth = sizes.receives;
  request_.signal_interval =
      signal_interval(port().hca, port().context->device->transport_type, type, request_.depth);
  number_ = qp_->qp_num;
  request_.start = start_function(calls, port().quirks);
  request_.copied_size = std::min(port().tuning.max_inline, unchecked_inline_size);
  if (request_.inline_size < request_.copied_size) staging_.emplace(domain_.pd(), request_.depth);
  if (staging_ || port().quirks.requests_pass_reads)
    request_.start = [](QueuePair& pair, const Work& work) noexcept { pair.start_any_request(work); };
  if (calls == Calls::extended) request_.builder = ibv_qp_to_qp_ex(qp_.get());

  request_.id = WorkId::make(WorkId::request, request_.source.attach(*this, true));
  request_.attached = true;
  receive_.id = WorkId::make(WorkId::receive, receive_.source.attach(*this, false));
  receive_.request.wr_id = receive_.id;
  receive_.request.num_sge = 1;
  receive_.attached = true;
  if (joined_) receive_.source.attach_sharer(number_, *this);
  log(Level::debug, "made queue pair %u: %u requests, %u receives, %u bytes inline, posted with the %s calls",
      number_, request_.depth, receive_.depth, request_.inline_size,
      calls == Calls::extended ? "extended" : "classic");
}

QueuePair::~QueuePair() { release(); }

void QueuePair::release() noexcept {
  if (request_.attached) request_.source.detach(WorkId{request_.id}.slot(), true);
  if (receive_.attached) receive_.source.detach(WorkId{receive_.id}.slot(), false);
  if (receive_.attached && joined_) receive_.source.detach_sharer(number_);
  qp_.reset();
  if (request_.room != nullptr) CompletionSource::release(*request_.room, request_.reserved);
  if (receive_.room != nullptr) CompletionSource::release(*receive_.room, receive_.reserved);
  if (joined_) receive_.shared->leave(receive_.source);
}

void QueuePair::modify(ibv_qp_attr& attributes, int mask) {
  const bool was_reset = qp_->state == IBV_QPS_RESET;
  if (const int cause = ibv_modify_qp(qp_.get(), &attributes, mask)) {
    throw_exhausted("ibv_modify_qp to state " + std::to_string(attributes.qp_state), cause, DAT_RESOURCE_TEP);
  }
  if (was_reset && receive_.shared == nullptr) issue_receives();
}

void QueuePair::halt() noexcept {
  if (!qp_) return;
  halting_ = true;
  unlink();
  close_stream();
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  if (ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE) == 0) await_flush();
  hang_up();

  // Some drivers discard a queue pair's completions along with it, and others leave them in the CQ.
  request_.source.collect();
  receive_.source.collect();
  if (has_windows_) domain_.withdraw_from(scope_.link);
  qp_.reset();
  request_.source.collect();
  receive_.source.collect();
}

// Waits until the device has said how far it got.
void QueuePair::await_flush() noexcept {
  RequestSide& side = request_;
  // The first request to be flushed, or else the marker, shows that those before it succeeded.
  if (!side.stopped && side.signalled != side.issued) post_marker();
  await_device([&] {
    side.source.collect();
    return side.stopped || port().quirks.flushes_at_once || !precedes(side.queue.finished(), side.signalled);
  });

  // A shared buffer that the queue pair has taken would otherwise be lost with it.
  if (joined_ && !port().quirks.no_last_wqe_event && !port().is_iwarp()) {
    await_device(
        [&] {
          device_.take_async_events();
          return last_receive_taken_;
        },
        100ms);
  }
}

Remains QueuePair::take_remains() noexcept {
  const auto all_flushed = [&] {
    receive_.source.collect();
    return joined_ || receive_.flushed == receive_.issued - receive_.queue.finished();
  };
  if (request_.issued != request_.queue.finished() || !await_device(all_flushed, 100ms)) return {};
  qp_->qp_context = nullptr;
  return {{domain_.shared_pd(), joined_ ? receive_.shared->domain().shared_pd() : nullptr,
           joined_ ? receive_.shared->shared_srq() : nullptr, request_.source.channel(),
           receive_.source.channel(), request_.room->cq, receive_.room->cq},
          std::move(qp_)};
}

ibv_qp_state QueuePair::query_state() const noexcept {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  return ibv_query_qp(qp_.get(), &attributes, IBV_QP_STATE, &unused) == 0 ? attributes.qp_state : IBV_QPS_ERR;
}

// The queue pair has stopped for a reason that is not the work's. An iWARP device does so when the peer
// disconnects, and the connection manager then says so.
void QueuePair::notice_failure() noexcept {
  if (!halting_ && !port().is_iwarp()) owner_.ended(Ending::broken);
}

void QueuePair::on_async_event(ibv_event_type type) noexcept {
  if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    last_receive_taken_ = true;
  } else if (type == IBV_EVENT_COMM_EST) {
    if (!halting_) peer_has_sent();
  } else {
    if (halting_) return;
    owner_.explain({while_connected, see_peers_log, "queue pair %u: %s", number_, ibv_event_type_str(type)});
    owner_.ended(Ending::broken);
  }
}

// The work at fault is the oldest of its queue.
std::optional<Fault> QueuePair::diagnose(ibv_wc_status status, bool receive) const noexcept {
  if (!is_vague(port().quirks, status)) return fault_for(status, receive);
  if (!domain_.covers(receive ? receive_zone_ : scope_.zone,
                      (receive ? receive_.queue : request_.queue).oldest()))
    return Fault::local_key;
  return receive ? Fault::local_length : Fault::device;
}

// For a fault of keys, bounds or lengths the core has the better cure.
void QueuePair::explain_failure(ibv_wc_status status, uint32_t syndrome, bool receive) noexcept {
  const Cause cause{while_connected,
                    status == IBV_WC_RETRY_EXC_ERR
                        ? "check that the peer still runs, and the network between the hosts"
                        : see_peers_log,
                    "queue pair %u: a %s failed: %s (vendor syndrome %#x)",
                    number_,
                    receive ? "receive" : "request",
                    ibv_wc_status_str(status),
                    syndrome};
  const bool is_misuse = status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_PROT_ERR ||
                         status == IBV_WC_REM_ACCESS_ERR || is_vague(port().quirks, status);
  is_misuse ? log(Level::info, "%s", cause.reason()) : owner_.explain(cause);
}

void QueuePair::failed(WorkId id, ibv_wc_status status, uint32_t syndrome) noexcept {
  const bool receive = id.kind() == WorkId::receive || id.kind() == WorkId::shared_receive;
  if (receive) ++receive_.flushed;
  if (receive ? receive_.stopped : request_.stopped) return;
  if (status != IBV_WC_WR_FLUSH_ERR) explain_failure(status, syndrome, receive);

  if (receive) {
    receive_.stopped = true;
    if (const std::optional<Fault> fault = diagnose(status, true)) receive_.queue.fail(*fault);
  } else {
    finish_requests_before(id.number());
    stop_requests(id.kind() == WorkId::marker ? std::nullopt : diagnose(status, false));
  }
  if (status == IBV_WC_WR_FLUSH_ERR) return notice_failure();
  // A probe that gets no answer has found that the peer has died, as a socket's end would show.
  const bool died = id.kind() == WorkId::marker && request_.probing;
  if (!halting_) owner_.ended(died ? Ending::closed : Ending::broken);
}

}  // namespace dapple::verbs
