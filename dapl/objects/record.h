// Keeps an adapter's record: see record_layout.h. Everything here is under the adapter's mutex. An adapter
// that cannot have a record, or more room in it, works without.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>

#include "base/fd.h"
#include "base/reactor.h"
#include "dapl/objects/record_layout.h"

namespace dapple {

class Record {
 public:
  // The progress thread calls `sample` to have the entries brought up to date. It returns whether any
  // changed.
  Record(Reactor& reactor, std::function<bool(record::Stamp now)> sample);
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  ~Record();

  void open(std::string_view name, std::string_view device, std::string_view address,
            bool pins_memory) noexcept;
  // Something has happened, so the next sample should not be long in coming.
  void stir() noexcept;

  static record::Stamp now() noexcept {
    return std::chrono::nanoseconds{Clock::now().time_since_epoch()}.count();
  }

 private:
  template <class T>
  friend class Recorded;

  // Entries move when the file grows, so they are known by offset. Zero stands for one that found no room.
  uint32_t add(record::Kind kind, uint32_t size, DAT_HANDLE handle) noexcept;
  void remove(uint32_t offset) noexcept;
  [[nodiscard]] record::Entry& at(uint32_t offset) noexcept {
    return offset != 0 ? *reinterpret_cast<record::Entry*>(start_ + offset) : nowhere_;
  }
  [[nodiscard]] record::Header& header() const noexcept { return *reinterpret_cast<record::Header*>(start_); }
  [[nodiscard]] bool grow(size_t room) noexcept;
  void take_sample();
  void plan_sample(Clock::duration pause) noexcept;

  Fd file_;
  std::byte* start_ = nullptr;
  size_t room_ = 0;
  uint32_t size_ = sizeof(record::Header);
  std::array<uint32_t, record::kinds> first_free_{};  // Each free entry's body begins with the next.
  uint32_t endpoints_ = 0;
  record::Endpoint nowhere_{};

  std::function<bool(record::Stamp)> sample_;
  Clock::duration pause_{};
  Timer timer_;
};

// An object's entry, which starts as zeros.
template <class T>
class Recorded {
 public:
  Recorded(Record& record, DAT_HANDLE handle) noexcept
      : record_{record}, offset_{record.add(T::own_kind, sizeof(T), handle)} {
    static_assert(sizeof(T) <= sizeof record.nowhere_);
  }
  Recorded(const Recorded&) = delete;
  Recorded& operator=(const Recorded&) = delete;
  ~Recorded() { record_.remove(offset_); }

  // Valid until the next entry is made.
  T& operator*() const noexcept { return static_cast<T&>(record_.at(offset_)); }
  T* operator->() const noexcept { return &**this; }

 private:
  Record& record_;
  uint32_t offset_;
};

class Ia;
Record& record_of(Ia& ia) noexcept;

template <size_t size>
void set_text(record::Text<size>& text, std::string_view value) noexcept {
  std::fill(text.begin() + value.copy(text.data(), size - 1), text.end(), '\0');
}

// Reads what the data path may be changing, without its lock, which would cost it the bias. Returns whether
// `copy` has changed. Both are whole 32-bit words.
bool copy_unlocked(void* copy, const void* original, size_t size) noexcept;

// `original` may be longer than its sample, and must outlive the entry.
template <class T, class Original>
bool sample(record::Live<T>& live, const Original& original) noexcept {
  static_assert(sizeof(T) <= sizeof(Original));  // NOLINT(bugprone-sizeof-expression): it may be a pointer.
  live.address = reinterpret_cast<uintptr_t>(&original);
  return copy_unlocked(&live.value, static_cast<const void*>(&original), sizeof(T));
}

}  // namespace dapple
