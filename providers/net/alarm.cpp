#include "providers/net/alarm.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

namespace dapple::net {

// Each expiry is an edge, so the descriptor is never read.
Alarm::Alarm(Reactor& reactor, std::function<void()> rang)
    : rang_{std::move(rang)},
      timer_{Fd::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create")},
      watch_{reactor, timer_.get(), EPOLLIN | EPOLLET, [this](uint32_t) { ring(); }} {}

void Alarm::ring() {
  moment_.store({}, std::memory_order_relaxed);
  rang_();
}

void Alarm::set(Clock::time_point moment) noexcept {
  moment_.store(moment, std::memory_order_relaxed);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(moment);
  const itimerspec setting{
      .it_interval = {},
      .it_value = {seconds.time_since_epoch().count(), std::chrono::nanoseconds{moment - seconds}.count()}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace dapple::net
