#include "providers/net/link.h"

#include <mutex>

#include "providers/net/memory.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

using namespace std::chrono_literals;

// The requests that wait for the consumer's next poll, to share packets.
constexpr uint32_t most_gathered = 32;
constexpr uint64_t most_gathered_bytes = uint64_t{512} * 1024;

}  // namespace

NetLink::NetLink(const Services& services, const LinkSpec& spec)
    : station_{services.station},
      engine_{services.engine},
      owner_{spec.owner},
      request_queue_{spec.requests},
      request_source_{static_cast<NetSource&>(spec.request_source)},
      receive_source_{static_cast<NetSource&>(spec.receive_source)},
      number_{spec.scope.link},
      reported_{spec.requests.posted()},
      receives_{spec.receives, spec.receive_zone, buffers_of(spec.shared), receive_source_.filled_receives(),
                [this] { retry(); }},
      session_{engine_.keys(), spec.scope, spec.requests, receives_, services.medium.bulk_rules()},
      announce_{station_.reactor, [this] { announce(); }},
      silence_watch_{station_.reactor, [this] { watch_silence(); }} {
  {
    const Engine::Guard guard{engine_};
    carrier_ = services.medium.create_carrier(session_, *this);
    engine_.enrol(*this);
  }
  request_source_.count_link(1);
  receive_source_.count_link(1);
  silence_watch_.start(station_.silence_limit);
}

// The core has halted any link that could have finished work.
NetLink::~NetLink() {
  const Engine::Guard guard{engine_};
  close(Ending::closed);
  carrier_.reset();
  roll_hook.unlink();
  Client::unlink();
  Outlet::unlink();
  request_source_.count_link(-1);
  receive_source_.count_link(-1);
}

// ---- Connecting ----

void NetLink::enter(Phase phase) noexcept {
  phase_ = phase;
  if (phase == Phase::open) was_open_ = true;
  if (phase == Phase::open || phase == Phase::closed) announce_.schedule();
}

Greeting NetLink::introduction(Verdict verdict, PrivateData data) const noexcept {
  Greeting greeting{verdict, station_.medium_name, data};
  greeting.identity = station_.identity;
  greeting.connection = number_;
  greeting.carrier_name.assign(carrier_->name());
  return greeting;
}

void NetLink::connect(const Remote& remote, PrivateData data) {
  Greeting greeting = introduction(Verdict::connection_request, data);
  greeting.qualifier = remote.qualifier;
  call_ = std::make_unique<Call>(station_, ip_host(remote.address), greeting, [this] { answered(); });
  local_port_ = tcp::local_port(call_->socket());
}

void NetLink::answered() noexcept {
  const Engine::Guard guard{engine_};
  if (call_->cause()) owner_.explain(call_->cause());
  if (const std::optional<Ending> failure = call_->failure()) return close(*failure);
  socket_ = call_->take_socket();
  start_carrying(call_->answer());
}

void NetLink::accept(Caller& caller, PrivateData reply) noexcept {
  const Engine::Guard guard{engine_};
  socket_ = caller.accept(introduction(Verdict::accepted, reply));
  session_.greet();
  start_carrying(caller.connection_request());
}

void NetLink::start_carrying(const Greeting& peer) noexcept {
  if (phase_ == Phase::closed) return;
  local_port_ = tcp::local_port(socket_.get());
  const auto open = [&] {
    neighbour_ = engine_.neighbours().find(tcp::peer_host(socket_.get()).s_addr, peer.identity);
    neighbour_->connections[number_] = this;
    session_.meet(*neighbour_, peer.connection);
    carrier_->open(socket_.get(), peer.carrier_name.view());
  };
  if (!owner_.attempt(while_connecting, open)) return close(Ending::refused);
  enter(Phase::opening);
  review();
}

void NetLink::announce() noexcept {
  bool opening = false;
  bool closing = false;
  {
    const Engine::Guard guard{engine_};
    opening = was_open_ && !std::exchange(announced_, true);
    closing = phase_ == Phase::closed;
    if (opening && call_) {
      session_.greet();
      review();
    }
  }
  const PrivateData answer =
      call_ && (opening || ending_ == Ending::rejected) ? call_->answer().data.view() : PrivateData{};
  if (opening) {
    owner_.established(answer);
    call_.reset();
  }
  if (!closing) return;
  {
    const std::lock_guard lock{receive_source_.lock()};
    report_last_receives();
  }
  {
    const std::lock_guard lock{request_source_.lock()};
    report_last_requests();
  }
  owner_.ended(ending_, opening ? PrivateData{} : answer);
}

// ---- Following the session ----

void NetLink::review() noexcept {
  if (phase_ == Phase::closed) return;
  if (const std::optional<Moment> arrived = session_.take_arrival()) engine_.note_arrival(*arrived);
  gathered_bytes_ = 0;
  if (session_.plan_acknowledgement(engine_.attended())) engine_.end_stream();
  if (phase_ == Phase::opening && session_.heard_from_peer()) enter(Phase::open);
  if (carrier_->state() == Carrier::State::carrying) carrier_->transmit();

  if (carrier_->state() != Carrier::State::carrying || session_.over()) [[unlikely]]
    explain_end();
  if (carrier_->state() == Carrier::State::failed) session_.requester().fail(Fault::no_response);
  if (carrier_->state() == Carrier::State::failed || session_.over()) return close(Ending::broken);
  if (carrier_->state() == Carrier::State::peer_left) return close(Ending::closed);
  engine_.remind(*this, session_.deadline());
  publish();
}

void NetLink::publish() noexcept {
  if (reported_ != session_.requester().succeeded() || bind_is_due())
    request_source_.publish(*this, bind_is_due());
  if (receives_.has_filled()) receive_source_.publish(receives_.backed_up());
}

void NetLink::acknowledged_early(uint32_t sequence) noexcept {
  Requester& requester = session_.requester();
  if (phase_ != Phase::open || session_.over()) return;
  (void)requester.acknowledge(sequence);  // What cannot be taken yet comes again in its turn.
  publish();
  if (requester.has_news()) review_soon();
}

void NetLink::expire(Moment now) noexcept {
  session_.expire(now);
  if (session_.held()) carrier_->resume();
  review();
}

void NetLink::retry() noexcept {
  if (phase_ == Phase::closed || !session_.wants_receive()) return;
  session_.look_for_receive();
  carrier_->resume();
  review();
}

// ---- Work ----

void NetLink::start_request(const Work& work) noexcept {
  {
    const Engine::Guard guard{engine_, &request_source_};
    const Moment now = Clock::now();
    const bool may_wait =
        engine_.begin_post(now, work.length, request_source_.only_polled() && receive_source_.only_polled());
    const Requester& requester = session_.requester();
    const bool has_company = requester.busy();
    session_.post(work, now);
    gathered_bytes_ += work.length;
    if (may_wait && has_company && requester.unsent() < most_gathered &&
        gathered_bytes_ < most_gathered_bytes) {
      engine_.remind(*this, now);
      engine_.end_post(now);
    } else {
      review();
      engine_.end_post(Clock::now());
    }
  }
  request_source_.collect();
}

void NetLink::start_receive(const Work& /*work*/) noexcept {
  {
    const std::lock_guard lock{engine_};
    receives_.posted();
    if (!session_.wants_receive()) return;
  }
  const Engine::Guard guard{engine_};
  retry();
}

Outlet::Successes NetLink::take_successes() noexcept {
  Requester& requester = session_.requester();
  const bool binds = bind_is_due();
  while (bind_is_due()) {
    engine_.keys().table().bind(*request_queue_[requester.succeeded()].binding);
    // Ending the previous binding may end any connection. The core then flushes this bind, which undoes it.
    if (bind_is_due()) requester.bound();
  }
  const uint32_t count = requester.succeeded() - std::exchange(reported_, requester.succeeded());
  if (binds) review();
  return {&request_queue_, count};
}

// ---- Ending ----

void NetLink::report_last_requests() noexcept {
  request_source_.collect();
  const std::optional<Fault> failure = session_.requester().failure();
  if (!std::exchange(requests_ended_, true) && failure) request_queue_.fail(*failure);
}

void NetLink::report_last_receives() noexcept {
  receive_source_.collect();
  if (std::exchange(receives_ended_, true)) return;
  const std::optional<uint32_t> unfinished = receives_.abandon();
  if (unfinished && !receives_.queue().claim_shared(*unfinished)) return;
  if (const auto failure = session_.responder().receive_failure()) receives_.queue().fail(*failure);
}

void NetLink::halt() noexcept {
  {
    const Engine::Guard guard{engine_};
    // An acknowledgement that has already arrived turns a flush into a success.
    if (phase_ == Phase::open && session_.requester().busy()) engine_.catch_up();
    close(Ending::closed);
  }
  report_last_receives();
  report_last_requests();
}

void NetLink::say_farewell() noexcept {
  if (phase_ != Phase::open) return;
  carrier_->transmit();
  carrier_->say_farewell();
}

// Work that fails explains itself.
[[gnu::noinline]] void NetLink::explain_end() noexcept {
  if (session_.violation() != nullptr) {
    owner_.explain({while_connected, use_one_release, "the peer sent %s", session_.violation()});
  } else if (carrier_->state() == Carrier::State::failed) {
    owner_.explain(carrier_->cause());
  } else if (phase_ == Phase::open && !session_.broken() && !session_.heard_goodbye()) {
    owner_.explain({while_connected, find_why_peer_ended,
                    "the peer hung up without disconnecting, so its process has probably ended"});
  }
}

void NetLink::close(Ending ending) noexcept {
  if (phase_ == Phase::closed) return;
  ending_ = ending == Ending::closed && session_.broken() ? Ending::broken : ending;
  if (carrier_->state() == Carrier::State::carrying) session_.leave();
  if (phase_ == Phase::open) carrier_->say_farewell();
  enter(Phase::closed);
  receives_.stop_waiting();
  carrier_->close();
  if (socket_) tcp::hang_up(socket_.get());
  session_.closed();
  if (neighbour_) std::exchange(neighbour_, nullptr)->connections.erase(number_);
  engine_.remind(*this, never);
  publish();
}

Cause NetLink::delay() const noexcept {
  if (socket_) {
    return {"waiting for the first message", "check that both adapters' providers reach each other",
            "no answer came in time, although the peer had accepted"};
  }
  if (!call_ || !tcp::health(call_->socket()).owes_reply) return Link::delay();
  return {while_connecting, "check the address, the route and firewalls; DAPPLE_NETDEV chooses the interface",
          "no answer came from the peer's host"};
}

void NetLink::watch_silence() noexcept {
  const Engine::Guard guard{engine_};
  if (phase_ == Phase::closed) return;
  const tcp::Health health = tcp::health(socket_ ? socket_.get() : call_->socket());
  const auto left = station_.silence_limit - health.silence;
  if (left > 0ms || !health.owes_reply) return silence_watch_.start(std::max<Clock::duration>(left, 500ms));

  owner_.explain({phase_ == Phase::calling ? while_connecting : while_connected, check_the_network,
                  "no word from the peer's host for %lld s (DAPPLE_NET_TIMEOUT)",
                  static_cast<long long>(station_.silence_limit.count())});
  session_.requester().fail(Fault::no_response);
  close(phase_ == Phase::calling ? Ending::unreachable : Ending::broken);
}

}  // namespace dapple::net
