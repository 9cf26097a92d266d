#include "dapl/queues/queue.h"

#include <algorithm>
#include <bit>

#include "base/failure.h"
#include "dapl/events/names.h"
#include "dapl/objects/ia.h"
#include "dapl/queues/srq.h"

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

constexpr const char* cure_for(DAT_DTO_COMPLETION_STATUS status) {
  switch (status) {
    case DAT_DTO_ERR_LOCAL_LENGTH: return "post receives that hold the longest message";
    case DAT_DTO_ERR_LOCAL_PROTECTION:
      return "check that its segments lie in live LMRs of the endpoint's zone";
    case DAT_DTO_ERR_REMOTE_ACCESS: return "check the remote key, its bounds and its rights";
    case DAT_DTO_ERR_REMOTE_RESPONDER: return "check the length and the LMR of the peer's receive";
    case DAT_DTO_ERR_RECEIVER_NOT_READY: return "have the peer post its receives sooner";
    case DAT_DTO_ERR_TRANSPORT: return "check that the peer still runs, and the network between the hosts";
    default: return see_peers_log;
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

Queue::Queue(QueueOwner& owner, Side side, Srq* srq) noexcept : srq_{srq}, owner_{owner}, side_{side} {
  ep_handle_ = owner.handle();
}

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
  events_ = &evd_->ring();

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
  return mode_ == Mode::refusing || mode_ == Mode::datagrams_only ? owner_.refusal(side_) : make_room();
}

DAT_RETURN Queue::admit_datagram(bool has_peers) noexcept {
  if (mode_ == Mode::refusing) return owner_.refusal(side_);
  return has_peers ? make_room() : invalid_handle(DAT_INVALID_HANDLE_EP);
}

DAT_RETURN Queue::make_room() noexcept {
  const auto full = [&] { return outstanding() + held_.size() >= depth_; };
  if (full() && link_ != nullptr) evd_->source().drain();
  if (full() || events_->backlogged()) {
    if (link_ != nullptr && side_ == request_side) link_->expedite();
    return out_of(DAT_RESOURCE_TEP);
  }
  if (mode_ == Mode::accepting) check_watermarks(outstanding() + 1);
  return DAT_SUCCESS;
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
    owner_.ia().post_async_event(DAT_ASYNC_ERROR_EP_BROKEN, ep_handle_, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (held > hard_watermark_ && link_ != nullptr) {
    conditions_ |= stopped;
    owner_.explain({while_connected, "raise it with dat_ep_set_watermark",
                    "the endpoint holds %u receives, more than its hard high watermark", held});
    owner_.ended(Ending::broken);
  }
}

bool Queue::claim_shared(uint32_t token) noexcept {
  if (srq_ == nullptr || outstanding() == depth_ || !srq_->take(token, *slot(posted_))) return false;
  ++posted_;
  check_watermarks(outstanding());
  return true;
}

// ---- Completion ----

Event Queue::event_for(const Work& work, DAT_DTO_COMPLETION_STATUS status, Arrival arrival) const noexcept {
  if (work.op == Op::bind) {
    const bool own_fault = status != DAT_DTO_SUCCESS && status != DAT_DTO_ERR_FLUSHED;
    return Event::of(
        DAT_RMR_BIND_COMPLETION_EVENT,
        DAT_RMR_BIND_COMPLETION_EVENT_DATA{
            work.binding->rmr, {.as_64 = work.cookie}, own_fault ? DAT_RMR_OPERATION_FAILED : status});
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

void Queue::finish_bind(const Work& work, bool succeeded) noexcept {
  KeyTable& keys = owner_.ia().keys();
  const KeyTable::Guard guard{keys};
  keys.finish_bind(*work.binding, succeeded);
}

[[gnu::noinline]] void Queue::finish_in_general(DAT_DTO_COMPLETION_STATUS status, Arrival arrival) noexcept {
  if (is(stopped)) status = DAT_DTO_ERR_FLUSHED;
  const bool succeeded = status == DAT_DTO_SUCCESS;
  if (!succeeded) arrival = {};
  const Work& work = oldest();
  const Event event = event_for(work, status, arrival);
  if (work.op == Op::bind) finish_bind(work, succeeded);

  const bool notifying = !succeeded || notifies(work.flags, arrival.solicited);
  if (is(holding)) {
    try {
      held_.push_back({event, notifying, status == DAT_DTO_ERR_FLUSHED});
    } catch (const std::bad_alloc&) {
      // Early, but neither lost nor out of order.
      for (const Held& held : held_) evd_->push(held.event, held.notifying);
      held_.clear();
      evd_->push(event, notifying);
      first_held_ = finished_ + 1;
    }
    ++finished_;  // The origin stays, and so does the work, in case it is taken up again.
    update_easy_limit();
  } else {
    if (!succeeded || !work.suppressed()) evd_->push(event, notifying);
    retire_oldest();
  }

  if (!succeeded) {
    conditions_ |= stopped;
    attach(nullptr);
  }
  if (!succeeded && status != DAT_DTO_ERR_FLUSHED) {
    owner_.explain({while_connected, cure_for(status), "%s of %u bytes failed with %s", described(work.op),
                    work.length, name_of(status)});
    faulted_ = true;
    owner_.ended(Ending::broken);
  }
  if (is(draining) && outstanding() == 0) owner_.ended(Ending::closed);
}

// ---- The connection's life ----

void Queue::hold() noexcept {
  conditions_ |= holding;
  first_held_ = finished_;
}

bool Queue::holds_arrivals() const noexcept { return !held_.empty() && !held_.front().flushed; }

void Queue::release_held() noexcept {
  clear(holding);
  for (const Held& held : held_) evd_->push(held.event, held.notifying);
  held_ = {};
  update_easy_limit();
}

void Queue::forget_held() noexcept {
  finished_ = first_held_;
  held_.clear();
  clear(stopped);
  update_easy_limit();
}

void Queue::flush() noexcept {
  attach(nullptr);
  release_held();
  clear(draining);
  while (outstanding() != 0) finish_in_general(DAT_DTO_ERR_FLUSHED, {});
  clear(stopped);
  faulted_ = false;
}

[[gnu::noinline]] void Queue::flush_if_disconnected() noexcept {
  if (mode_ == Mode::flushing) flush();
}

void Queue::discard() noexcept {
  for (; outstanding() != 0; retire_oldest()) {
    if (oldest().op == Op::bind) finish_bind(oldest(), false);
  }
}

// ---- The record ----

bool Queue::sample(record::Queue& entry) const noexcept {
  static_assert(sizeof entry.traffic.value == sizeof counters_);
  entry.evd = reinterpret_cast<uintptr_t>(evd_->handle());
  entry.depth = depth_;
  const bool finished = dapple::sample(entry.finished, finished_);
  const bool posted = dapple::sample(entry.posted, posted_);
  return dapple::sample(entry.traffic, counters_) || finished || posted;
}

bool Queue::sample_detours(record::Endpoint& entry) const noexcept {
  static_assert(sizeof entry.detours.value == sizeof detours_);
  return dapple::sample(entry.detours, detours_);
}

// What is read while the queue moves may be wrong, but it is shown only if the queue has not moved since.
void Queue::sample_oldest(const record::Queue& entry, record::Oldest& oldest,
                          record::Stamp now) const noexcept {
  const Sequence first = entry.finished.value;
  const uint32_t count = std::min(entry.posted.value - first, depth_);
  if (count == 0) return void(oldest = {});
  Sequence origin = 0;
  copy_unlocked(&origin, &origin_, sizeof origin);
  const auto read = [&](Sequence sequence) {
    Work work{};
    copy_unlocked(&work, storage_ + size_t{(sequence - origin) & mask_} * stride_, sizeof work);
    return work;
  };
  if (oldest.since == 0 || oldest.sequence != first) {
    const Work work = read(first);
    oldest = {.since = now, .sequence = first, .length = work.length, .op = work.op, .awaited = 0};
  }
  // Clients that suppress completions still ask for one now and then, so the search is short.
  for (uint32_t index = 0; index < count && oldest.awaited == 0; ++index)
    oldest.awaited = read(first + index).suppressed() ? 0 : 1;
}

}  // namespace dapple
