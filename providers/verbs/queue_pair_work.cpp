// The work that a queue pair's fast path leaves: what must wait for room or for its turn, binds and markers.
#include <algorithm>
#include <mutex>

#include "base/cancellation.h"
#include "base/wrapping.h"
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/shared_queue.h"

namespace dapple::verbs {

// ---- Requests ----

// Without a fault, the oldest request is flushed like the rest.
void QueuePair::stop_requests(std::optional<Fault> fault) noexcept {
  request_.stopped = true;
  request_.direct_depth = 0;
  if (fault) request_.queue.fail(*fault);
}

void QueuePair::start_any_request(const Work& work) noexcept {
  RequestSide& side = request_;
  const Sequence sequence = side.queue.posted() - 1;
  if (side.issued - side.queue.finished() >= side.direct_depth || work.op == Op::bind) side.source.collect();
  side.direct_depth = 0;
  resume();

  if (!side.stopped && side.issued != sequence + 1) keep_payload(work);
}

// A client may reuse an inline buffer as soon as the post returns, although the work is held.
void QueuePair::keep_payload(const Work& work) noexcept {
  if (!is_inline(work) || work.length == 0 || work.length > request_.copied_size) return;
  DeviceWork adapted = domain_.adapt(work);
  if (!adapted.addressable) return;
  std::array<std::byte, unchecked_inline_size> payload;
  adapted.gather_into(payload.data(), 0);
  request_.queue.keep_payload(payload.data());
}

uint32_t QueuePair::read_segments() const noexcept {
  return port().limits.max_sge_rd > 0 ? static_cast<uint32_t>(port().limits.max_sge_rd) : most_segments;
}

bool QueuePair::splits(const Work& work) const noexcept {
  return work.op == Op::read && work.segment_count > read_segments();
}

int QueuePair::post(const Work& work) noexcept {
  DeviceWork adapted = domain_.adapt(work);
  if (work.op == Op::read && port().quirks.requests_pass_reads)  // It has waited for the others.
    adapted.work.flags &= static_cast<uint8_t>(~DAT_COMPLETION_BARRIER_FENCE_FLAG);
  if (splits(work)) return post_in_parts(adapted.work);

  const bool copyable = local_right(work.op) == local_read && work.length != 0 && adapted.addressable;
  if (copyable && work.length <= request_.inline_size) {
    // bnxt_re_build_sge would start each segment's inline data at a multiple of 16 bytes.
    std::array<std::byte, longest_inline> gathered;
    if (work.segment_count > 1) adapted.gather_into(gathered.data(), 0);
    return post_request(*this, adapted.work, true);
  }
  const bool staged = copyable && work.length <= request_.copied_size;
  if (staged) staging_->stage(adapted);
  const int cause = post_request(*this, adapted.work, false);
  if (staged && cause == 0) staging_->advance();
  return cause;
}

// One read for each segment. A part that fails reports the whole, and otherwise the last does.
int QueuePair::post_in_parts(const Work& read) noexcept {
  RequestSide& side = request_;
  std::array<ibv_send_wr, most_segments> parts{};
  uint64_t remote_address = read.remote_address;
  for (size_t index = 0; index < read.segment_count; ++index) {
    ibv_send_wr& part = parts[index];
    const bool last = index + 1 == read.segment_count;
    part.wr_id = WorkId::make(WorkId::request, WorkId{side.id}.slot(), side.issued);
    part.next = last ? nullptr : &parts[index + 1];
    part.sg_list = scatter_list(read) + index;
    part.num_sge = 1;
    part.opcode = IBV_WR_RDMA_READ;
    if (index == 0 && read.fenced()) part.send_flags |= IBV_SEND_FENCE;
    if (last) part.send_flags |= IBV_SEND_SIGNALED;
    part.wr.rdma = {.remote_addr = remote_address, .rkey = read.remote_key};
    remote_address += part.sg_list->length;
  }
  ibv_send_wr* refused = nullptr;
  const int cause = ibv_post_send(qp_.get(), parts.data(), &refused);
  if (cause == 0) side.signalled = side.split_end = side.issued + 1;
  return cause;
}

// The general path tries once more, and reports the failure in its turn.
void QueuePair::start_refused_request() noexcept {
  forget_signal();
  start_any_request(request_.queue[request_.issued]);
}

// The request that was to report the earlier ones has not been posted after all.
void QueuePair::forget_signal() noexcept {
  RequestSide& side = request_;
  if (side.signalled == side.issued + 1)
    side.signalled = side.signal_interval == 1 ? side.issued : side.queue.finished();
}

void QueuePair::resume() noexcept {
  const NoCancellation no_cancellation;
  RequestSide& side = request_;
  while (!side.stopped && side.issued != side.queue.posted()) {
    if (!issue(side.queue[side.issued])) {
      if (side.issued - side.queue.finished() < side.depth) expedite();
      return side.source.stall(*this);
    }
  }
  unlink();
  if (side.stopped) return;
  side.direct_depth = side.depth;
  side.source.tend();
  if (side.expediting) expedite();
}

bool QueuePair::must_wait(const Work& work) const noexcept {
  const RequestSide& side = request_;
  const uint32_t in_device = side.issued - side.queue.finished();
  if (work.op == Op::bind) return in_device != 0 || side.marking;
  if (in_device == 0) return false;
  // The send queue has spare room for one read in parts.
  if (in_device >= side.depth || (splits(work) && side.issued - side.split_end < in_device)) return true;
  // The device's own fence would also hold up its answers to the peer's reads.
  return port().quirks.requests_pass_reads && side.queue[side.issued - 1].op == Op::read &&
         (work.op != Op::read || work.fenced() || in_device >= reads_out_);
}

// Returns false if the work must wait for earlier work.
bool QueuePair::issue(const Work& work) noexcept {
  RequestSide& side = request_;
  if (must_wait(work)) return false;
  if (work.op == Op::bind) {
    bind(*work.binding);
    return true;
  }

  const int cause = post(work);
  if (cause == 0) {
    ++side.issued;
    return true;
  }
  // Failures are reported in order.
  forget_signal();
  if (side.issued != side.queue.finished()) return false;
  request_refused(work, cause);
  return true;
}

// Some drivers refuse work that others flush, and rvt_post_one_wr checks keys as it posts.
void QueuePair::request_refused(const Work& work, int cause) noexcept {
  const ibv_qp_state state = query_state();  // siw leaves it at reset.
  if (cause == ENOTCONN || (state != IBV_QPS_RTS && state != IBV_QPS_RESET)) {
    stop_requests(std::nullopt);
    return notice_failure();
  }
  owner_.explain(
      {while_connected, "", "queue pair %u: the driver refused a request with error %d", number_, cause});
  stop_requests(work.kept() || domain_.covers(scope_.zone, work) ? Fault::device : Fault::local_key);
}

// A bind has the send queue to itself and finishes here, so that no window or region is ever freed while the
// device still has a bind for it.
void QueuePair::bind(Binding& binding) noexcept {
  RequestSide& side = request_;
  const auto* window = static_cast<const MemoryWindow*>(binding.publication.get());
  if (window != nullptr && window->mw() != nullptr) {
    has_windows_ = true;
    side.binding = true;
    const bool answered = post_bind(*window, binding.key) && await_device([&] {
                            side.source.collect();
                            return !side.binding || side.stopped;
                          });
    if (!answered) stop_requests(Fault::device);
    if (side.stopped) return;
  }
  domain_.bind(binding);
  side.signalled = ++side.issued;
  side.queue.finish_request();
}

bool QueuePair::post_bind(const MemoryWindow& window, uint32_t key) noexcept {
  const uint64_t id = WorkId::make(WorkId::bind, WorkId{request_.id}.slot(), request_.issued);
  if (window.mw()->type == IBV_MW_TYPE_1) {
    ibv_mw_bind request{.wr_id = id, .send_flags = IBV_SEND_SIGNALED, .bind_info = window.target()};
    return ibv_bind_mw(qp_.get(), window.mw(), &request) == 0 && window.mw()->rkey == key;
  }
  ibv_send_wr request{};
  request.wr_id = id;
  request.opcode = IBV_WR_BIND_MW;
  request.send_flags = IBV_SEND_SIGNALED;
  request.bind_mw = {.mw = window.mw(), .rkey = key, .bind_info = window.target()};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp_.get(), &request, &refused) == 0;
}

// A write of no bytes needs no key, and the peer's consumer does not see it.
bool QueuePair::post_marker() noexcept {
  const NoCancellation no_cancellation;
  ibv_send_wr request{};
  request.wr_id = WorkId::make(WorkId::marker, WorkId{request_.id}.slot(), request_.issued);
  request.opcode = IBV_WR_RDMA_WRITE;
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(qp_.get(), &request, &refused) != 0) return false;
  request_.signalled = request_.issued;
  request_.marking = true;
  return true;
}

// Work that the device has yet to report will show the same. Unsignalled work may have succeeded long ago.
void QueuePair::probe() noexcept {
  RequestSide& side = request_;
  const std::lock_guard lock{side.source.lock()};
  const bool report_is_due =
      precedes(side.queue.finished(), side.signalled) || side.issued != side.queue.posted();
  if (side.stopped || side.marking || report_is_due) return;
  side.probing = post_marker();
  side.source.tend();
}

void QueuePair::expedite() noexcept {
  RequestSide& side = request_;
  if (side.stopped || halting_) return;
  if (side.signalled != side.issued && !side.marking) post_marker();
  side.expediting = side.signalled != side.queue.posted();
}

void QueuePair::own_work_finished(WorkId id) noexcept {
  if (id.kind() == WorkId::bind) {
    request_.binding = false;
    return;
  }
  if (id.kind() == WorkId::request) return finish_requests_before(id.number() + 1);
  request_.marking = request_.probing = false;
  finish_requests_before(id.number());
  // The next marker waits until the CQ is no longer being read.
  if (request_.expediting && !halting_) request_.source.stall(*this);
}

Need QueuePair::tend(const CompletionSource& source) noexcept {
  const auto need_of = [](Side& side, bool holding) {
    const bool moving = std::exchange(side.last_seen, side.queue.finished()) != side.queue.finished();
    return holding && moving ? Need::prompt_look : Need::look;
  };
  Need need = Need::nothing;
  if (&source == &receive_.source && receive_.holding && !receive_.stopped) need = need_of(receive_, true);
  if (&source == &request_.source && (request_.queue.outstanding() != 0 || request_.marking) &&
      !request_.stopped) {
    if (request_.last_seen == request_.queue.finished()) expedite();
    need = std::max(need, need_of(request_, is_linked()));
  }
  return need;
}

// ---- Receives ----

void QueuePair::start_any_receive(const Work& work) noexcept {
  ReceiveSide& side = receive_;
  if (side.issued - side.queue.finished() >= side.depth) return hold_receives();
  ++side.issued;
  const DeviceWork adapted = domain_.adapt(work);
  ibv_recv_wr request{side.id, nullptr, scatter_list(adapted.work), adapted.work.segment_count};
  if (const int cause = ibv_post_recv(qp_.get(), &request, &side.refused)) receive_refused(cause);
}

void QueuePair::issue_receives() noexcept {
  ReceiveSide& side = receive_;
  while (side.issued != side.queue.posted() && side.issued - side.queue.finished() < side.depth) {
    start_receive(side.queue[side.issued]);
  }
  side.issued != side.queue.posted() ? hold_receives() : set_holding(false);
}

void QueuePair::hold_receives() noexcept {
  if (!receive_.holding) receive_.source.tend_soon();
  set_holding(true);
}

void QueuePair::set_holding(bool holding) noexcept {
  receive_.holding = holding;
  receive_.unusual_flags = IBV_WC_WITH_IMM | port().quirks.invalidation_flag;
  if (holding || receive_.op != Op::send) receive_.unusual_flags |= every_completion;
}

void QueuePair::receive_refused(int cause) noexcept {
  const NoCancellation no_cancellation;
  if (query_state() > IBV_QPS_RTS) return notice_failure();
  owner_.explain(
      {while_connected, "", "queue pair %u: the driver refused a receive with error %d", number_, cause});
  owner_.ended(Ending::broken);
}

bool QueuePair::claim(uint32_t token) noexcept {
  receive_.shared->taken();
  return receive_.queue.claim_shared(token);
}

void QueuePair::deliver_unusual(uint32_t length, unsigned flags, uint32_t value) noexcept {
  Arrival arrival{.op = receive_.op, .solicited = true, .length = length};
  if ((flags & port().quirks.invalidation_flag) != 0) {
    arrival.op = Op::send_invalidate;
    arrival.value = value;
    domain_.invalidate(value);
  } else if ((flags & IBV_WC_WITH_IMM) != 0 && arrival.op == Op::send) {
    arrival.op = Op::write_immediate;
    arrival.value = value;  // Stock does not swap its bytes either.
  }
  receive_.queue.finish_receive(arrival);
  if (receive_.holding && !halting_) issue_receives();
}

}  // namespace dapple::verbs
