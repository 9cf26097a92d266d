// The endpoint's state machine. Each attempt ends in exactly one terminal event, which `conclude` posts.
#include "dapl/connections/ep.h"
#include "dapl/connections/ep_attributes.h"
#include "dapl/connections/ep_datagrams.h"
#include "dapl/events/names.h"
#include "dapl/events/sleep.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

// Some clients connect without waiting for the server to listen. Pauses double from the first to the last.
constexpr std::chrono::milliseconds first_redial_pause{2};
constexpr std::chrono::milliseconds last_redial_pause{64};

bool is_pending(DAT_EP_STATE state) {
  return state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING || state == DAT_EP_STATE_COMPLETION_PENDING;
}

DAT_EVENT_NUMBER event_for(Ending ending, DAT_EP_STATE state) {
  if (state == DAT_EP_STATE_COMPLETION_PENDING) return DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR;
  if (state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING) {
    return ending == Ending::closed ? DAT_CONNECTION_EVENT_DISCONNECTED : DAT_CONNECTION_EVENT_BROKEN;
  }
  if (ending == Ending::rejected) return DAT_CONNECTION_EVENT_PEER_REJECTED;
  return ending == Ending::unreachable ? DAT_CONNECTION_EVENT_UNREACHABLE
                                       : DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
}

}  // namespace

// Under the locks of both queues.
void Ep::set_state(DAT_EP_STATE state) noexcept {
  using Mode = Queue::Mode;
  state_.store(state, std::memory_order_relaxed);
  const Mode otherwise = state == DAT_EP_STATE_DISCONNECTED ? Mode::flushing : Mode::accepting;
  const bool takes_requests = state == DAT_EP_STATE_CONNECTED || state == DAT_EP_STATE_DISCONNECTED;
  requests_.set_mode(takes_requests ? otherwise : Mode::refusing);
  if (datagrams_ && state == DAT_EP_STATE_CONNECTED) requests_.set_mode(Mode::datagrams_only);
  receives_.set_mode(pz_ && !srq_ ? otherwise : Mode::refusing);
  record_state();
}

void Ep::set_idle_state(DAT_EP_STATE state, const Remote& remote, DAT_CONN_QUAL local_qualifier) noexcept {
  remote_ = remote;
  local_qualifier_ = local_qualifier;
  const EvdLocks locks = lock_evds();
  set_state(state);
}

DAT_RETURN Ep::wrong_state() const noexcept {
  switch (state()) {
    case DAT_EP_STATE_UNCONNECTED: return invalid_state(DAT_INVALID_STATE_EP_UNCONNECTED);
    case DAT_EP_STATE_RESERVED: return invalid_state(DAT_INVALID_STATE_EP_RESERVED);
    case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING: return invalid_state(DAT_INVALID_STATE_EP_PASSCONNPENDING);
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: return invalid_state(DAT_INVALID_STATE_EP_ACTCONNPENDING);
    case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING:
      return invalid_state(DAT_INVALID_STATE_EP_TENTCONNPENDING);
    case DAT_EP_STATE_COMPLETION_PENDING: return invalid_state(DAT_INVALID_STATE_EP_COMPLPENDING);
    case DAT_EP_STATE_CONNECTED: return invalid_state(DAT_INVALID_STATE_EP_CONNECTED);
    case DAT_EP_STATE_DISCONNECT_PENDING: return invalid_state(DAT_INVALID_STATE_EP_DISCPENDING);
    default: return invalid_state(DAT_INVALID_STATE_EP_DISCONNECTED);
  }
}

DAT_RETURN Ep::refusal(Side side) const noexcept {
  if (side == request_side && datagrams_ && state() == DAT_EP_STATE_CONNECTED) return invalid_handle(role);
  return side == receive_side && !pz_ ? invalid_state(DAT_INVALID_STATE_EP_PZ) : wrong_state();
}

DAT_RETURN Ep::check_ready() const noexcept {
  if (!pz_) return invalid_state(DAT_INVALID_STATE_EP_PZ);
  return connection_evd_ ? DAT_RETURN{DAT_SUCCESS} : invalid_state(DAT_INVALID_STATE_EP_EVD_CONNECT);
}

// ---- Starting ----

// Under the EVDs' locks.
template <class MakeLink>
void Ep::start_link(MakeLink make) {
  receives_.hold();
  ending_.store(not_ended);
  cause_ = {};
  explained_.store(false);
  link_number_ = ia().number_link();
  record_new_link();
  try {
    link_ = make(LinkSpec{.owner = *this,
                          .zone = *pz_->zone(),
                          .scope = {pz_->number(), link_number_},
                          .requests = requests_,
                          .receives = receives_,
                          .request_source = requests_.evd().source(),
                          .receive_source = receives_.evd().source(),
                          .shared = srq_ ? &srq_->shared_queue() : nullptr,
                          .receive_zone = srq_ ? srq_->zone_number() : pz_->number(),
                          .reads_in = static_cast<uint32_t>(attributes_.max_rdma_read_in),
                          .reads_out = static_cast<uint32_t>(attributes_.max_rdma_read_out)});
  } catch (const std::exception&) {
    drop_link();
    receives_.forget_held();
    receives_.release_held();
    throw;
  }
  requests_.attach(link_.get());
  receives_.attach(link_.get());
}

void Ep::dial() {
  const EvdLocks locks = lock_evds();
  start_link(
      [&](const LinkSpec& spec) { return ia().device().connect(spec, remote_, attempt_->data.view()); });
  active_ = true;
  local_qualifier_ = link_->local_port();
  set_state(DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
  if (attempt_->deadline != Clock::time_point::max()) timer_.start(attempt_->deadline - Clock::now());
}

// A datagram endpoint counts as connected from its first connect or accept, when it starts to receive.
Link& Ep::datagram_link() {
  if (link_) return *link_;
  auto peers = std::make_unique<Datagrams>(*this);
  const EvdLocks locks = lock_evds();
  start_link([&](const LinkSpec& spec) { return ia().device().create_datagram_link(spec); });
  datagrams_ = std::move(peers);
  set_state(DAT_EP_STATE_CONNECTED);
  receives_.release_held();
  return *link_;
}

DAT_RETURN Ep::connect(const Remote& remote, DAT_TIMEOUT timeout, PrivateData data) {
  if (state() != DAT_EP_STATE_UNCONNECTED && !(datagrams_ && link_)) return wrong_state();
  if (const DAT_RETURN refusal = check_ready()) return refusal;
  if (is_for_datagrams()) {
    Link& link = datagram_link();
    datagrams_->resolve(link, remote, timeout, data);
    remote_ = remote;
    return DAT_SUCCESS;
  }
  attempt_ = std::make_unique<Attempt>();
  attempt_->deadline = deadline_after(timeout, Clock::now());
  attempt_->next_pause = first_redial_pause;
  attempt_->data.assign(data);
  remote_ = remote;
  try {
    dial();
  } catch (const std::exception&) {
    attempt_.reset();
    remote_ = {};
    throw;
  }
  ++connects;
  ia().counters().count(DCNT_IA_CM_REQ_TX);
  return DAT_SUCCESS;
}

void Ep::accept(ConnectionRequest& connection_request, const Remote& remote, DAT_CONN_QUAL local_qualifier,
                PrivateData reply) {
  if (is_for_datagrams()) {
    Link& link = datagram_link();
    return datagrams_->answer(link, connection_request, remote, reply);
  }
  const EvdLocks locks = lock_evds();
  start_link([&](const LinkSpec& spec) { return connection_request.accept(spec, reply); });
  active_ = false;
  remote_ = remote;
  local_qualifier_ = local_qualifier;
  set_state(DAT_EP_STATE_COMPLETION_PENDING);
}

void Ep::post_event(DAT_EVENT_NUMBER number, bool with_data) noexcept {
  const DAT_CONNECTION_EVENT_DATA data{handle(), with_data ? peer_data_.size() : 0,
                                       with_data ? peer_data_.pointer() : nullptr};
  connection_evd_->push_connection_event(Event::of(number, data));
}

// Under the EVDs' locks. MVAPICH2 tells the passive side's event by its lack of private data.
void Ep::announce_established() noexcept {
  const bool active = state() == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
  ia().counters().count(active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
  if (!active) ++ia().completed_accepts;
  set_state(DAT_EP_STATE_CONNECTED);
  post_event(DAT_CONNECTION_EVENT_ESTABLISHED, active);
  receives_.release_held();
}

void Ep::established(PrivateData reply) noexcept {
  if (!is_pending(state())) return;
  timer_.cancel();
  if (attempt_ && link_) local_qualifier_ = link_->local_port();
  if (link_) link_->companion.reset();
  attempt_.reset();
  peer_data_.assign(reply);
  log_established(connection());
  const EvdLocks locks = lock_evds();
  announce_established();
}

// ---- Ending ----

void Ep::ended(Ending ending, PrivateData reason) noexcept {
  int expected = not_ended;
  if (!ending_.compare_exchange_strong(expected, static_cast<int>(ending))) return;
  if (ending == Ending::rejected) peer_data_.assign(reason);
  ending_task_.schedule();
}

void Ep::explain(const Cause& cause) noexcept {
  if (!explained_.exchange(true)) cause_ = cause;
}

Connection Ep::connection() const noexcept {
  return {ia(), remote_, local_qualifier_, active_, link_ ? link_->facts() : LinkFacts{}};
}

void Ep::break_connection() noexcept {
  if (!link_) return;
  explain({while_connected, "see dmesg", "the device has failed"});
  ended(Ending::broken);
}

void Ep::on_ending() noexcept {
  const auto ending = static_cast<Ending>(ending_.load());
  if (!link_ || (ending == Ending::no_listener && pause_to_redial())) return;
  conclude(ending, event_for(ending, state()));
}

bool Ep::pause_to_redial() noexcept {
  if (!attempt_) return false;
  const Clock::duration pause = attempt_->next_pause;
  // A client with a short timeout must still learn that nobody listens.
  if (pause > last_redial_pause || Clock::now() + 4 * pause > attempt_->deadline) return false;
  attempt_->next_pause *= 2;
  const EvdLocks locks = lock_evds();
  drop_link();
  receives_.forget_held();
  timer_.start(pause);
  return true;
}

void Ep::on_timer() noexcept {
  if (link_) {
    ia().counters().count(DCNT_IA_CM_ERR_TIMEOUT);
    explain(link_->delay());
    return conclude(std::nullopt, DAT_CONNECTION_EVENT_TIMED_OUT);
  }
  if (!attempt(while_connecting, [&] { dial(); }))
    conclude(std::nullopt, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

// Under the EVDs' locks.
void Ep::drop_link() noexcept {
  if (link_) link_->halt();
  requests_.attach(nullptr);
  receives_.attach(nullptr);
  link_.reset();
  ending_task_.cancel();
}

// `ending` is empty if this side ended the connection.
void Ep::conclude(std::optional<Ending> ending, DAT_EVENT_NUMBER event) noexcept {
  timer_.cancel();
  attempt_.reset();
  request_progress_.move_to(nullptr);
  const Connection named = connection();
  const bool own_wish = ending ? state() == DAT_EP_STATE_DISCONNECT_PENDING && !explained_.load()
                               : event == DAT_CONNECTION_EVENT_DISCONNECTED;

  const EvdLocks locks = lock_evds();
  if (datagrams_) datagrams_->abandon_exchanges(true);
  drop_link();
  // A message proves that the peer saw the connection established, even if the news came too late.
  if (state() == DAT_EP_STATE_COMPLETION_PENDING && receives_.holds_arrivals()) {
    announce_established();
    event = event_for(ending.value_or(Ending::closed), state());
  }
  const bool was_connected = !is_pending(state());
  const bool own_fault = requests_.faulted() || receives_.faulted();
  if (was_connected && ending && own_fault) event = DAT_CONNECTION_EVENT_BROKEN;
  if (event == DAT_CONNECTION_EVENT_DISCONNECTED && (own_wish || !cause_)) {
    cause_ = {};
    log_disconnected(named, !own_wish);
  } else {
    if (!cause_) cause_ = usual_cause(ending.value_or(Ending::broken), state());
    log_failure(named, name_of(event), cause_);
    record_failure(name_of(event));
  }

  set_state(DAT_EP_STATE_DISCONNECTED);
  requests_.flush();
  receives_.flush();
  const bool rejected = event == DAT_CONNECTION_EVENT_PEER_REJECTED;
  accepts_before_rejection_ = rejected ? std::optional{ia().completed_accepts} : std::nullopt;
  post_event(event, rejected);

  // As in stock: a fault that no completion explains, and the end of any connection on an SRQ.
  const bool unexplained = event == DAT_CONNECTION_EVENT_BROKEN && !own_fault;
  if (unexplained) ia().counters().count(DCNT_IA_ASYNC_QP_ERROR);
  if (unexplained || (was_connected && srq_)) {
    ia().post_async_event(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
  }
}

DAT_RETURN Ep::disconnect(bool graceful) noexcept {
  if (is_for_datagrams()) return DAT_SUCCESS;
  const DAT_EP_STATE before = state();
  const bool draining = before == DAT_EP_STATE_DISCONNECT_PENDING;
  if (before == DAT_EP_STATE_DISCONNECTED || (draining && graceful)) return DAT_SUCCESS;
  if (before != DAT_EP_STATE_CONNECTED && !draining && !is_pending(before)) return wrong_state();
  ++disconnects;
  ia().counters().count(DCNT_IA_CM_DREQ_TX);

  bool unfinished = false;
  if (graceful && before == DAT_EP_STATE_CONNECTED) {
    const EvdLocks locks = lock_evds();
    set_state(DAT_EP_STATE_DISCONNECT_PENDING);
    requests_.evd().source().drain();
    unfinished = requests_.outstanding() != 0;
    if (unfinished) {
      requests_.report_when_empty();
      link_->expedite();
    }
  }
  if (unfinished) {
    request_progress_.move_to(&requests_.evd());
  } else {
    conclude(std::nullopt, DAT_CONNECTION_EVENT_DISCONNECTED);
  }
  return DAT_SUCCESS;
}

DAT_RETURN Ep::reset() noexcept {
  if (state() == DAT_EP_STATE_UNCONNECTED) return DAT_SUCCESS;
  if (state() != DAT_EP_STATE_DISCONNECTED) return wrong_state();
  {
    const EvdLocks locks = lock_evds();
    datagrams_.reset();
  }
  set_idle_state(DAT_EP_STATE_UNCONNECTED);
  return DAT_SUCCESS;
}

bool Ep::may_have_missed_rejection() const noexcept {
  return state() == DAT_EP_STATE_DISCONNECTED && accepts_before_rejection_ &&
         *accepts_before_rejection_ != ia().completed_accepts;
}

// ---- Entry points ----

namespace {

// The timeout is argument number `position`, and the private data follows it.
DAT_RETURN connect_to(Ep& ep, const Remote& remote, int position, DAT_TIMEOUT timeout, DAT_COUNT size,
                      const void* bytes, uint32_t qos) {
  PrivateData data;
  if (timeout == 0) return invalid_argument(position);
  if (const DAT_RETURN refusal =
          read_private_data(size, bytes, ep.ia().info().max_connect_data, position + 1, data)) {
    return refusal;
  }
  if ((qos & ~known_qos) != 0) return error(DAT_MODEL_NOT_SUPPORTED);
  return ep.connect(remote, timeout, data);
}

}  // namespace

DAT_RETURN api::ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                           DAT_TIMEOUT timeout, DAT_COUNT size, void* data, DAT_QOS qos,
                           DAT_CONNECT_FLAGS flags) {
  return control<Ep>(handle, [&](Ep& ep) -> DAT_RETURN {
    Remote remote{.address = {}, .qualifier = qualifier};
    if (address == nullptr) return invalid_argument(2);
    if (const DAT_RETURN refusal = ep.ia().device().parse_address(address, remote.address)) return refusal;
    const uint32_t wishes = flags;
    if ((wishes & ~uint32_t{DAT_CONNECT_MULTIPATH_FLAG | DAT_CONNECT_MULTIPATH_REQUIRED_FLAG}) != 0) {
      return invalid_argument(8);
    }
    if ((wishes & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) != 0) return error(DAT_MODEL_NOT_SUPPORTED);
    return connect_to(ep, remote, 4, timeout, size, data, qos);
  });
}

DAT_RETURN api::ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                               DAT_COUNT size, void* data, DAT_QOS qos) {
  return control<Ep>(handle, [&](Ep& ep) -> DAT_RETURN {
    const Ep* model = ep.ia().find<Ep>(model_handle);
    if (model == nullptr) return invalid_handle(Ep::role);
    if (model->state() != DAT_EP_STATE_CONNECTED) return model->wrong_state();
    return connect_to(ep, model->remote(), 3, timeout, size, data, qos);
  });
}

DAT_RETURN api::ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                  DAT_COUNT size, void* data) {
  return control<Ep>(handle, [&](Ep& ep) -> DAT_RETURN {
    Remote remote;
    if (address == nullptr) return invalid_argument(2);
    if (const DAT_RETURN refusal = ep.ia().device().parse_address(address, remote.address)) return refusal;
    if (ep.comm().domain == AF_UNSPEC) return invalid_state(DAT_INVALID_STATE_EP_NOTREADY);
    if (!is_supported(ep.comm())) return error(DAT_COMM_NOT_SUPPORTED);
    remote.qualifier = ip_port(remote.address);
    return connect_to(ep, remote, 3, timeout, size, data, DAT_QOS_BEST_EFFORT);
  });
}

DAT_RETURN api::ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  return control<Ep>(handle, [&](Ep& ep) {
    if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG) return invalid_argument(2);
    return ep.disconnect(flags == DAT_CLOSE_GRACEFUL_FLAG);
  });
}

DAT_RETURN api::ep_reset(DAT_EP_HANDLE handle) {
  return control<Ep>(handle, [](Ep& ep) { return ep.reset(); });
}

}  // namespace dapple
