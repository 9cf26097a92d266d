// The work that a queue pair's fast path leaves: what must wait for room or for its turn, binds and markers.
#include <algorithm>

#include "base/cancellation.h"
#include "base/log.h"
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

  // A client may reuse an inline buffer as soon as the post returns.
  const bool held = !side.stopped && side.issued != sequence + 1;
  if (held && copies(work)) {
    SmallPayload payload;
    gather_payload(work, payload);
    side.queue.keep_payload(payload.data());
  }
}

bool QueuePair::copies(const Work& work) const noexcept {
  return is_inline(work) && work.op != Op::bind && work.length != 0 && work.length <= request_.copied_size &&
         (work.kept() || domain_.all_addresses_are_virtual());
}

int QueuePair::post(const Work& work) noexcept {
  if (!staging_ || work.length <= request_.inline_size || !copies(work)) return post_request(*this, work);
  const StagedWork staged = staging_->copy(work);
  const int cause = post_request(*this, staged.work);
  if (cause == 0) staging_->advance();
  return cause;
}

// The general path tries once more, and reports the failure in its turn.
void QueuePair::start_refused_request() noexcept {
  forget_signal();
  start_any_request(request_.queue[request_.issued]);
}

// The request that was to report the earlier ones has not been posted after all.
void QueuePair::forget_signal() noexcept {
  if (request_.signalled == request_.issued + 1) request_.signalled = request_.queue.finished();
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

// Returns false if the work must wait for earlier work.
bool QueuePair::issue(const Work& work) noexcept {
  RequestSide& side = request_;
  const uint32_t in_device = side.issued - side.queue.finished();
  if (in_device >= side.depth) return false;
  if (work.op == Op::bind) {
    if (in_device != 0 || side.marking) return false;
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
  if (in_device != 0) return false;
  log(Level::error, "queue pair %u: the driver refused a request with error %d", number_, cause);
  stop_requests(Fault::device);
  return true;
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
  if (receive_.op == Op::datagram) return false;  // Every datagram is signalled.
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
  request_.marking = false;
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
  if (&source == &request_.source && request_.queue.outstanding() != 0 && !request_.stopped) {
    if (request_.last_seen == request_.queue.finished()) expedite();
    need = std::max(need, need_of(request_, is_linked()));
  }
  return need;
}

// ---- Receives ----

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
  log(Level::error, "queue pair %u: the driver refused a receive with error %d", number_, cause);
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
