#include "dapl/events/evd.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/log.h"
#include "dapl/events/evd_waiter.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

constexpr uint32_t completion_streams = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;
constexpr uint32_t known_flags = DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE;
// How far beyond its capacity a ring is sized in advance, and may then grow before posts are refused.
constexpr uint32_t slack = 1U << 16;

}  // namespace

Evd::Evd(Ia& ia, uint32_t capacity, uint32_t flags) : CnoMember{ia, type}, flags_{flags} {
  ring_.reserve(capacity);
  set_capacity(capacity);
  if (!takes(completion_streams)) return;
  source_ = ia.device().create_source(lock(), capacity);
  source_hands_over_ = source_->hands_over();
  if (source_->descriptor() >= 0) wakeup_ = Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
}

Evd::~Evd() {
  close();
  Cno* cno = cno_.get();
  if (cno == nullptr) return;
  set_cno(nullptr);
  cno->evd_freed(handle());
}

void Evd::close() noexcept {
  std::unique_lock guard{lock()};
  retire();
  release_waiter(error(DAT_ABORT));
  for (Backoff backoff; has_waiter(); guard.lock()) {
    guard.unlock();
    backoff.wait();
  }
}

void Evd::set_capacity(uint32_t capacity) noexcept {
  capacity_ = capacity;
  ring_.backlog_limit = capacity + slack;
  (void)sample();
}

bool Evd::sample() noexcept {
  record::Evd& entry = *entry_;
  entry.flags = flags_;
  entry.capacity = capacity_;
  entry.watched = cno_ || progress_requests_ != 0 ? 1 : 0;
  const bool polled = dapple::sample(entry.calls, counters_);
  const bool filled = dapple::sample(entry.events, ring_.size());
  const bool was_polled = std::exchange(entry.polled, polled ? 1 : 0) != 0;
  return dapple::sample(entry.waiter, waiter_) || polled || was_polled || filled;
}

// ---- Adding events ----

bool Evd::make_room() noexcept {
  if (discards_) return false;
  try {
    ring_.reserve(ring_.size() + 1);
    return true;
  } catch (const std::bad_alloc&) {
    log(Level::error, "an event was lost: its EVD is full, and there is no memory to grow it");
    if (!takes(DAT_EVD_ASYNC_FLAG)) {
      ia().post_async_event(DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
    }
    return false;
  }
}

void Evd::push(const Event& event, bool notifying) noexcept {
  if (!ring_.full() || make_room()) ring_.append() = event;
  if (ring_.listened_to && notifying) notify();
}

void Evd::push_connection_event(const Event& event) noexcept {
  if (ring_.size() == capacity_) {
    ia().post_async_event(DAT_ASYNC_ERROR_EVD_OVERFLOW, handle(), DAT_EVD_OVERFLOW_ERROR);
  }
  push(event, true);
}

DAT_RETURN Evd::post_software_event(void* pointer) noexcept {
  if (!takes(DAT_EVD_SOFTWARE_FLAG)) return invalid_argument(1);
  if (at_capacity()) return error(DAT_QUEUE_FULL);
  push(Event::of(DAT_SOFTWARE_EVENT, DAT_SOFTWARE_EVENT_DATA{pointer}), true);
  return DAT_SUCCESS;
}

[[gnu::noinline]] void Evd::notify() noexcept {
  ++counters_.notifications;
  if (has_waiter()) {
    waiter_->notify();
  } else if (cno_) {
    cno_->trigger(handle(), source_ && !lent_);
  }
}

uint32_t Evd::count_receives(DAT_EP_HANDLE ep) const noexcept {
  uint32_t count = 0;
  for (uint32_t index = 0; index < ring_.size(); ++index) {
    const Event& event = ring_[index];
    if (event.number != DAT_DTO_COMPLETION_EVENT && event.number != DAT_IB_DTO_EVENT) continue;
    DAT_DTO_COMPLETION_EVENT_DATA completion;
    std::memcpy(&completion, event.data.data(), sizeof completion);
    uint32_t operation = 0;
    std::memcpy(&operation, &completion.operation, sizeof operation);
    const bool received = operation == DAT_DTO_RECEIVE || operation == DAT_DTO_RECEIVE_WITH_INVALIDATE ||
                          operation == DAT_IB_DTO_RECV_IMMED || operation == DAT_IB_DTO_RECV_UD;
    count += received && completion.ep_handle == ep ? 1U : 0U;
  }
  return count;
}

// ---- Settings ----

void Evd::expect(uint32_t completions) {
  const std::lock_guard guard{lock()};
  if (discards_) return;
  ring_.reserve(capacity_ + static_cast<uint32_t>(std::min<uint64_t>(expected_ + completions, slack)));
}

void Evd::add_queue(uint32_t depth, bool solicited_only) noexcept {
  const std::lock_guard guard{lock()};
  expected_ += depth;
  ++(solicited_only ? solicited_queues_ : plain_queues_);
  if (!solicited_only && solicited_queues_ != 0) rouse_waiter();
}

void Evd::remove_queue(uint32_t depth, bool solicited_only) noexcept {
  const std::lock_guard guard{lock()};
  expected_ -= depth;
  --(solicited_only ? solicited_queues_ : plain_queues_);
}

void Evd::release_waiter(DAT_RETURN result) noexcept {
  if (has_waiter()) waiter_->release(result);
}

void Evd::rouse_waiter() noexcept {
  if (has_waiter()) waiter_->rouse();
}

void Evd::update_listeners() noexcept {
  const bool triggers = cno_ && enabled_;
  ring_.listened_to = has_waiter() || triggers;
  const bool watched = source_ && ((triggers && !lent_) || progress_requests_ != 0);
  if (watched == watched_) return;
  rouse_waiter();
  watched_ = watched;
  source_->set_attendance(watched ? Attendance::watched : Attendance::polling);
  source_->drain();
}

void Evd::poll_for(const Cno& cno, bool borrowing) noexcept {
  if (cno_.get() != &cno || has_waiter()) return;
  if (!lent_) [[unlikely]] {
    if (!borrowing || !cno.borrows(handle())) return;
    lent_ = true;
    update_listeners();
  }
  source_->poll();
}

void Evd::stop_lending() noexcept {
  lent_ = false;
  update_listeners();
}

void Evd::request_progress(bool wanted) noexcept {
  const std::lock_guard guard{lock()};
  wanted ? ++progress_requests_ : --progress_requests_;
  update_listeners();
}

void Evd::drain() noexcept {
  const std::lock_guard guard{lock()};
  if (source_) source_->drain();
}

// A ring with no room is always full, so every event is dropped.
void Evd::discard_events() noexcept {
  {
    const std::lock_guard guard{lock()};
    discards_ = true;
    ring_ = {};
    set_capacity(capacity_);
  }
  request_progress(true);
}

// Work that finished earlier is drained first, so that it triggers nothing.
void Evd::set_cno(Cno* cno) noexcept {
  drain();
  const std::lock_guard guard{lock()};
  if (cno_) cno_->evd_detached(handle());
  cno_ = Use{cno};
  lent_ = false;
  update_listeners();
}

void Evd::set_enabled(bool enabled) noexcept {
  drain();
  const std::lock_guard guard{lock()};
  enabled_ = enabled;
  update_listeners();
}

void Evd::set_waitable(bool waitable) noexcept {
  const std::lock_guard guard{lock()};
  waitable_ = waitable;
  if (!waitable) release_waiter(invalid_state(DAT_INVALID_STATE_EVD_UNWAITABLE));
}

DAT_RETURN Evd::resize(uint32_t capacity) {
  const std::lock_guard guard{lock()};
  if (capacity < ring_.size()) return invalid_state(DAT_NO_SUBTYPE);
  ring_.reserve(capacity + static_cast<uint32_t>(std::min<uint64_t>(expected_, slack)));
  set_capacity(capacity);
  return DAT_SUCCESS;
}

DAT_EVD_PARAM Evd::describe() const noexcept {
  const int state = (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                    (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE);
  return {.ia_handle = ia().handle(),
          .evd_qlen = static_cast<DAT_COUNT>(capacity_),
          .evd_state = static_cast<DAT_EVD_STATE>(state),
          .cno_handle = cno_.handle(),
          .evd_flags = static_cast<DAT_EVD_FLAGS>(flags_)};
}

// ---- Entry points ----

namespace {

// The device's limit is on the EVDs that take completions.
bool has_most_sources(Ia& ia) {
  if (ia.count(Evd::type) < ia.info().max_evds) return false;
  size_t sources = 0;
  ia.for_each<Evd>([&](const Evd& evd) { sources += evd.takes(completion_streams) ? 1U : 0U; });
  return sources >= ia.info().max_evds;
}

DAT_RETURN check_length(const Ia& ia, DAT_COUNT length) {
  if (length <= 0) return invalid_argument(2);
  return static_cast<uint32_t>(length) > ia.info().max_evd_length ? out_of(DAT_RESOURCE_TEVD) : DAT_RETURN{};
}

DAT_RETURN change(DAT_EVD_HANDLE handle, void (Evd::*setter)(bool) noexcept, bool value) {
  return control<Evd>(handle, [&](Evd& evd) {
    (evd.*setter)(value);
    return DAT_SUCCESS;
  });
}

}  // namespace

DAT_RETURN api::evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno_handle,
                           DAT_EVD_FLAGS flags, DAT_EVD_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    Cno* cno = ia.find<Cno>(cno_handle);
    if (cno == nullptr && cno_handle != DAT_HANDLE_NULL) return invalid_handle(Cno::role);
    if (const DAT_RETURN refusal = check_length(ia, length)) return refusal;
    if (flags == 0 || (flags & ~known_flags) != 0) return invalid_argument(4);
    if (handle == nullptr) return invalid_argument(5);
    if ((flags & completion_streams) != 0 && has_most_sources(ia)) return out_of(DAT_RESOURCE_TEVD);
    Evd& evd = ia.create<Evd>(static_cast<uint32_t>(length), flags);
    if (cno != nullptr) evd.set_cno(cno);
    *handle = evd.handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::evd_free(DAT_EVD_HANDLE handle) {
  return free_unless_used<Evd>(handle, DAT_INVALID_STATE_EVD_IN_USE);
}

DAT_RETURN api::evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK /*mask*/, DAT_EVD_PARAM* parameters) {
  return query<Evd>(handle, parameters);
}

DAT_RETURN api::evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle) {
  return control<Evd>(handle, [&](Evd& evd) -> DAT_RETURN {
    Cno* cno = evd.ia().find<Cno>(cno_handle);
    if (cno == nullptr && cno_handle != DAT_HANDLE_NULL) return invalid_handle(Cno::role);
    evd.set_cno(cno);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length) {
  return control<Evd>(handle, [&](Evd& evd) {
    const DAT_RETURN refusal = check_length(evd.ia(), length);
    return refusal != DAT_SUCCESS ? refusal : evd.resize(static_cast<uint32_t>(length));
  });
}

DAT_RETURN api::evd_enable(DAT_EVD_HANDLE handle) { return change(handle, &Evd::set_enabled, true); }
DAT_RETURN api::evd_disable(DAT_EVD_HANDLE handle) { return change(handle, &Evd::set_enabled, false); }
DAT_RETURN api::evd_set_unwaitable(DAT_EVD_HANDLE handle) {
  return change(handle, &Evd::set_waitable, false);
}
DAT_RETURN api::evd_clear_unwaitable(DAT_EVD_HANDLE handle) {
  return change(handle, &Evd::set_waitable, true);
}

DAT_RETURN api::evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT* event) {
  const Locked<Evd> evd{handle};
  if (!evd) return invalid_handle(Evd::role);
  if (event == nullptr || event->event_number != DAT_SOFTWARE_EVENT) return invalid_argument(2);
  return evd->post_software_event(event->event_data.software_event_data.pointer);
}

}  // namespace dapple
