#include "providers/net/engine.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/cpu.h"
#include "base/fork.h"

namespace dapple::net {
namespace {

using namespace std::chrono_literals;
using Look = Medium::Look;
using Need = Medium::Need;

constexpr unsigned turns_to_catch_up = 16;
constexpr auto tick_time = 1ms;
// An idle poller puts off a tick that is this near.
constexpr auto tick_warning = 250us;

// Signs that a consumer is polling in earnest, and that it has stopped.
constexpr unsigned polls_to_attend = 16;
constexpr unsigned arrivals_to_attend = 4;
constexpr unsigned posts_to_attend = 8;
constexpr auto poller_absence = 250us;
// How long a stream of posts may leave the input unread.
constexpr auto posting_neglect = 100us;

// The first posts of a burst leave at once: many clients follow a write with a notice, and then make no call.
constexpr unsigned posts_before_burst = 2;
constexpr auto burst_gap = 2us;
constexpr uint32_t longest_in_burst = 1024;
// Long posts come further apart, since the consumer fills or registers each.
constexpr unsigned long_posts_before_stream = 8;
constexpr auto long_stream_gap = 1ms;

// MPI polls until it finds nothing before it acts on a message. So soon after one, that needs no system call.
constexpr auto lull_time = 1us;

// Engines that are open, for `say_farewells_at_exit`.
ForkSafeMutex open_mutex;
Engine* first_open = nullptr;

}  // namespace

// ---- The lock ----

void Engine::lock() noexcept {
  if (mutex_.try_lock()) return;
  ++contenders_;
  // Most holders leave after one system call, which is sooner than a sleeper would wake.
  bool locked = false;
  for (int spins = 0; spins < 200 && !locked; ++spins) {
    cpu_relax();
    locked = mutex_.try_lock();
  }
  if (!locked) mutex_.lock();
  --contenders_;
}

void Engine::give_way() const noexcept {
  Backoff backoff;
  for (int waits = 0; waits < 256 && contenders_.load(std::memory_order_relaxed) != 0; ++waits)
    backoff.wait();
}

void Engine::enter(const NetSource* collector) noexcept {
  lock();
  collector_ = collector;
  consumer_inside_.store(collector != nullptr, std::memory_order_relaxed);
}

// Whatever is left to do must have somebody to do it.
void Engine::release() noexcept {
  for (; !withdrawals_.empty(); withdrawals_.pop_front()) medium_.withdraw(withdrawals_.front().grant);
  const Need need = attended() ? Need::a_tick : medium_.need();
  const bool needs_ticks = need != Need::nothing || earliest_ != never;
  if (need == Need::at_once || (needs_ticks && !ticking_)) {
    ticking_ = true;
    serve_.schedule();
  }
  consumer_inside_.store(false, std::memory_order_relaxed);
  mutex_.unlock();
}

// ---- Set-up ----

Engine::Engine(Reactor& reactor, KeyTable& keys, Medium& medium)
    : medium_{medium},
      keys_{keys},
      watch_{reactor, medium.descriptor(), EPOLLIN, [this](uint32_t) { serve(true); }},
      tick_{reactor, [this] { tick(); }},
      serve_{reactor, [this] { serve(false); }},
      deliver_{reactor, [this] { deliver(); }},
      process_{getpid()} {
  keys.share_lock(this);
  [[maybe_unused]] static const int registered = std::atexit(say_farewells_at_exit);
  const std::lock_guard lock{open_mutex};
  next_open_ = std::exchange(first_open, this);
}

Engine::~Engine() {
  keys_.table().share_lock(nullptr);
  const std::lock_guard lock{open_mutex};
  Engine** link = &first_open;
  while (*link != this) link = &(*link)->next_open_;
  *link = next_open_;
}

// A consumer may exit as soon as it has seen a message, whose sender must still hear that it arrived. The
// exit may come from a signal handler, so this never waits long for a lock.
void Engine::say_farewells_at_exit() noexcept {
  const auto briefly = [](std::mutex& mutex) {
    std::unique_lock lock{mutex, std::defer_lock};
    const Moment end = Clock::now() + 100ms;
    for (Backoff backoff; !lock.try_lock() && Clock::now() < end;) backoff.wait();
    return lock;
  };
  const NoCancellation no_cancellation;
  const auto list = briefly(open_mutex);
  for (Engine* engine = list ? first_open : nullptr; engine != nullptr; engine = engine->next_open_) {
    if (engine->process_ != getpid()) continue;
    ++engine->contenders_;
    if (const auto lock = briefly(engine->mutex_)) {
      for (Client& client : engine->roll_) client.say_farewell();
    }
    --engine->contenders_;
  }
}

// ---- Progress ----

void Engine::remind(Client& client, Moment moment) noexcept {
  client.unlink();
  if (reminded_.empty()) earliest_ = never;
  if (moment != never) reminded_.push_back(client);
  earliest_ = std::min(earliest_, moment);
}

void Engine::expire(Moment moment) noexcept {
  earliest_ = never;
  LooseList<Client> due;
  due.swap(reminded_);
  while (!due.empty()) {
    Client& client = due.front();
    due.pop_front();
    client.expire(moment);
  }
}

bool Engine::turn(Look look, Moment now) noexcept {
  now_ = now;
  if (earliest_ <= now_) expire(now_);
  return medium_.advance(now_, look);
}

void Engine::catch_up() noexcept {
  for (unsigned turns = 0; turns < turns_to_catch_up && turn(Look::thorough); ++turns) {
  }
}

void Engine::note_arrival(Moment arrived) noexcept {
  ++arrivals_;
  last_arrival_ = arrived;
  lull_until_ = arrived + lull_time;
}

void Engine::poll() noexcept {
  const Moment now = Clock::now();
  if (attended() && now < lull_until_) return;
  if (!turn(attended() ? Look::quick : Look::thorough, now)) {
    if (attended() && !tick_.is_set_beyond(now_ + tick_warning)) tick_.set(now_ + tick_time + tick_warning);
    keys_.probe().refresh(now_);
  }
  last_poll_.store(now_, std::memory_order_relaxed);
  ++polls_;
  record_.count_call();
  if (!attended() && arrivals_ >= arrivals_to_attend) attend();
}

bool Engine::has_traffic() const noexcept { return now_ - std::max(last_post_, last_arrival_) < tick_time; }

bool Engine::begin_post(Moment now, uint32_t length, bool only_polled) noexcept {
  const Clock::duration gap = now - last_post_;
  if (!only_polled || gap >= poller_absence) end_stream();
  burst_ = gap < burst_gap ? std::min(burst_ + 1, posts_before_burst) : 0;
  if (now - last_long_post_ >= long_stream_gap) long_posts_ = 0;
  if (length > most_inline) {
    long_posts_ = std::min(long_posts_ + 1, long_posts_before_stream);
    last_long_post_ = now;
  }
  lull_until_ = {};
  const bool in_burst = burst_ == posts_before_burst && length <= longest_in_burst;
  return (in_burst || long_posts_ == long_posts_before_stream) && only_polled && attended();
}

void Engine::end_post(Moment finished) noexcept {
  last_post_ = finished;
  record_.count_call();
  if (posts_ < posts_to_attend) {
    ++posts_;
    return;
  }
  last_poll_.store(finished, std::memory_order_relaxed);
  if (finished - now_ >= posting_neglect) turn(Look::thorough);
  if (!attended()) attend();
}

void Engine::have_collected(NetSource& source) noexcept {
  if (source.is_linked() || &source == collector_) return;
  undelivered_.push_back(source);
  deliver_.schedule();
}

// ---- The progress thread ----

void Engine::attend() noexcept {
  if (!record_.has_called_enough()) return;
  attended_.store(true, std::memory_order_relaxed);
  record_.arrived();
  watch_.set_events(0);
  medium_.set_attended(true);
}

void Engine::stop_attending() noexcept {
  polls_ = arrivals_ = posts_ = 0;
  if (!attended()) return;
  attended_.store(false, std::memory_order_relaxed);
  record_.left();
  medium_.set_attended(false);
  watch_.set_events(EPOLLIN);
  if (earliest_ != never) expire(Clock::now() + 100us);
}

void Engine::expect_sleeper() noexcept {
  stop_attending();
  medium_.expect_sleeper();
}

bool Engine::poller_is_active() const noexcept {
  return consumer_inside_.load(std::memory_order_relaxed) ||
         Clock::now() - last_poll_.load(std::memory_order_relaxed) < poller_absence;
}

void Engine::tick() noexcept {
  // This thread may have displaced the poller, which would then hold the lock.
  if (attended() && poller_is_active()) return tick_.set(Clock::now() + tick_time);
  serve(false);
}

void Engine::serve(bool woken) noexcept {
  const Guard guard{*this};
  const bool abandoned = attended() && !poller_is_active();
  const bool left_posts = abandoned && earliest_ <= last_post_;
  if (abandoned) stop_attending();
  if (!attended()) {
    const bool busy = woken || medium_.need() == Need::at_once;
    const bool polled = busy && polls_ >= polls_to_attend && poller_is_active();
    arrivals_ = 0;
    turn(Look::thorough);
    if (abandoned && (arrivals_ != 0 || left_posts)) record_.stranded_work();
    arrivals_ = 0;
    if (woken || !poller_is_active()) polls_ = 0;
    if (polled) attend();
  }
  ticking_ = attended() || earliest_ != never || medium_.need() != Need::nothing;
  if (ticking_ && !tick_.is_set()) tick_.set(Clock::now() + tick_time);
}

void Engine::deliver() noexcept {
  LooseList<NetSource> sources;
  for (bool first = true;; first = false) {
    NetSource* source = nullptr;
    {
      const std::lock_guard lock{*this};
      if (first) sources.swap(undelivered_);
      if (sources.empty()) return;
      source = &sources.front();
      sources.pop_front();
    }
    const std::lock_guard lock{source->lock()};
    source->collect();
  }
}

}  // namespace dapple::net
