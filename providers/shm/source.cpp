#include "providers/shm/source.h"

#include <algorithm>
#include <bit>

#include "providers/shm/adapter.h"

namespace dapple::shm {
namespace {

// A consumer that has not polled for a whole period counts as absent.
constexpr std::chrono::milliseconds check_period{2};
// How many polls show that a consumer is present. Some dequeue once and then spin on their buffer, so each
// message left stranded raises the bar, and each period of steady polling lowers it.
constexpr uint32_t fewest_polls_to_attend = 8;
constexpr uint32_t most_polls_to_attend = 1U << 21;
constexpr uint32_t polls_to_cool = 256;
constexpr uint32_t highest_streaming_price = 1U << 16;

}  // namespace

// ---- Half ----

Half::Half(ShmSource& source, std::atomic<uint32_t>& interest, bool awaited)
    : source_{source}, interest_{interest}, index_{source.attach(*this)}, awaited_{awaited} {
  publish();
}

Half::~Half() { source_.detach(*this); }

BellAddress Half::bell_address() const noexcept { return {source_.board_index_, index_ % mark_count}; }

void Half::publish() noexcept {
  const uint32_t wanted = (awaited_ ? awaited : 0U) | (hot_ ? hot : 0U);
  interest_.store(closed_ ? closed : streaming_ ? streaming : wanted, std::memory_order_relaxed);
}

// A half streams only while nothing needs to be told: it awaits nothing, or it is being polled.
void Half::set_awaited(bool wanted) noexcept {
  awaited_ = wanted;
  if (wanted && !hot_ && source_.attendance_ == Attendance::polling) source_.promote(*this);
  if (streaming_) {
    if (wanted && !is_polled()) stop_streaming();
    return;
  }
  publish();
  if (wanted) full_fence();  // Pairs with the one in Bell::ring_with_fence.
}

[[gnu::noinline]] void Half::start_streaming() noexcept {
  exchanges_to_stream_ = streaming_price_;
  if (streaming_ || !may_stream_ || !remote_fence::available() || (awaited_ && !is_polled())) return;
  streaming_ = true;
  publish();
}

void Half::stop_streaming() noexcept {
  if (!std::exchange(streaming_, false)) return;
  publish();
  remote_fence::in_all_processes();  // Stands in for the fence that Bell::ring left out.
  streaming_price_ = std::min(streaming_price_ * 2, highest_streaming_price);
  exchanges_to_stream_ = streaming_price_;
}

void Half::close() noexcept {
  closed_ = true;
  may_stream_ = false;
  stop_streaming();
  publish();
  full_fence();  // Pairs with those in Bell::ring_with_fence and RemoteMemory::take.
}

// ---- ShmSource ----

ShmSource::ShmSource(Adapter& adapter, Lock& lock)
    : adapter_{adapter},
      lock_{lock},
      board_index_{adapter.take_board()},
      board_{adapter.segment().boards[board_index_]},
      polls_to_attend_{fewest_polls_to_attend},
      check_timer_{adapter.reactor(), [this] { check_attendance(); }},
      start_checks_{adapter.reactor(), [this] { schedule_check(); }} {
  board_.attendance.store(Attendance::absent);
}

ShmSource::~ShmSource() { adapter_.return_board(board_index_); }

uint32_t ShmSource::attach(Half& half) {
  if (free_indices_.empty()) {
    free_indices_.reserve(std::bit_ceil(halves_.size() + 1));  // So that detaching cannot fail.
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
  if (half.hot_) *std::ranges::find(hot_, &half) = hot_[--hot_count_];
  std::fill(hot_.begin() + hot_count_, hot_.end(), nullptr);
}

void ShmSource::poll() noexcept {
  const uint32_t polls = polls_.load(std::memory_order_relaxed) + 1;
  polls_.store(polls, std::memory_order_relaxed);
  if (attendance_ == Attendance::absent) [[unlikely]] {
    if (++polls_while_absent_ >= polls_to_attend_.load(std::memory_order_relaxed)) attend();
  }
  for (uint32_t index = 0; index < hot_count_; ++index) {
    Half& half = *hot_[index];
    if (half.awaited_ && half.poll()) half.last_active_ = polls;
  }
  if (board_.marked_words.load(std::memory_order_relaxed) != 0) [[unlikely]]
    drain_marked();
}

bool ShmSource::drain_all() noexcept {
  bool found = false;
  for (uint32_t index = 0; index < hot_count_; ++index) found |= hot_[index]->drain();
  return (board_.marked_words.load() != 0 && drain_marked()) || found;
}

// Beyond `mark_count` halves, several share a mark.
[[gnu::noinline]] bool ShmSource::drain_marked() noexcept {
  bool found = false;
  for (uint64_t words = board_.marked_words.exchange(0); words != 0; words &= words - 1) {
    const auto word = static_cast<size_t>(std::countr_zero(words));
    for (uint64_t marks = board_.marks[word].exchange(0); marks != 0; marks &= marks - 1) {
      const size_t mark = word * 64 + static_cast<size_t>(std::countr_zero(marks));
      for (size_t index = mark; index < halves_.size(); index += mark_count) {
        Half* half = halves_[index];
        if (half == nullptr || !half->drain()) continue;
        found = true;
        if (!half->hot_ && half->awaited_ && promote(*half)) half->publish();
      }
    }
  }
  return found;
}

// The caller publishes the change. A half gives up its place only if it has been quiet for a while.
bool ShmSource::promote(Half& half) noexcept {
  const uint32_t now = polls_.load(std::memory_order_relaxed);
  Half* cooled = nullptr;
  if (hot_count_ < most_hot) {
    hot_[hot_count_++] = &half;
  } else {
    Half*& place =
        *std::ranges::max_element(hot_, {}, [&](const Half* other) { return now - other->last_active_; });
    if (now - place->last_active_ < polls_to_cool) return false;
    cooled = std::exchange(place, &half);
  }
  half.hot_ = true;
  half.last_active_ = now;
  if (cooled != nullptr) {
    cooled->hot_ = false;
    if (cooled->awaited_) cooled->stop_streaming();
    cooled->publish();
    full_fence();  // Pairs with the one in Bell::ring_with_fence.
    cooled->drain();
  }
  return true;
}

// Unless the consumer is polling, the caller drains afterwards.
void ShmSource::set_attendance(Attendance attendance) noexcept {
  attendance_ = attendance;
  board_.attendance.store(attendance, std::memory_order_release);
  if (attendance == Attendance::polling) return;
  polls_while_absent_ = 0;
  for (uint32_t index = 0; index < hot_count_; ++index) {
    if (hot_[index]->awaited_) hot_[index]->stop_streaming();
  }
  full_fence();  // Pairs with the one in Bell::ring_with_fence.
}

[[gnu::noinline]] void ShmSource::attend() noexcept {
  set_attendance(Attendance::polling);
  if (!std::exchange(checking_, true)) start_checks_.schedule();
}

void ShmSource::set_audience(Audience audience) noexcept {
  if (audience == Audience::progress_thread) return set_attendance(Attendance::watching);
  if (audience != Audience::pollers) return set_attendance(Attendance::sleeping);
  // A thread that has just woken is likely to be back soon, unless it has a record of staying away.
  if (polls_to_attend_.load(std::memory_order_relaxed) == fewest_polls_to_attend) return attend();
  set_attendance(Attendance::absent);
  drain_all();
}

// Deadlines fall on a common grid, so that one wake-up serves every source.
void ShmSource::schedule_check() noexcept {
  polls_at_last_check_ = polls_.load(std::memory_order_relaxed);
  const Clock::duration to_grid = check_period - Clock::now().time_since_epoch() % check_period;
  check_timer_.start(to_grid < check_period / 2 ? to_grid + check_period : to_grid);
}

// While the consumer polls, this leaves its lock alone, and so keeps the lock's bias.
void ShmSource::check_attendance() noexcept {
  const uint32_t bar = polls_to_attend_.load(std::memory_order_relaxed);
  if (const uint32_t polls = polls_.load(std::memory_order_relaxed) - polls_at_last_check_; polls != 0) {
    if (polls > polls_to_cool) polls_to_attend_.store(std::max(bar / 2, fewest_polls_to_attend));
    return schedule_check();
  }
  const std::lock_guard guard{lock_};
  checking_ = false;
  if (attendance_ != Attendance::polling) return;
  set_attendance(Attendance::absent);
  if (drain_all()) polls_to_attend_.store(std::min(bar * 8, most_polls_to_attend));
}

}  // namespace dapple::shm
