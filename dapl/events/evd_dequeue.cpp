// dat_evd_dequeue, and how a stored event becomes the client's.
#include <algorithm>

#include "base/idle_polling.h"
#include "base/status.h"
#include "dapl/events/datagram_event.h"
#include "dapl/events/evd.h"
#include "dapl/objects/api.h"

namespace dapple {
namespace {

// Fills in the rest of any event but a DTO completion.
[[gnu::noinline]] void unpack_event(const Event& stored, DAT_EVENT& event) noexcept {
  std::memcpy(&event.event_data, stored.data.data(), sizeof event.event_data);
  std::ranges::fill(event.event_extension_data, 0);
  std::ranges::copy(stored.extension, std::begin(event.event_extension_data));
  const bool about_datagrams = stored.number >= DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED &&
                               stored.number <= DAT_IB_UD_CONNECTION_ERROR_EVENT;
  if (about_datagrams) unpack_datagram_event(stored, event);

  // Private data lives in the endpoint, which the client may have freed by now.
  const bool about_connection =
      stored.number >= DAT_CONNECTION_EVENT_ESTABLISHED && stored.number <= DAT_CONNECTION_EVENT_UNREACHABLE;
  DAT_CONNECTION_EVENT_DATA& connection = event.event_data.connect_event_data;
  if ((about_connection || about_datagrams) &&
      find_cell(connection.ep_handle, DAT_HANDLE_TYPE_EP) == nullptr) {
    connection = {connection.ep_handle, 0, nullptr};
  }
}

}  // namespace

// Moves the oldest event out of the ring. Its slot is not reused while the lock is held.
void Evd::take(DAT_EVENT& event) noexcept {
  const Event& stored = ring_[0];
  const uint64_t number = stored.number;
  ring_.pop();
  event.event_number = static_cast<DAT_EVENT_NUMBER>(number);
  event.evd_handle = handle();
  // Volatile keeps these from being merged into wider loads: see Event.
  const volatile uint64_t* from = stored.data.data();
  auto* to = reinterpret_cast<std::byte*>(&event.event_data);
#pragma GCC unroll 4
  for (size_t index = 0; index < sizeof(DAT_DTO_COMPLETION_EVENT_DATA) / sizeof(uint64_t); ++index) {
    const uint64_t word = from[index];
    std::memcpy(to + index * sizeof word, &word, sizeof word);
  }
  IdlePolling::worked();
  if (number != DAT_DTO_COMPLETION_EVENT) [[unlikely]]
    unpack_event(stored, event);
}

// An empty ring is what makes the caller's thread poll the transport.
DAT_RETURN Evd::dequeue(DAT_EVENT& event) noexcept {
  if (has_waiter()) [[unlikely]]
    return invalid_state(DAT_INVALID_STATE_EVD_WAITER);
  bool handed_over = false;
  if (ring_.size() == 0 && source_) {
    if (source_hands_over_ && !ring_.listened_to) {
      handed_over = source_->poll_into(event);
    } else {
      source_->poll();
    }
  }
  if (handed_over) {
    event.event_number = DAT_DTO_COMPLETION_EVENT;
    event.evd_handle = handle();
    IdlePolling::worked();
  } else if (ring_.size() != 0) {
    take(event);
  } else {
    ++counters_.empty_dequeues;
    return source_ ? bare(DAT_QUEUE_EMPTY) : error(DAT_QUEUE_EMPTY);
  }
  ++counters_.dequeued;
  return DAT_SUCCESS;
}

namespace {

Evd& evd_in(const Cell& cell) { return *static_cast<Evd*>(cell.object.load(std::memory_order_relaxed)); }

[[gnu::flatten, gnu::noinline]] DAT_RETURN dequeue_and_unlock(Cell& cell, DAT_EVENT& event) noexcept {
  const DAT_RETURN result = holds(cell, Evd::type) ? evd_in(cell).dequeue(event) : invalid_handle(Evd::role);
  cell.lock.unlock();
  if (result != DAT_SUCCESS) IdlePolling::found_nothing();
  return result;
}

[[gnu::flatten, gnu::noinline]] DAT_RETURN dequeue_and_unlock_by_bias(Evd& evd, DAT_EVENT& event) noexcept {
  const DAT_RETURN result = evd.dequeue(event);
  Lock::unlock_by_bias();
  if (result != DAT_SUCCESS) IdlePolling::found_nothing();
  return result;
}

[[gnu::noinline]] DAT_RETURN lock_and_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT* event) noexcept {
  Cell* cell = find_cell(handle, Evd::type);
  if (cell == nullptr) return invalid_handle(Evd::role);
  if (event == nullptr) return invalid_argument(2);
  cell->lock.lock();
  return dequeue_and_unlock(*cell, *event);
}

}  // namespace

// Every way ends in Evd::dequeue. With the lock biased to this thread and a completion ready, the compiler
// reduces it to a copy that needs no stack frame. The handle's type is checked only after locking, which is
// safe because every cell has a lock, for ever.
[[gnu::flatten]] DAT_RETURN api::evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT* event) {
  Cell* cell = cell_at(handle);
  if (cell == nullptr || event == nullptr || !cell->lock.try_lock_by_bias()) [[unlikely]]
    return lock_and_dequeue(handle, event);
  if (!holds(*cell, Evd::type)) [[unlikely]]
    return dequeue_and_unlock(*cell, *event);
  Evd& evd = evd_in(*cell);
  if (!evd.has_completion_ready()) return dequeue_and_unlock_by_bias(evd, *event);
  const DAT_RETURN result = evd.dequeue(*event);
  Lock::unlock_by_bias();
  return result;
}

}  // namespace dapple
