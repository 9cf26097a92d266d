#include "base/lock.h"

#include <pthread.h>

#include <algorithm>

namespace dapple {
namespace {

// The streak that earns a bias doubles with each revocation, until it is long enough to pay for one.
constexpr unsigned first_streak = 16;
constexpr unsigned most_doublings = 6;
// How often a thread finds the flag taken before it claims the next turn.
constexpr unsigned patience = 64;
// Threads beyond this many at a time do without a bias.
constexpr size_t seat_count = 1024;

__attribute__((tls_model("initial-exec"))) constinit thread_local bool declines_bias = false;

}  // namespace

constinit Lock::Seat Lock::no_seat_{};
__attribute__((tls_model("initial-exec"))) constinit thread_local Lock::Seat* Lock::own_seat_ = &no_seat_;

void Lock::decline_bias_in_this_thread() noexcept { declines_bias = true; }

// The next thread to take a seat inherits its biases.
bool Lock::find_seat() noexcept {
  static constinit std::array<Seat, seat_count> seats{};
  // Unlike the guard of a static variable, pthread_once survives a fork.
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t leaving{};
  static constinit bool can_leave = false;
  pthread_once(&once, [] {
    can_leave = pthread_key_create(&leaving, [](void* seat) {
                  own_seat_ = &no_seat_;
                  static_cast<Seat*>(seat)->taken.store(false);
                }) == 0;
  });
  if (own_seat_ != &no_seat_) return true;
  if (declines_bias || !can_leave) return false;
  for (Seat& seat : seats) {
    if (seat.taken.load(std::memory_order_relaxed) || seat.taken.exchange(true)) continue;
    const bool seated = pthread_setspecific(leaving, &seat) == 0;
    if (seated) own_seat_ = &seat;
    seat.taken.store(seated);
    return seated;
  }
  return false;
}

[[gnu::noinline]] void Lock::take_flag() noexcept {
  if (is_wanted() || flag_.exchange(true, std::memory_order_acquire)) wait_for_flag();
  const Seat* usual = usual_.load(std::memory_order_relaxed);
  if (usual != nullptr && usual != own_seat_) revoke_bias(*usual);

  const auto thread = static_cast<uint16_t>(reinterpret_cast<uintptr_t>(__builtin_thread_pointer()) >> 12);
  streak_ = thread == last_thread_ ? static_cast<uint16_t>(streak_ + 1) : uint16_t{0};
  last_thread_ = thread;
  if (streak_ >= first_streak << revocations_) [[unlikely]] {
    streak_ = 0;
    if (remote_fence::available() && find_seat()) usual_.store(own_seat_, std::memory_order_relaxed);
  }
}

// The lock of a dead handle may be zeroed at any moment, so the count must not wrap.
void Lock::stop_being_impatient() noexcept {
  uint16_t count = impatient_.load(std::memory_order_relaxed);
  while (count != 0 && !impatient_.compare_exchange_weak(count, count - 1, std::memory_order_relaxed)) {
  }
}

[[gnu::noinline]] void Lock::wait_for_flag() noexcept {
  unsigned refusals = 0;
  for (Backoff backoff;; backoff.wait()) {
    if (!flag_.load(std::memory_order_relaxed)) {
      if (refusals < patience && is_wanted()) continue;
      if (!flag_.exchange(true, std::memory_order_acquire)) break;
    }
    if (refusals + 1 == patience) impatient_.fetch_add(1, std::memory_order_relaxed);
    if (refusals < patience) ++refusals;
  }
  if (refusals == patience) stop_being_impatient();
}

[[gnu::noinline]] void Lock::revoke_bias(const Seat& usual) noexcept {
  impatient_.fetch_add(1, std::memory_order_relaxed);
  if (revocations_ < most_doublings) ++revocations_;
  usual_.store(nullptr, std::memory_order_relaxed);
  remote_fence::in_this_process();
  const auto holds_this = [&](const std::atomic<Lock*>& held) {
    return held.load(std::memory_order_acquire) == this;
  };
  for (Backoff backoff; std::ranges::any_of(usual.held, holds_this);) backoff.wait();
  stop_being_impatient();
}

}  // namespace dapple
