#include "providers/fabric/link.h"

#include <mutex>

#include "base/log.h"
#include "base/network.h"
#include "providers/fabric/memory.h"

namespace dapple::fabric {
namespace {

bool means_peer_left(int error) noexcept {
  return error == FI_ECANCELED || error == FI_ENOTCONN || error == FI_ECONNRESET || error == EPIPE;
}

bool means_exhaustion(int error) noexcept {
  return error == FI_ENOMEM || error == FI_EADDRNOTAVAIL || error == FI_ENOSPC || error == ENOBUFS;
}

}  // namespace

NetLink::NetLink(const Services& services, const LinkSpec& spec)
    : services_{services},
      engine_{services.engine},
      owner_{spec.owner},
      request_queue_{spec.requests},
      receive_queue_{spec.receives},
      request_source_{static_cast<NetSource&>(spec.request_source)},
      receive_source_{static_cast<NetSource&>(spec.receive_source)},
      shares_receives_{spec.shared != nullptr},
      id_{engine_.next_link_id()},
      receives_{spec.receives, &spec.zone, buffers_of(spec.shared), [this] { retry(); }},
      session_{*this, engine_.keys(), {&spec.zone, id_}, spec.requests, receives_},
      published_{spec.requests.posted()},
      announce_{services.reactor, [this] { announce(); }},
      silence_watch_{services.reactor, [this] { watch_silence(); }} {
  {
    const Engine::Guard guard{engine_};
    engine_.attach(id_, *this);
  }
  request_source_.count_link(1);
  receive_source_.count_link(1);
  silence_watch_.start(services.silence_limit);
}

NetLink::~NetLink() {
  const Engine::Guard guard{engine_};
  close(Ending::closed);
  engine_.detach(id_);
  request_outlet_.unlink();
  receive_outlet_.unlink();
  request_source_.count_link(-1);
  receive_source_.count_link(-1);
}

// ---- Connecting ----

void NetLink::enter(Phase phase) noexcept {
  phase_ = phase;
  if (phase == Phase::open) was_open_ = true;
  if (phase == Phase::open || phase == Phase::closed) announce_.schedule();
}

void NetLink::connect(in_addr host, DAT_CONN_QUAL qualifier, PrivateData request) {
  const sockaddr_in peer = socket_address(host, port_for(qualifier));
  const auto greeting = GreetingMessage::make(Verdict::request, qualifier, request);

  const Engine::Guard guard{engine_};
  check(engine_.open_endpoint(*services_.provider.info(), id_, endpoint_), "fi_endpoint");
  active_ = true;
  enter(Phase::connecting);
  session_.start();
  const int error = -fi_connect(endpoint_.get(), &peer, &greeting, greeting.size());
  if (means_exhaustion(error)) check(-error, "fi_connect");
  if (error != 0) return close(error == FI_ECONNREFUSED ? Ending::no_listener : Ending::unreachable);

  sockaddr_in local{};
  size_t size = sizeof local;
  fi_getname(&endpoint_->fid, &local, &size);
  local_port_ = ntohs(local.sin_port);
  socket_ = Socket::claim(local, peer);
  socket_.probe_within(services_.silence_limit);
  engine_.settle();
}

bool NetLink::accept(fi_info& request, Socket& socket, PrivateData reply) noexcept {
  const auto greeting = GreetingMessage::make(Verdict::accepted, 0, reply);

  const Engine::Guard guard{engine_};
  socket_ = std::move(socket);
  socket_.probe_within(services_.silence_limit);
  local_port_ = ntohs(static_cast<const sockaddr_in*>(request.src_addr)->sin_port);
  int result = engine_.open_endpoint(request, id_, endpoint_);
  if (result == 0) {
    session_.start();
    result = fi_accept(endpoint_.get(), &greeting, greeting.size());
  }
  if (result != 0) {
    log(Level::warning, "dapple-net: could not accept: %s", error_text(-result));
    close(Ending::closed);
    return false;
  }
  enter(Phase::accepting);
  session_.greet();
  review();
  engine_.settle();
  return true;
}

void NetLink::connected(Bytes data) noexcept {
  if (phase_ != Phase::connecting) return;
  const std::optional<GreetingMessage> answer = GreetingMessage::parse(data);
  if (!answer || answer->greeting.verdict != Verdict::accepted) return close(Ending::refused);
  answer_ = *answer;
  enter(Phase::open);
}

Ending NetLink::refusal(int error, Bytes data) noexcept {
  if (error == FI_ETIMEDOUT || error == FI_EHOSTUNREACH || error == FI_ENETUNREACH || error == EHOSTDOWN) {
    return Ending::unreachable;
  }
  if (data.empty()) return error == FI_ECONNREFUSED ? Ending::no_listener : Ending::refused;
  const std::optional<GreetingMessage> answer = GreetingMessage::parse(data);
  const Verdict verdict = answer ? answer->greeting.verdict : Verdict::refused;
  if (verdict != Verdict::rejected)
    return verdict == Verdict::no_listener ? Ending::no_listener : Ending::refused;
  answer_ = *answer;
  return Ending::rejected;
}

void NetLink::announce() noexcept {
  bool opening = false;
  bool closing = false;
  {
    const Engine::Guard guard{engine_};
    opening = was_open_ && !announced_;
    closing = phase_ == Phase::closed;
    if (opening && !closing && active_) {
      session_.greet();
      review();
      engine_.settle();
    }
  }
  if (opening) {
    owner_.established(answer_.private_data());
    const Engine::Guard guard{engine_};
    announced_ = true;
    review();
  }
  if (!closing) return;
  {
    const std::lock_guard lock{receive_source_.lock()};
    report_receives();
  }
  {
    const std::lock_guard lock{request_source_.lock()};
    report_requests();
  }
  owner_.ended(ending_, ending_ == Ending::rejected ? answer_.private_data() : PrivateData{});
}

// ---- Carrying the session ----

void NetLink::send(std::span<const iovec> message) noexcept {
  if (carrier_error_ != 0) return;
  carrier_error_ = static_cast<int>(-fi_sendv(endpoint_.get(), message.data(), nullptr, message.size(),
                                              FI_ADDR_UNSPEC, engine_.context(id_)));
}

void NetLink::send_both(std::span<const iovec> first, std::span<const iovec> second) noexcept {
  socket_.cork(true);
  send(first);
  send(second);
  socket_.cork(false);
}

void NetLink::receive(std::span<const iovec> into) noexcept {
  if (carrier_error_ != 0) return;
  const ssize_t result =
      fi_recvv(endpoint_.get(), into.data(), nullptr, into.size(), FI_ADDR_UNSPEC, engine_.context(id_));
  // This is the only receive, so the queue is not full: libfabric 2 says so of an endpoint that has ended.
  peer_left_ = result == -FI_EAGAIN;
  if (!peer_left_) carrier_error_ = static_cast<int>(-result);
}

void NetLink::sent(int error) noexcept {
  // What the peer said before it left is still to be read.
  if (phase_ == Phase::closed || means_peer_left(error)) return;
  carrier_error_ = error;
  if (error == 0) session_.sent();
  review();
}

void NetLink::received(size_t length, int error) noexcept {
  // The event queue says why an attempt failed.
  if (phase_ == Phase::closed || (phase_ == Phase::connecting && error != 0)) return;
  if (means_peer_left(error)) return close(Ending::closed);
  carrier_error_ = error;
  const uint32_t served = session_.responder().acknowledgement();
  if (error == 0) session_.received(length, engine_.now(), engine_.attended());
  if (session_.responder().acknowledgement() != served) engine_.end_stream();
  if (phase_ == Phase::accepting && session_.heard_from_peer()) enter(Phase::open);
  review();
}

void NetLink::disconnected(int error, Bytes data) noexcept {
  close(phase_ == Phase::connecting ? refusal(error, data) : Ending::closed);
}

void NetLink::expire() noexcept {
  session_.expire(engine_.now());
  review();
}

void NetLink::retry() noexcept {
  if (!session_.wants_receive()) return;
  engine_.doubt_events();
  session_.retry(engine_.read_clock());
  review();
}

void NetLink::recall(const Grant& grant) noexcept {
  if (!session_.lends(grant)) return;
  log(Level::warning, "dapple-net: memory was freed during a stalled transfer; breaking its connection");
  session_.recall(grant);
  review();
}

// Follows up whatever the session has just done.
void NetLink::review() noexcept {
  if (phase_ != Phase::closed && carrier_error_ != 0) {
    log(Level::error, "dapple-net: a transfer failed: %s", error_text(carrier_error_));
    session_.requester().fail(DAT_DTO_ERR_TRANSPORT);
  }
  if (carrier_error_ != 0 || session_.over()) close(Ending::broken);
  if (peer_left_ && phase_ != Phase::connecting) close(Ending::closed);
  engine_.remind(*this, session_.deadline());

  const Requester& requester = session_.requester();
  if (published_ != requester.succeeded() || bind_is_due()) {
    published_ = requester.succeeded();
    engine_.publish(request_source_, request_outlet_, bind_is_due());
  }
  if (announced_ && receives_.has_finished()) {
    engine_.publish(receive_source_, receive_outlet_, receives_.backed_up());
  }
}

// ---- Work ----

void NetLink::start_request(const Work& work) noexcept {
  {
    const Engine::Guard guard{engine_, &request_source_};
    const Moment start = engine_.read_clock();
    session_.post(work, start);
    review();
    engine_.settle();
    engine_.note_post(start, request_source_, receive_source_);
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
  if (!engine_.attended()) engine_.settle();
}

void NetLink::bind_windows() noexcept {
  const Engine::Guard guard{engine_};
  while (bind_is_due()) {
    bind_window(*request_queue_[session_.requester().succeeded()].binding, id_);
    if (bind_is_due()) session_.bound();  // Revoking the old key may have ended the connection.
  }
  review();
  engine_.settle();
}

void NetLink::report_requests() noexcept {
  if (requests_ended_) return;
  Sequence succeeded = 0;
  std::optional<DAT_DTO_COMPLETION_STATUS> failure;
  for (;; bind_windows()) {
    const std::lock_guard lock{engine_};
    succeeded = session_.requester().succeeded();
    if (phase_ == Phase::closed) failure = session_.requester().failure();
    if (!bind_is_due()) break;
  }
  while (request_queue_.finished() != succeeded) request_queue_.finish_request();
  requests_ended_ = failure.has_value();
  if (failure) request_queue_.fail(*failure);
}

void NetLink::report_receives() noexcept {
  if (receives_ended_) return;
  std::array<Receives::Finished, Receives::most_finished> finished;
  size_t count = 0;
  std::optional<uint32_t> unfinished;
  std::optional<DAT_DTO_COMPLETION_STATUS> failure;
  {
    const std::lock_guard lock{engine_};
    count = receives_.collect(finished);
    if (phase_ == Phase::closed) {
      receives_ended_ = true;
      unfinished = receives_.abandon();
      failure = session_.responder().receive_failure();
    }
  }
  if (count == finished.size()) {
    const Engine::Guard guard{engine_};
    retry();
  }
  for (const Receives::Finished& receive : std::span{finished}.first(count)) {
    if (!shares_receives_ || receive_queue_.claim_shared(receive.token)) {
      receive_queue_.finish_receive(receive.arrival());
    }
  }
  if (unfinished && !receive_queue_.claim_shared(*unfinished)) return;
  if (failure) receive_queue_.fail(*failure);
}

// ---- Ending ----

void NetLink::halt() noexcept {
  {
    const Engine::Guard guard{engine_};
    // An acknowledgement that has already arrived turns a flush into a success.
    if (phase_ == Phase::open && session_.requester().busy()) engine_.catch_up();
    close(Ending::closed);
  }
  report_receives();
  report_requests();
}

void NetLink::close(Ending ending) noexcept {
  if (phase_ == Phase::closed) return;
  ending_ = ending == Ending::closed && session_.broken() ? Ending::broken : ending;
  if (const std::optional<Frame> farewell = session_.farewell(); farewell && phase_ == Phase::open) {
    fi_inject(endpoint_.get(), &*farewell, sizeof *farewell, FI_ADDR_UNSPEC);
  }
  // Closing alone would leave the connection alive in a child that is between fork and exec.
  if (phase_ != Phase::idle) fi_shutdown(endpoint_.get(), 0);
  socket_ = {};
  endpoint_.reset();
  session_.closed();
  receives_.stop_waiting();
  engine_.remind(*this, never);
  enter(Phase::closed);
}

void NetLink::watch_silence() noexcept {
  using namespace std::chrono_literals;
  const Engine::Guard guard{engine_};
  engine_.catch_up();
  if (phase_ == Phase::closed) return;
  const Socket::Health health = socket_.health();
  const auto left = services_.silence_limit - health.silence;
  if (health.hung_up) return close(phase_ == Phase::connecting ? Ending::refused : Ending::closed);
  if (left > 0ms || !health.owes_reply) return silence_watch_.start(std::max<Clock::duration>(left, 500ms));

  log(Level::error, "dapple-net: no word from the peer's host for %lld s (DAPPLE_NET_TIMEOUT)",
      static_cast<long long>(services_.silence_limit.count()));
  session_.requester().fail(DAT_DTO_ERR_TRANSPORT);
  close(phase_ == Phase::connecting ? Ending::unreachable : Ending::broken);
}

}  // namespace dapple::fabric
