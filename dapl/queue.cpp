#include "dapl/queue.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "dapl/ep.h"
#include "dapl/ia.h"
#include "dapl/srq.h"

namespace dapple {
namespace {

// How a completion names an operation. Extension events also carry a type.
struct Naming {
  uint32_t operation;
  int extension_type = -1;
};

constexpr Naming name_request(Op op) {
  switch (op) {
    case Op::write: return {DAT_DTO_RDMA_WRITE};
    case Op::read: return {DAT_DTO_RDMA_READ};
    case Op::write_immediate: return {DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED};
    case Op::fetch_add: return {DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD};
    case Op::compare_swap: return {DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP};
    case Op::datagram: return {DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND};
    default: return {DAT_DTO_SEND};
  }
}

constexpr Naming name_arrival(Op op) {
  switch (op) {
    case Op::send_invalidate: return {DAT_DTO_RECEIVE_WITH_INVALIDATE};
    case Op::write_immediate: return {DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA};
    case Op::datagram: return {DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV};
    default: return {DAT_DTO_RECEIVE};
  }
}

}  // namespace

Queue::Shape::Shape(Side side, Evd& evd, uint32_t depth, uint32_t max_segments, uint32_t notification_model)
    : evd{evd},
      depth{depth},
      max_segments{max_segments},
      notification_model{notification_model},
      // A request also has room for a kept payload, behind one segment.
      stride{std::max(work_stride(max_segments),
                      side == request_side ? work_stride(1) + unchecked_inline_size : 0)},
      storage{make_lines<std::byte>(size_t{std::bit_ceil(depth)} * stride)} {
  evd.expect(depth);
}

Queue::Queue(Ep& ep, Side side) noexcept : ep_handle_{ep.handle()}, side_{side}, ep_{ep} {}

bool Queue::fits(uint32_t depth, uint32_t max_segments) const noexcept {
  for (Sequence sequence = finished_; sequence != posted_; ++sequence) {
    if ((*this)[sequence].segment_count > max_segments) return false;
  }
  return outstanding() <= depth;
}

void Queue::adopt(Shape shape) noexcept {
  const uint32_t stride = shape.stride;
  for (uint32_t index = 0; index < outstanding(); ++index) {
    const Work& work = (*this)[finished_ + index];
    std::memcpy(&shape.storage[size_t{index} * stride], &work, work_stride(work.segment_count));
  }
  owned_storage_ = std::move(shape.storage);
  storage_ = owned_storage_.get();
  origin_ = finished_;
  mask_ = std::bit_ceil(shape.depth) - 1;
  stride_ = stride;
  depth_ = shape.depth;
  max_segments_ = shape.max_segments;
  evd_ = &shape.evd;

  // Stock lets everything notify, so a completion is silent only where the endpoint asked for that model too.
  const uint32_t unsignalled = shape.notification_model & DAT_COMPLETION_UNSIGNALLED_FLAG;
  constexpr uint32_t request_flags =
      DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG;
  honoured_flags_ = unsignalled | (side_ == request_side ? request_flags : 0);
  solicited_only_ = side_ == receive_side && shape.notification_model == DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  update_easy_limit();
}

// ---- Admission ----

void Queue::set_mode(Mode mode) noexcept {
  mode_ = mode;
  update_easy_limit();
}

void Queue::update_easy_limit() noexcept {
  const bool easy = mode_ == Mode::accepting && held_.empty() && max_segments_ != 0;
  easy_limit_ = easy ? std::min({depth_, soft_watermark_, hard_watermark_}) : 0;
  short_cut_ = easy && link_ != nullptr && link_->has_short_cuts() ? link_ : nullptr;
}

void Queue::attach(Link* link) noexcept {
  link_ = link;
  update_easy_limit();
}

[[gnu::noinline]] DAT_RETURN Queue::admit_slowly() noexcept {
  return mode_ == Mode::refusing || mode_ == Mode::datagrams_only ? ep_.refusal(side_) : make_room();
}

DAT_RETURN Queue::admit_datagram() noexcept {
  if (mode_ == Mode::refusing) return ep_.refusal(side_);
  return ep_.datagrams() != nullptr ? make_room() : invalid_handle(Ep::role);
}

DAT_RETURN Queue::make_room() noexcept {
  const auto full = [&] { return outstanding() + held_.size() >= depth_; };
  if (full() && link_ != nullptr) evd_->source().drain();
  if (full() || evd_->backlogged()) {
    if (link_ != nullptr && side_ == request_side) link_->expedite();
    return out_of(DAT_RESOURCE_TEP);
  }
  if (mode_ == Mode::accepting) check_watermarks(outstanding() + 1);
  return DAT_SUCCESS;
}

void WorkQueue::keep_payload(const std::byte* payload) noexcept {
  Work& work = *slot(posted_ - 1);
  std::byte* copy = reinterpret_cast<std::byte*>(&work) + work_stride(1);
  std::memcpy(copy, payload, work.length);
  const Segment segment{reinterpret_cast<uintptr_t>(copy), work.length, 0};
  gather(work, &segment, 1);
  work.flags |= Work::kept_flag;
}

void Queue::set_watermarks(uint32_t soft, uint32_t hard) noexcept {
  soft_watermark_ = soft;
  hard_watermark_ = hard;
  update_easy_limit();
  check_watermarks(outstanding());
}

void Queue::check_watermarks(uint32_t held) noexcept {
  if (held > soft_watermark_) {
    soft_watermark_ = UINT32_MAX;
    update_easy_limit();
    ep_.ia().async_events().post(DAT_ASYNC_ERROR_EP_BROKEN, ep_handle_, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (held > hard_watermark_ && link_ != nullptr) {
    stopped_ = true;
    ep_.ended(Ending::broken);
  }
}

bool Queue::claim(const uint32_t* token) noexcept {
  Srq* srq = ep_.srq();
  if (srq == nullptr || outstanding() == depth_ || !srq->take(token, *slot(posted_))) return false;
  ++posted_;
  check_watermarks(outstanding());
  return true;
}

bool WorkQueue::claim_shared() noexcept { return static_cast<Queue*>(this)->claim(nullptr); }
bool WorkQueue::claim_shared(uint32_t token) noexcept { return static_cast<Queue*>(this)->claim(&token); }

// ---- Completion ----

// Every call out of the common cases is a last step, so that they need no stack frame.
void WorkQueue::finish_request() noexcept {
  auto& self = static_cast<Queue&>(*this);
  const Work& work = oldest();
  const bool plain = work.op == Op::send || work.op == Op::write;
  if (!plain || self.stopped_ || self.draining_ || !self.evd_->has_free_slot()) [[unlikely]]
    return self.finish_unusual_request();
  self.retire_oldest();  // Its slot is not reused while the lock is held.
  self.report_request(work.op, work.cookie, work.flags, work.length);
}

void WorkQueue::finish_receive(Arrival arrival) noexcept {
  auto& self = static_cast<Queue&>(*this);
  if (arrival.op != Op::send || self.stopped_ || self.holding_ || !self.evd_->has_free_slot()) [[unlikely]]
    return self.finish_unusual_receive(arrival);
  self.counters_[static_cast<size_t>(Op::send)].add(arrival.length);
  const Work& work = oldest();
  self.retire_oldest();
  self.report(work.cookie, arrival.length, DAT_DTO_RECEIVE);
  self.evd_->announce([&] { return self.notifies(work, arrival.solicited); });
}

bool WorkQueue::hand_over_request(DAT_EVENT& event) noexcept {
  auto& self = static_cast<Queue&>(*this);
  const Work& work = oldest();
  const bool plain = work.op == Op::send || work.op == Op::write;
  if (!plain || work.suppressed() || self.stopped_ || self.draining_) [[unlikely]] {
    finish_request();
    return false;
  }
  self.retire_oldest();
  self.describe_success(event, work.cookie, work.length,
                        work.op == Op::send ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE);
  return true;
}

bool WorkQueue::hand_over_receive(DAT_EVENT& event, uint32_t length) noexcept {
  auto& self = static_cast<Queue&>(*this);
  if (self.stopped_ || self.holding_) [[unlikely]] {
    self.finish_unusual_receive({.op = Op::send, .solicited = true, .length = length});
    return false;
  }
  self.counters_[static_cast<size_t>(Op::send)].add(length);
  const uint64_t cookie = oldest().cookie;
  self.retire_oldest();
  self.describe_success(event, cookie, length, DAT_DTO_RECEIVE);
  return true;
}

[[gnu::noinline]] void Queue::finish_unusual_request() noexcept { finish(DAT_DTO_SUCCESS, {}); }

[[gnu::noinline]] void Queue::finish_unusual_receive(Arrival arrival) noexcept {
  counters_[static_cast<size_t>(arrival.op)].add(arrival.length);
  finish(DAT_DTO_SUCCESS, arrival);
}

void WorkQueue::fail(DAT_DTO_COMPLETION_STATUS status) noexcept {
  static_cast<Queue*>(this)->finish(status, {});
}

Event Queue::event_for(const Work& work, DAT_DTO_COMPLETION_STATUS status, Arrival arrival) const noexcept {
  if (work.op == Op::bind) {
    const bool own_fault = status != DAT_DTO_SUCCESS && status != DAT_DTO_ERR_FLUSHED;
    return Event::of(DAT_RMR_BIND_COMPLETION_EVENT,
                     DAT_RMR_BIND_COMPLETION_EVENT_DATA{static_cast<const Bind*>(work.binding)->rmr,
                                                        {.as_64 = work.cookie},
                                                        own_fault ? DAT_RMR_OPERATION_FAILED : status});
  }
  const bool received = work.op == Op::receive;
  const Naming naming = received ? name_arrival(arrival.op) : name_request(work.op);
  const uint32_t length = status != DAT_DTO_SUCCESS ? 0 : received ? arrival.length : work.length;
  Event event{};
  event.set_completion(ep_handle_, work.cookie, status, length, naming.operation,
                       arrival.op == Op::send_invalidate ? arrival.value : 0);
  if (naming.extension_type >= 0) {
    event.number = DAT_IB_DTO_EVENT;
    const uint32_t outcome = status == DAT_DTO_SUCCESS ? DAT_OP_SUCCESS : DAT_IB_OP_ERR;
    event.extension = {Event::word(static_cast<uint32_t>(naming.extension_type), outcome),
                       Event::word(arrival.value, 0)};
  }
  return event;
}

// Every case but the plain successes.
__attribute__((noinline)) void Queue::finish(DAT_DTO_COMPLETION_STATUS status, Arrival arrival) noexcept {
  if (stopped_) status = DAT_DTO_ERR_FLUSHED;
  const bool succeeded = status == DAT_DTO_SUCCESS;
  if (!succeeded) arrival = {};
  const Work& work = oldest();

  std::shared_ptr<Bind> bind;
  if (work.op == Op::bind) {
    bind = std::move(static_cast<Bind*>(work.binding)->while_queued);
    bind->finish(succeeded);
  }
  if (arrival.op == Op::send_invalidate) {
    if (const auto invalidated = ep_.ia().binds().find(arrival.value))
      invalidated->state = Bind::State::invalidated;
  }

  const bool notifying = !succeeded || notifies(work, arrival.solicited);
  if (holding_) {
    try {
      held_.push_back({event_for(work, status, arrival), notifying, status == DAT_DTO_ERR_FLUSHED});
    } catch (const std::bad_alloc&) {
      evd_->push(event_for(work, status, arrival), notifying);  // Early, but not lost.
      ++first_held_;
    }
    ++finished_;  // The origin stays, and so does the work, in case it is taken up again.
    update_easy_limit();
  } else {
    if (!succeeded || !work.suppressed()) evd_->push(event_for(work, status, arrival), notifying);
    retire_oldest();
  }

  if (!succeeded) {
    stopped_ = true;
    attach(nullptr);
  }
  if (!succeeded && status != DAT_DTO_ERR_FLUSHED) {
    log(Level::warning, "endpoint %p: a %s failed with DTO status %d", ep_handle_,
        side_ == request_side ? "request" : "receive", static_cast<int>(status));
    faulted_ = true;
    ep_.ended(Ending::broken);
  }
  if (draining_ && outstanding() == 0) ep_.ended(Ending::closed);
}

// ---- The connection's life ----

void Queue::hold() noexcept {
  holding_ = true;
  first_held_ = finished_;
}

bool Queue::holds_arrivals() const noexcept { return !held_.empty() && !held_.front().flushed; }

void Queue::release_held() noexcept {
  holding_ = false;
  for (const Held& held : held_) evd_->push(held.event, held.notifying);
  held_ = {};
  update_easy_limit();
}

void Queue::forget_held() noexcept {
  finished_ = first_held_;
  held_.clear();
  stopped_ = false;
  update_easy_limit();
}

void Queue::flush() noexcept {
  attach(nullptr);
  release_held();
  draining_ = false;
  while (outstanding() != 0) finish(DAT_DTO_ERR_FLUSHED, {});
  stopped_ = false;
  faulted_ = false;
}

[[gnu::noinline]] void Queue::flush_if_disconnected() noexcept {
  if (mode_ == Mode::flushing) flush();
}

void Queue::discard() noexcept {
  for (; outstanding() != 0; retire_oldest()) {
    if (oldest().op != Op::bind) continue;
    const std::shared_ptr<Bind> bind = std::move(static_cast<Bind*>(oldest().binding)->while_queued);
    bind->finish(false);
  }
}

}  // namespace dapple
