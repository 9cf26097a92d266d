#include "providers/verbs/completion_source.h"

#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/cancellation.h"
#include "base/log.h"
#include "providers/verbs/queue_pair.h"

namespace dapple::verbs {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration held_work_delay = 1ms;
constexpr Clock::duration usual_delay = 20ms;
constexpr Clock::duration longest_delay_while_polled = 320ms;
constexpr Clock::duration longest_delay = 1s;

ibv_cq* create_extended(const Port& port, uint32_t entries, ibv_comp_channel* channel, void* owner) {
  ibv_cq_init_attr_ex attributes{};
  attributes.cqe = entries;
  attributes.cq_context = owner;
  attributes.channel = channel;
  attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM;
  attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
  attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;  // The EVD's lock covers it.
  return ibv_cq_ex_to_cq(ibv_create_cq_ex(port.context.get(), &attributes));
}

void moderate(const Port& port, ibv_cq* cq) {
  const Tuning& tuning = port.tuning;
  if (tuning.moderation_count == 0 && tuning.moderation_period == 0) return;
  ibv_modify_cq_attr change{.attr_mask = IBV_CQ_ATTR_MODERATE,
                            .moderate = {tuning.moderation_count, tuning.moderation_period}};
  if (const int cause = ibv_modify_cq(cq, &change)) {
    log(Level::warning, "%s does not moderate completions: %s", port.name.device.c_str(),
        errno_text(cause).c_str());
  }
}

}  // namespace

CompletionSource::CompletionSource(const Port& port, Reactor& reactor, Lock& lock, uint32_t length)
    : port_{port},
      reactor_{reactor},
      lock_{lock},
      usual_length_{std::min(length, 4096U)},
      channel_{
          own(ibv_create_comp_channel(port.context.get()), "ibv_create_comp_channel", DAT_RESOURCE_TEVD)},
      watch_task_{reactor, [this] { start_watching(); }},
      tending_timer_{reactor, [this] { look_in(); }},
      tending_task_{reactor, [this] {
                      work_may_be_held_ = work_is_held_.exchange(false) || work_may_be_held_;
                      tending_delay_ = work_may_be_held_ ? held_work_delay : usual_delay;
                      tending_timer_.start(tending_delay_);
                    }} {
  adopt_event_descriptor(channel_->fd);
}

// ---- Room ----

CompletionSource::Queue& CompletionSource::reserve(uint32_t entries) {
  for (Queue& queue : queues_) {
    if (reserve_more(queue, entries)) return queue;
  }
  return add_queue(entries);
}

bool CompletionSource::reserve_more(Queue& queue, uint32_t entries) noexcept {
  const uint32_t needed = queue.reserved + entries;
  const auto most = static_cast<uint32_t>(port_.limits.max_cqe);
  if (needed > static_cast<uint32_t>(queue.cq->cqe)) {
    if (!port_.hca.resizes_cq || needed > most) return false;
    // Drivers add one entry and round up to a power of two.
    const uint32_t size = std::min(std::bit_ceil(needed + 1) - 1, most);
    if (ibv_resize_cq(queue.cq.get(), static_cast<int>(size)) != 0) return false;
    log(Level::debug, "resized a CQ to %d entries", queue.cq->cqe);
  }
  queue.reserved = needed;
  return true;
}

CompletionSource::Queue& CompletionSource::add_queue(uint32_t entries) {
  // Doubling keeps the CQs few.
  uint32_t size = std::max(entries, usual_length_);
  for (const Queue& queue : queues_) size = std::max(size, 2 * static_cast<uint32_t>(queue.cq->cqe));
  size = std::min(size, static_cast<uint32_t>(port_.limits.max_cqe));

  std::list<Queue> added(1);
  Queue& queue = added.front();
  Calls calls = port_.hca.polling;
  if (calls == Calls::extended)
    queue.cq = Owned<ibv_cq>{create_extended(port_, size, channel_.get(), &queue)};
  if (!queue.cq) {
    calls = Calls::classic;
    queue.cq = own(ibv_create_cq(port_.context.get(), static_cast<int>(size), &queue, channel_.get(), 0),
                   "ibv_create_cq", DAT_RESOURCE_TEVD);
  }
  moderate(port_, queue.cq.get());
  log(Level::debug, "made a CQ of %d entries, polled with the %s calls", queue.cq->cqe,
      calls == Calls::extended ? "extended" : "classic");
  queue.poll = poll_function(calls, port_.quirks);
  queue.reserved = entries;
  queues_.splice(queues_.end(), added);
  choose_poll();
  arm(queue);
  return queue;
}

uint32_t CompletionSource::attach(QueuePair& pair, bool for_requests) {
  if (free_slots_.empty()) {
    free_slots_.reserve(std::bit_ceil(pairs_.size() + 1));  // So that `detach` need not allocate.
    pairs_.push_back(nullptr);
    free_slots_.push_back(static_cast<uint32_t>(pairs_.size() - 1));
  }
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  pairs_[slot] = &pair;
  if (for_requests && requesters_++ == 0) {
    for (Queue& queue : queues_) arm(queue);
  }
  return slot;
}

void CompletionSource::detach(uint32_t slot, bool for_requests) noexcept {
  pairs_[slot] = nullptr;
  free_slots_.push_back(slot);
  if (for_requests) --requesters_;
}

QueuePair* CompletionSource::sharer(uint32_t queue_number) const noexcept {
  const auto found = sharers_.find(queue_number);
  return found != sharers_.end() ? found->second : nullptr;
}

// ---- Polling ----

void CompletionSource::choose_poll() noexcept {
  only_cq_ = queues_.size() == 1 && stalled_.empty() ? queues_.front().cq.get() : nullptr;
  if (only_cq_ != nullptr) poll_ = queues_.front().poll;
}

bool CompletionSource::poll_in_general() noexcept {
  for (const Queue& queue : queues_) queue.poll(*this, nullptr, queue.cq.get());
  resume_stalled();
  return false;
}

void CompletionSource::collect() noexcept {
  for (const Queue& queue : queues_) {
    do {
      batch_was_full_ = false;
      queue.poll(*this, nullptr, queue.cq.get());
    } while (batch_was_full_);
  }
}

void CompletionSource::drain() noexcept {
  collect();
  if (only_cq_ == nullptr) resume_stalled();
}

void CompletionSource::stall(QueuePair& pair) noexcept {
  if (pair.is_linked()) return;
  stalled_.push_back(pair);
  only_cq_ = nullptr;
  tend_soon();
}

void CompletionSource::resume_stalled() noexcept {
  for (auto next = stalled_.begin(); next != stalled_.end();) static_cast<QueuePair&>(*next++).resume();
  choose_poll();
}

// ---- Sleeping ----

void CompletionSource::arm(Queue& queue) noexcept {
  if (attendance_ == Attendance::polling) return;
  // Request completions are never solicited, yet must wake the sleeper.
  const bool solicited_only = attendance_ == Attendance::sleeping_for_solicited && requesters_ == 0 &&
                              !port_.quirks.ignores_solicitation;
  const Attendance wanted = solicited_only ? Attendance::sleeping_for_solicited : Attendance::sleeping;
  if (queue.armed == wanted || queue.armed == Attendance::sleeping) return;
  const NoCancellation no_cancellation;
  if (ibv_req_notify_cq(queue.cq.get(), solicited_only ? 1 : 0) == 0) queue.armed = wanted;
}

// One that is left over only makes the next sleep a short one.
void CompletionSource::take_notifications() noexcept {
  const NoCancellation no_cancellation;
  for (size_t left = queues_.size(); left != 0; --left) {
    ibv_cq* cq = nullptr;
    void* queue = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &queue) != 0) return;
    ibv_ack_cq_events(cq, 1);
    static_cast<Queue*>(queue)->armed = Attendance::polling;
  }
}

void CompletionSource::set_attendance(Attendance attendance) noexcept {
  const Attendance previous = std::exchange(attendance_, attendance);
  if (attendance != previous) {
    if (previous != Attendance::polling) take_notifications();
    if (attendance == Attendance::watched && !watch_) {
      watch_task_.schedule();
    } else if (watch_ && (attendance == Attendance::watched || previous == Attendance::watched)) {
      watch_->set_events(attendance == Attendance::watched ? uint32_t{EPOLLIN} : 0);
    }
  }
  for (Queue& queue : queues_) arm(queue);
}

void CompletionSource::start_watching() {
  const std::lock_guard lock{lock_};
  if (watch_ || attendance_ != Attendance::watched) return;
  watch_.emplace(reactor_, channel_->fd, EPOLLIN, [this](uint32_t events) {
    const std::lock_guard held{lock_};
    if (attendance_ == Attendance::watched) on_notification();
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) watch_.reset();  // The device has gone.
  });
}

void CompletionSource::on_notification() noexcept {
  take_notifications();
  for (Queue& queue : queues_) arm(queue);
  drain();
}

// ---- Tending ----

void CompletionSource::tend_soon() noexcept {
  tended_ = true;
  work_is_held_ = true;
  tending_task_.schedule();
}

void CompletionSource::look_in() noexcept {
  tending_delay_ = std::clamp(2 * tending_delay_, held_work_delay, longest_delay);
  if (record_.has_called_since_last_look()) {
    tending_delay_ = std::min(tending_delay_, work_may_be_held_ ? usual_delay : longest_delay_while_polled);
    return tending_timer_.start(tending_delay_);
  }

  const std::lock_guard lock{lock_};
  drain();
  Need need = Need::nothing;
  for (QueuePair* pair : pairs_) {
    if (pair != nullptr) need = std::max(need, pair->tend(*this));
  }
  if (need == Need::nothing) {
    tended_ = false;
    work_may_be_held_ = false;
    return;
  }
  if (need == Need::prompt_look) tending_delay_ = held_work_delay;
  tending_timer_.start(tending_delay_);
}

}  // namespace dapple::verbs
