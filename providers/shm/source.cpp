#include "providers/shm/source.h"

#include <algorithm>
#include <bit>

#include "providers/shm/adapter.h"
#include "providers/shm/half.h"

namespace dapple::shm {
namespace {

// So many halves stay hot however idle they are, and no more than so many however busy.
constexpr size_t fewest_hot = 8;
constexpr size_t most_hot = 128;
constexpr uint32_t passes_to_cool = 2048;

}  // namespace

ShmSource::ShmSource(Adapter& adapter, Lock& lock)
    : board_index_{adapter.take_board()},
      board_{adapter.board(board_index_)},
      adapter_{adapter},
      lock_{lock},
      check_timer_{adapter.reactor(), [this] { check_attendance(); }},
      start_checks_{adapter.reactor(), [this] { schedule_check(); }} {
  board_.attendance.store(Attendance::absent);
}

ShmSource::~ShmSource() { adapter_.return_board(board_index_); }

uint32_t ShmSource::attach(Half& half) {
  if (free_indices_.empty()) {
    // So that warming and detaching cannot fail.
    const size_t room = std::bit_ceil(halves_.size() + 1);
    lookouts_.reserve(room);
    for (Lookout& lookout : lookouts_) lookout.half->lookout_ = &lookout;
    free_indices_.reserve(room);
    halves_.push_back(&half);
    return static_cast<uint32_t>(halves_.size() - 1);
  }
  const uint32_t index = free_indices_.back();
  free_indices_.pop_back();
  halves_[index] = &half;
  return index;
}

void ShmSource::detach(Half& half) noexcept {
  halves_[half.index_] = nullptr;
  free_indices_.push_back(half.index_);
  if (half.is_listed()) unlist(half);
}

// ---- Polling ----

// It stops at a receive, which is what the consumer is waiting for, and the next poll goes on from there.
void ShmSource::poll() noexcept {
  record_.count_call();
  if (attendance_ == Attendance::absent && record_.has_called_enough()) [[unlikely]]
    attend();
  const std::span<const Lookout> hot = busy_halves();
  size_t next = first_to_poll_;
  for (size_t left = hot.size(); left != 0; --left) {
    if (next >= hot.size()) next = 0;
    const Lookout& lookout = hot[next++];
    __builtin_prefetch(lookout.also);
    if (!lookout.sees_something()) [[likely]]
      continue;
    if (next < hot.size()) __builtin_prefetch(hot[next].header);
    Half& half = *lookout.half;
    const Half::Found found = half.poll();
    if (found != Half::Found::nothing) half.last_active_ = passes_;
    if (found != Half::Found::receive) continue;
    run_goes_on_at_ = passes_ + 1;
    break;
  }
  first_to_poll_ = static_cast<uint32_t>(next);
  end_pass();
}

void ShmSource::poll_inbound() noexcept {
  for (const Lookout& lookout : busy_halves()) {
    if (lookout.sees_something() && lookout.half->sender() != 0) lookout.half->poll();
  }
}

bool ShmSource::drain_all() noexcept {
  bool found = false;
  busy_halves();
  // NOLINTNEXTLINE(modernize-loop-convert): draining one half may warm others.
  for (size_t place = 0; place < lookouts_.size(); ++place) {
    Half& half = *lookouts_[place].half;
    if (!lookouts_[place].sees_something() || !half.drain()) continue;
    half.last_active_ = passes_;
    found = true;
  }
  end_pass();
  return found;
}

// ---- Hot and cold ----

std::span<const Lookout> ShmSource::busy_halves() noexcept {
  if (board_.marked_words.load(std::memory_order_relaxed) != 0) [[unlikely]]
    warm_marked();
  return lookouts_;
}

// Beyond `mark_count` halves, several share a mark.
[[gnu::noinline]] void ShmSource::warm_marked() noexcept {
  for (uint64_t words = board_.marked_words.exchange(0); words != 0; words &= words - 1) {
    const auto word = static_cast<size_t>(std::countr_zero(words));
    for (uint64_t marks = board_.marks[word].exchange(0); marks != 0; marks &= marks - 1) {
      const size_t mark = word * 64 + static_cast<size_t>(std::countr_zero(marks));
      for (size_t index = mark; index < halves_.size(); index += mark_count) {
        Half* half = halves_[index];
        if (half == nullptr || half->hot_ || !half->lookout_->sees_something()) continue;
        warm(*half);
        half->publish();
      }
    }
  }
}

void ShmSource::warm(Half& half) noexcept {
  half.hot_ = true;
  half.last_active_ = passes_;
  if (!half.is_listed()) [[unlikely]]
    half.lookout_ = &lookouts_.emplace_back(half.cold_lookout_);
}

void ShmSource::unlist(Half& half) noexcept {
  Lookout& place = *half.lookout_;
  half.cold_lookout_ = place;
  place = lookouts_.back();
  place.half->lookout_ = &place;
  lookouts_.pop_back();
  half.lookout_ = &half.cold_lookout_;
}

inline void ShmSource::end_pass() noexcept {
  ++passes_;
  if (lookouts_.size() > fewest_hot && (passes_ % passes_to_cool == 0 || lookouts_.size() > most_hot))
      [[unlikely]] {
    cool_idle();
  }
}

// A half stays listed until it has been drained: its peer may have left out a mark until the fence.
[[gnu::noinline]] void ShmSource::cool_idle() noexcept {
  bool stopped_streaming = false;
  size_t hot = lookouts_.size();
  for (size_t place = lookouts_.size(); place-- != 0 && hot > fewest_hot;) {
    Half& half = *lookouts_[place].half;
    if (hot <= most_hot && passes_ - half.last_active_ < passes_to_cool) continue;
    half.hot_ = false;
    stopped_streaming |= half.republish();
    --hot;
  }
  if (hot == lookouts_.size()) return;
  fence_after_changes(stopped_streaming);
  for (size_t place = lookouts_.size(); place-- != 0;) {
    Half& half = *lookouts_[place].half;
    if (!half.hot_ && lookouts_[place].sees_something()) half.drain();
    if (!half.hot_) unlist(half);
  }
}

}  // namespace dapple::shm
