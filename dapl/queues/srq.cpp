#include "dapl/queues/srq.h"

#include "dapl/objects/api.h"
#include "dapl/objects/control.h"
#include "dapl/queues/owner.h"

namespace dapple {

Srq::Srq(Ia& ia, const Pz& pz, uint32_t depth, uint32_t max_segments)
    : Object{ia, type},
      depth_{depth},
      max_segments_{max_segments},
      pz_handle_{pz.handle()},
      zone_number_{pz.number()},
      zone_{pz.zone()},
      shared_queue_{zone_->create_shared_queue(depth, max_segments)},
      progress_task_{ia.reactor(), [this] { update_progress(); }, true} {
  grow_pool(depth);
  sample();
}

Srq::~Srq() {
  const std::lock_guard guard{lock()};
  retire();
}

bool Srq::serves(const Pz* pz) const noexcept {
  return pz == nullptr || pz->zone() == zone_ || ia().info().sharing_across_zones;
}

Work& Srq::work_at(uint32_t token) noexcept {
  return *reinterpret_cast<Work*>(&storage_[size_t{token} * work_stride(max_segments_) / sizeof(uint64_t)]);
}

void Srq::grow_pool(uint32_t size) {
  const auto before = static_cast<uint32_t>(slots_.size());
  if (size <= before) return;
  storage_.resize(size_t{size} * work_stride(max_segments_) / sizeof(uint64_t));
  slots_.resize(size);
  for (uint32_t token = size; token-- > before;) slots_[token].next = std::exchange(first_free_, token);
}

DAT_RETURN Srq::post(uint32_t count, const Segment* segments, DAT_DTO_COOKIE cookie) noexcept {
  if (available_ >= depth_) return out_of(DAT_RESOURCE_SRQ);
  const uint32_t token = std::exchange(first_free_, slots_[first_free_].next);
  Work& work = work_at(token);
  work.cookie = cookie.as_64;
  work.op = Op::receive;
  work.flags = 0;
  gather(work, segments, count);

  slots_[token] = {.previous = newest_, .next = none, .posted = true};
  (newest_ != none ? slots_[newest_].next : oldest_) = token;
  newest_ = token;
  ++available_;
  if (first_unoffered_ == none) first_unoffered_ = token;
  offer_waiting();
  return DAT_SUCCESS;
}

void Srq::offer_waiting() noexcept {
  while (first_unoffered_ != none && shared_queue_->offer(work_at(first_unoffered_), first_unoffered_)) {
    first_unoffered_ = slots_[first_unoffered_].next;
  }
  // It stays set: a device queue that has been too small once is likely to be so again.
  if (first_unoffered_ != none && !std::exchange(holding_back_, true)) progress_task_.schedule();
}

bool Srq::take(uint32_t chosen, Work& work) noexcept {
  const std::lock_guard guard{lock()};
  const uint32_t token = chosen != WorkQueue::oldest_buffer ? chosen : oldest_;
  if (token >= slots_.size() || !slots_[token].posted) return false;
  const Work& buffer = work_at(token);
  std::memcpy(&work, &buffer, work_stride(buffer.segment_count));

  const Slot slot = slots_[token];
  (slot.previous != none ? slots_[slot.previous].next : oldest_) = slot.next;
  (slot.next != none ? slots_[slot.next].previous : newest_) = slot.previous;
  if (first_unoffered_ == token) first_unoffered_ = slot.next;
  slots_[token] = {.previous = none, .next = std::exchange(first_free_, token), .posted = false};
  --available_;
  offer_waiting();
  check_low_watermark();
  return true;
}

void Srq::check_low_watermark() noexcept {
  if (!watermark_armed_ || available_ >= low_watermark_) return;
  watermark_armed_ = false;
  ia().post_async_event(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_SRQ_LOW_WATERMARK_EVENT);
  if (!device_watches_) progress_task_.schedule();
}

void Srq::update_progress() noexcept {
  {
    const std::lock_guard guard{lock()};
    needs_progress_ = holding_back_ || (watermark_armed_ && !device_watches_);
  }
  ia().for_each<QueueOwner>([&](QueueOwner& ep) {
    if (ep.srq() == this) ep.update_receive_progress();
  });
}

uint32_t Srq::catch_up() noexcept {
  uint32_t taken = 0;
  ia().for_each<QueueOwner>([&](QueueOwner& ep) {
    if (ep.srq() == this) taken += ep.count_shared_buffers();
  });
  const std::lock_guard guard{lock()};
  return taken + available_;
}

DAT_RETURN Srq::resize(uint32_t depth) {
  if (depth < catch_up() || depth < low_watermark_) return invalid_state(DAT_INVALID_STATE_SRQ_IN_USE);
  if (depth > depth_) shared_queue_->grow(depth);
  const std::lock_guard guard{lock()};
  grow_pool(depth);
  depth_ = depth;
  offer_waiting();
  return DAT_SUCCESS;
}

void Srq::set_low_watermark(uint32_t watermark) noexcept {
  // The device is armed before the count is taken, so that no crossing falls between the two.
  const bool device_watches = shared_queue_->arm_limit(watermark);
  {
    const std::lock_guard guard{lock()};
    low_watermark_ = watermark;
    watermark_armed_ = watermark != 0;
    device_watches_ = device_watches;
  }
  update_progress();
  catch_up();
  const std::lock_guard guard{lock()};
  check_low_watermark();
}

void Srq::take_over_watching() noexcept {
  if (!shared_queue_->limit_reached()) return;
  {
    const std::lock_guard guard{lock()};
    device_watches_ = false;
  }
  update_progress();
  catch_up();
}

DAT_SRQ_PARAM Srq::describe() noexcept {
  const uint32_t outstanding = catch_up();
  const std::lock_guard guard{lock()};
  return {.ia_handle = ia().handle(),
          .srq_state = DAT_SRQ_STATE_OPERATIONAL,
          .pz_handle = pz_handle_,
          .max_recv_dtos = static_cast<DAT_COUNT>(depth_),
          .max_recv_iov = static_cast<DAT_COUNT>(max_segments_),
          .low_watermark = static_cast<DAT_COUNT>(low_watermark_),
          .available_dto_count = static_cast<DAT_COUNT>(available_),
          .outstanding_dto_count = static_cast<DAT_COUNT>(outstanding)};
}

// ---- Entry points ----

namespace {

bool is_between(DAT_COUNT value, DAT_COUNT lowest, uint32_t highest) {
  return value >= lowest && static_cast<uint32_t>(value) <= highest;
}

}  // namespace

DAT_RETURN api::srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR* attributes,
                           DAT_SRQ_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    const DeviceInfo& device = ia.info();
    const Pz* pz = ia.find<Pz>(pz_handle);
    if (pz == nullptr) return invalid_handle(Pz::role);
    if (device.max_shared_queues == 0) return error(DAT_MODEL_NOT_SUPPORTED);
    if (attributes == nullptr || !is_between(attributes->max_recv_dtos, 1, device.max_shared_depth) ||
        !is_between(attributes->max_recv_iov, 0, device.max_segments) ||
        !is_between(attributes->low_watermark, 0, static_cast<uint32_t>(attributes->max_recv_dtos))) {
      return invalid_argument(3);
    }
    if (handle == nullptr) return invalid_argument(4);
    if (ia.count(Srq::type) >= device.max_shared_queues) return out_of(DAT_RESOURCE_SRQ);
    // A watermark given here is not armed: the new queue is empty, so it would fire at once.
    *handle = ia.create<Srq>(*pz, static_cast<uint32_t>(attributes->max_recv_dtos),
                             static_cast<uint32_t>(std::max(attributes->max_recv_iov, 1)))
                  .handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::srq_free(DAT_SRQ_HANDLE handle) {
  return free_unless_used<Srq>(handle, DAT_INVALID_STATE_SRQ_IN_USE);
}

DAT_RETURN api::srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK /*mask*/, DAT_SRQ_PARAM* parameters) {
  return query<Srq>(handle, parameters);
}

DAT_RETURN api::srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth) {
  return control<Srq>(handle, [&](Srq& srq) {
    if (!is_between(depth, 1, srq.ia().info().max_shared_depth)) return invalid_argument(2);
    return srq.resize(static_cast<uint32_t>(depth));
  });
}

DAT_RETURN api::srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark) {
  return control<Srq>(handle, [&](Srq& srq) -> DAT_RETURN {
    if (!is_between(watermark, 0, srq.depth())) return invalid_argument(2);
    srq.set_low_watermark(static_cast<uint32_t>(watermark));
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                              DAT_DTO_COOKIE cookie) {
  const Locked<Srq> srq{handle};
  if (!srq) return invalid_handle(Srq::role);
  if (!is_between(count, 0, srq->max_segments())) return invalid_argument(2);
  if (count != 0 && segments == nullptr) return invalid_argument(3);
  return srq->post(static_cast<uint32_t>(count), segments, cookie);
}

}  // namespace dapple
