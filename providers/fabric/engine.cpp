#include "providers/fabric/engine.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/cpu.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

constexpr unsigned rounds_per_turn = 16;
constexpr auto tick_time = 1ms;

// Signs that a consumer is polling in earnest, and that it has stopped.
constexpr unsigned polls_to_park = 16;
constexpr unsigned arrivals_to_park = 4;
constexpr unsigned posts_to_park = 8;
constexpr auto poller_absence = 250us;

// How long a bulk that is under way may hold up the end of its grant.
constexpr auto revocation_grace = 250ms;

constexpr size_t sink_size = most_bulk / Loan::most_pieces;

// Engines that are open, for `acknowledge_at_exit`.
std::mutex open_mutex;
Engine* first_open = nullptr;

Owned<fid_domain> open_domain(fid_fabric& fabric, fi_info* info) {
  fid_domain* domain = nullptr;
  check(fi_domain(&fabric, info, &domain, nullptr), "fi_domain");
  return Owned<fid_domain>{domain};
}

Owned<fid_cq> open_completion_queue(fid_domain& domain, size_t size, fi_wait_obj wait) {
  fi_cq_attr attributes{};
  attributes.size = size;
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = wait;
  fid_cq* queue = nullptr;
  check(fi_cq_open(&domain, &attributes, &queue, nullptr), "fi_cq_open");
  return Owned<fid_cq>{queue};
}

std::array<uint32_t, 4> random_secret() {
  std::array<uint32_t, 4> secret{};
  if (getentropy(secret.data(), sizeof secret) != 0) throw_exhausted("getentropy");
  return secret;
}

}  // namespace

// ---- Sources ----

NetSource::~NetSource() {
  const Engine::Guard guard{engine_};
  unlink();
}

void NetSource::poll() noexcept {
  if (links_ == 0) return;
  if (!has_news_.load(std::memory_order_acquire)) engine_.poll(*this);
  collect();
}

void NetSource::drain() noexcept {
  if (links_ == 0) return;
  {
    const Engine::Guard guard{engine_, this};
    engine_.catch_up();
  }
  collect();
}

void NetSource::set_audience(Audience audience) noexcept {
  const Engine::Guard guard{engine_};
  audience_ = audience;
  if (audience != Audience::pollers && links_ != 0) engine_.unpark();
}

void NetSource::collect() noexcept {
  if (!has_news_.load(std::memory_order_acquire)) return;
  // An outlet that has more news meanwhile goes to the back, so that this ends.
  for (int left = links_; left != 0; --left) {
    Outlet* outlet = nullptr;
    bool last = false;
    {
      const std::lock_guard lock{engine_};
      if (!outlets_.empty()) {
        outlet = &outlets_.front();
        outlets_.pop_front();
      }
      last = outlets_.empty();
      if (last) {
        has_news_.store(false, std::memory_order_relaxed);
        unlink();
      }
    }
    if (outlet != nullptr) outlet->report();
    if (last) return;
  }
  const Engine::Guard guard{engine_};
  if (!outlets_.empty()) engine_.publish(*this, outlets_.front(), true);
}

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

Engine::Guard::Guard(Engine& engine, const NetSource* collector) noexcept : engine_{engine} {
  engine.lock();
  engine.collector_ = collector;
  engine.consumer_inside_.store(collector != nullptr, std::memory_order_relaxed);
}

// Whatever is left to do must have somebody to do it.
Engine::Guard::~Guard() noexcept(false) {
  const bool parked = engine_.attended();
  const bool needs_ticks = parked || engine_.earliest_ != never;
  if (((engine_.unsettled_ || engine_.events_stale_) && !parked) || (needs_ticks && !engine_.ticking_)) {
    engine_.ticking_ = true;
    engine_.serve_.schedule();
  }
  engine_.consumer_inside_.store(false, std::memory_order_relaxed);
  engine_.mutex_.unlock();
}

// ---- Set-up ----

Engine::Engine(Reactor& reactor, const Provider& provider)
    : fabric_{provider.open_fabric()},
      domain_{open_domain(*fabric_, provider.info())},
      events_{*fabric_, false},
      completions_{open_completion_queue(*domain_, 1024, FI_WAIT_NONE)},
      alarm_{open_completion_queue(*domain_, 2, FI_WAIT_FD)},
      alarm_descriptor_{wait_descriptor(alarm_->fid)},
      keys_{random_secret()},
      sink_{std::make_unique_for_overwrite<std::byte[]>(sink_size)},
      watch_{reactor, alarm_descriptor_, EPOLLIN, [this](uint32_t) { serve(true); }},
      tick_{reactor, [this] { tick(); }},
      serve_{reactor, [this] { serve(false); }},
      deliver_{reactor, [this] { deliver(); }},
      process_{getpid()} {
  sink_vectors_.fill({sink_.get(), sink_size});
  [[maybe_unused]] static const int registered =
      std::atexit(acknowledge_at_exit) +
      pthread_atfork([] { open_mutex.lock(); }, [] { open_mutex.unlock(); }, [] { open_mutex.unlock(); });
  const std::lock_guard lock{open_mutex};
  next_open_ = std::exchange(first_open, this);
}

Engine::~Engine() {
  const std::lock_guard lock{open_mutex};
  Engine** link = &first_open;
  while (*link != this) link = &(*link)->next_open_;
  *link = next_open_;
}

// A consumer may exit as soon as it has seen a message, whose sender must still hear that it arrived. The
// exit may come from a signal handler, so this never waits long for a lock.
void Engine::acknowledge_at_exit() noexcept {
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
      engine->run(rounds_per_turn, false);
      engine->expire(Clock::now() + 2 * tick_time);
    }
    --engine->contenders_;
  }
}

int Engine::open_endpoint(fi_info& info, LinkId id, Owned<fid_ep>& endpoint) noexcept {
  fid_ep* made = nullptr;
  int result = fi_endpoint(domain_.get(), &info, &made, context(id));
  if (result != 0) return result;
  endpoint.reset(made);
  result = fi_ep_bind(made, events_.get(), 0);
  if (result == 0) result = bind_completions(*made, *completions_);
  return result == 0 ? fi_enable(made) : result;
}

// Completions may outlive their link, so they name it by number.
void* Engine::context(LinkId id) noexcept {
  unsettled_ = true;
  return reinterpret_cast<void*>(id);
}

Client* Engine::client_of(void* context) const noexcept {
  const auto found = clients_.find(reinterpret_cast<LinkId>(context));
  return found == clients_.end() ? nullptr : found->second;
}

// ---- Progress ----

Moment Engine::read_clock() noexcept {
  now_ = Clock::now();
  keys_.probe().set_time(now_);
  return now_;
}

size_t Engine::read_completions() noexcept {
  const auto dispatch = [this](void* context, uint64_t flags, size_t length, int error) {
    Client* const client = client_of(context);
    if (client == nullptr) return;
    if ((flags & FI_RECV) == 0) return client->sent(error);
    ++arrivals_;
    events_stale_ = true;
    client->received(length, error);
  };

  std::array<fi_cq_msg_entry, 32> entries;
  errno = 0;  // See EventQueue::read.
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  read_clock();
  unsettled_ = count == -FI_EAVAIL || count == ssize_t{entries.size()};
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry failure{};
    if (fi_cq_readerr(completions_.get(), &failure, 0) <= 0) return 0;
    dispatch(failure.op_context, failure.flags, 0, failure.err);
    return 1;
  }
  if (count <= 0) return 0;
  // An error entry may have cut the batch short. A poller will come back for it.
  unsettled_ = unsettled_ || !attended();
  for (const fi_cq_msg_entry& entry : std::span{entries}.first(static_cast<size_t>(count))) {
    dispatch(entry.op_context, entry.flags, entry.len, 0);
  }
  return static_cast<size_t>(count);
}

// The event queue has no descriptor that we can wait on. But each event comes with an arrival, or with a gap
// between two receives: a connection begins with a frame from each side, and its end fails the posted
// receive.
bool Engine::events_due() const noexcept {
  return (events_stale_ && !attended()) || now_ - events_read_ >= tick_time;
}

void Engine::read_events() noexcept {
  events_read_ = now_;
  events_stale_ = false;
  for (EventQueue::Event event; events_.read(event);) {
    if (event.kind == FI_SHUTDOWN) {
      // What arrived before the end comes first. A link has at most three transfers under way.
      for (size_t taken = 0, count = 1; count != 0 && taken < 3 * clients_.size() + 1024; taken += count) {
        count = read_completions();
      }
    }
    Client* const client = client_of(event.context);
    if (client == nullptr) continue;
    if (event.kind == FI_CONNECTED) client->connected(event.data);
    if (event.kind == FI_SHUTDOWN) client->disconnected(event.error, event.data);
  }
  unsettled_ = true;
}

void Engine::remind(Client& client, Moment moment) noexcept {
  client.unlink();
  if (reminded_.empty()) earliest_ = never;
  if (moment != never) reminded_.push_back(client);
  earliest_ = std::min(earliest_, moment);
}

void Engine::expire(Moment moment) noexcept {
  now_ = moment;
  events_stale_ = true;
  earliest_ = never;
  LooseList<Client> due;
  due.swap(reminded_);
  while (!due.empty()) {
    Client& client = due.front();
    due.pop_front();
    client.expire();
  }
}

// Acknowledgements that are due go out when the arrivals pause, so that one covers many.
void Engine::run(unsigned rounds, bool eager_to_return) noexcept {
  for (; rounds != 0; --rounds) {
    const size_t count = read_completions();
    if (count != 0 && eager_to_return && earliest_ > now_) return;
    if (count != 0 && (unsettled_ || earliest_ <= now_)) continue;
    if (earliest_ <= now_) expire(now_);
    if (events_due()) read_events();
    if (!unsettled_) return;
  }
  if (earliest_ <= now_) expire(now_);
  if (events_due()) read_events();
}

void Engine::catch_up() noexcept { run(rounds_per_turn, false); }

void Engine::settle() noexcept {
  if (unsettled_ || earliest_ <= now_ || (events_stale_ && !attended())) run(rounds_per_turn, false);
}

void Engine::poll(const NetSource& source) noexcept {
  // The mutex is not fair, and a poller would win it every time.
  Backoff backoff;
  for (int waits = 0; waits < 256 && contenders_.load(std::memory_order_relaxed) != 0; ++waits)
    backoff.wait();

  const Guard guard{*this, &source};
  run(rounds_per_turn, attended());
  if (source.outlets_.empty()) keys_.probe().refresh();
  last_poll_.store(now_, std::memory_order_relaxed);
  ++polls_;
  if (!attended() && arrivals_ >= arrivals_to_park) park();
}

void Engine::note_post(Moment start, const NetSource& requests, const NetSource& receives) noexcept {
  const bool only_polled = requests.audience_ == Audience::pollers && receives.audience_ == Audience::pollers;
  if (!only_polled || start - std::exchange(last_post_, now_) >= poller_absence) end_stream();
  if (posts_ < posts_to_park) {
    ++posts_;
    return;
  }
  last_poll_.store(now_, std::memory_order_relaxed);
  if (!attended()) park();
}

void Engine::publish(NetSource& source, Outlet& outlet, bool urgent) noexcept {
  if (!outlet.is_linked()) source.outlets_.push_back(outlet);
  source.has_news_.store(true, std::memory_order_release);
  if (source.is_linked() || (!urgent && (source.audience_ == Audience::pollers || &source == collector_)))
    return;
  undelivered_.push_back(source);
  deliver_.schedule();
}

void Engine::revoke(Grant& grant) noexcept {
  keys_.erase(grant);
  if (grant.loans == 0) return;
  // Taking memory back from libfabric ends the connection in mid-message, where the peer cannot be told why.
  // A peer that is running finishes the bulk in a moment, and its next part then fails in the ordinary way.
  const Moment end = read_clock() + revocation_grace;
  for (run(1, false); grant.loans != 0 && now_ < end; run(1, false)) {
    pollfd alarm{.fd = alarm_descriptor_, .events = POLLIN, .revents = 0};
    if (!unsettled_) ::poll(&alarm, 1, 1);
  }
  for (auto entry = clients_.begin(); grant.loans != 0 && entry != clients_.end(); ++entry) {
    entry->second->recall(grant);
  }
}

// ---- The progress thread ----

void Engine::park() noexcept {
  if (now_ < no_parking_until_) return;
  parked_.store(true, std::memory_order_relaxed);
  parked_at_ = now_;
  watch_.set_events(0);
}

void Engine::unpark() noexcept {
  polls_ = arrivals_ = posts_ = 0;
  if (!attended()) return;
  parked_.store(false, std::memory_order_relaxed);
  watch_.set_events(EPOLLIN);
  if (earliest_ != never) expire(read_clock() + 100us);
}

bool Engine::poller_is_active() const noexcept {
  return consumer_inside_.load(std::memory_order_relaxed) ||
         Clock::now() - last_poll_.load(std::memory_order_relaxed) < poller_absence;
}

void Engine::tick() noexcept {
  // This thread may have displaced the poller, which would then hold the lock.
  if (attended() && poller_is_active()) return tick_.start(tick_time);
  serve(false);
}

void Engine::serve(bool woken) noexcept {
  const Guard guard{*this};
  read_clock();
  const bool abandoned = attended() && !poller_is_active();
  if (abandoned) unpark();
  if (!attended()) {
    const bool polled = woken && polls_ >= polls_to_park && poller_is_active();
    arrivals_ = 0;
    run(rounds_per_turn, false);
    if (abandoned && arrivals_ != 0) {
      // A consumer that polls a little and then watches its memory would wait a tick for every message.
      const bool brief = now_ - parked_at_ < 4 * tick_time;
      parking_penalty_ = brief ? std::clamp<Clock::duration>(2 * parking_penalty_, tick_time, 200ms) : 0ms;
      no_parking_until_ = now_ + parking_penalty_;
    }
    polls_ = arrivals_ = 0;
    if (polled) park();
  }
  ticking_ = attended() || earliest_ != never;
  if (ticking_ && !tick_.running()) tick_.start(tick_time);
}

void Engine::deliver() noexcept {
  LooseList<NetSource> sources;
  for (bool first = true;; first = false) {
    NetSource* source = nullptr;
    {
      const Guard guard{*this};
      if (first) sources.swap(undelivered_);
      if (sources.empty()) return;
      source = &sources.front();
      sources.pop_front();
    }
    const std::lock_guard lock{source->lock_};
    source->collect();
  }
}

}  // namespace dapple::fabric
