// Events as an EVD stores them, and the ring that it stores them in.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/aligned.h"

namespace dapple {

// Written and read in whole words. A load that spans two recent stores must wait until they reach the cache,
// and they queue behind the message that was just stored to a line which the peer holds.
struct Event {
  uint64_t number;
  std::array<uint64_t, sizeof(DAT_EVENT_DATA) / sizeof(uint64_t)> data;
  // For extension events: the first two words of DAT_IB_EXTENSION_EVENT_DATA.
  std::array<uint64_t, 2> extension;

  template <class Data>
  static Event of(uint32_t number, const Data& data) noexcept {
    Event event{.number = number, .data = {}, .extension = {}};
    static_assert(sizeof data <= sizeof event.data);
    std::memcpy(event.data.data(), &data, sizeof data);
    return event;
  }

  // The words of DAT_DTO_COMPLETION_EVENT_DATA.
  void set_completion(DAT_EP_HANDLE ep, uint64_t cookie, uint32_t status, uint32_t length, uint32_t operation,
                      uint32_t key) noexcept {
    number = DAT_DTO_COMPLETION_EVENT;
    data[0] = reinterpret_cast<uintptr_t>(ep);
    data[1] = cookie;
    data[2] = word(status, length);
    data[3] = word(operation, key);
  }

  // Two adjacent 32-bit members.
  static constexpr uint64_t word(uint32_t first, uint32_t second) noexcept {
    return std::endian::native == std::endian::little ? uint64_t{second} << 32 | first
                                                      : uint64_t{first} << 32 | second;
  }
};
static_assert(sizeof(Event) == cache_line);

class EventRing {
 public:
  [[nodiscard]] const uint32_t& size() const noexcept { return size_; }
  [[nodiscard]] bool full() const noexcept { return size_ == room_; }
  [[nodiscard]] Event& operator[](uint32_t index) const noexcept {
    return events_[(head_ + index) & (room_ - 1)];
  }

  // There must be room.
  Event& append() noexcept { return (*this)[size_++]; }

  // An empty ring starts again from its first slot, so a large one stays in the cache.
  void pop() noexcept { head_ = --size_ == 0 ? 0 : head_ + 1; }

  void reserve(uint32_t wanted) {
    if (wanted <= room_) return;
    const uint32_t room = std::bit_ceil(wanted);
    Lines<Event> events = make_lines<Event>(room);
    for (uint32_t index = 0; index < size_; ++index) events[index] = (*this)[index];
    events_ = std::move(events);
    room_ = room;
    head_ = 0;
  }

  // So many are waiting that posting must stop until the client dequeues.
  [[nodiscard]] bool backlogged() const noexcept { return size_ >= backlog_limit; }

  uint32_t backlog_limit = 0;
  bool listened_to = false;  // A waiter or a CNO must hear of each event that notifies.

 private:
  Lines<Event> events_;
  uint32_t room_ = 0;
  uint32_t head_ = 0;
  uint32_t size_ = 0;
};

}  // namespace dapple
