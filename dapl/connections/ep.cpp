#include "dapl/connections/ep.h"

#include "base/log.h"
#include "dapl/connections/ep_attributes.h"
#include "dapl/connections/ep_datagrams.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

// An endpoint on an SRQ holds only the buffers that messages are arriving in.
constexpr uint32_t most_claimed_buffers = 16;

// Looks up the handles that the mask names. Null is allowed for each.
DAT_RETURN find_parts(const Ia& ia, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM& given, EpSetup& setup) {
  const auto find_evd = [&](DAT_EP_PARAM_MASK field, DAT_EVD_HANDLE DAT_EP_PARAM::*member, uint32_t stream,
                            Evd*& evd) {
    if ((mask & field) == 0) return true;
    evd = ia.find<Evd>(given.*member);
    return evd != nullptr ? evd->takes(stream) : given.*member == DAT_HANDLE_NULL;
  };
  if ((mask & DAT_EP_FIELD_PZ_HANDLE) != 0) {
    setup.pz = ia.find<Pz>(given.pz_handle);
    if (setup.pz == nullptr && given.pz_handle != DAT_HANDLE_NULL) return invalid_handle(Pz::role);
  }
  if (!find_evd(DAT_EP_FIELD_RECV_EVD_HANDLE, &DAT_EP_PARAM::recv_evd_handle, DAT_EVD_DTO_FLAG,
                setup.receive_evd)) {
    return invalid_handle(DAT_INVALID_HANDLE_EVD_RECV);
  }
  if (!find_evd(DAT_EP_FIELD_REQUEST_EVD_HANDLE, &DAT_EP_PARAM::request_evd_handle, DAT_EVD_DTO_FLAG,
                setup.request_evd)) {
    return invalid_handle(DAT_INVALID_HANDLE_EVD_REQUEST);
  }
  if (!find_evd(DAT_EP_FIELD_CONNECT_EVD_HANDLE, &DAT_EP_PARAM::connect_evd_handle, DAT_EVD_CONNECTION_FLAG,
                setup.connection_evd)) {
    return invalid_handle(DAT_INVALID_HANDLE_EVD_CONN);
  }
  return DAT_SUCCESS;
}

// Stock's dapltest gives the endpoints of several opens of one adapter the same connection EVD, and never
// connects them. They are made without one, so that connecting is what fails.
bool is_siblings_connection_evd(const Ia& ia, DAT_EVD_HANDLE handle) {
  const Locked<Evd> evd{handle};
  return evd && &evd->ia() != &ia && evd->ia().info().name == ia.info().name &&
         evd->takes(DAT_EVD_CONNECTION_FLAG);
}

// The fields that dat_ep_modify may change in a state.
DAT_EP_PARAM_MASK modifiable_in(DAT_EP_STATE state) {
  constexpr DAT_EP_PARAM_MASK named_lists =
      DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR |
      DAT_EP_FIELD_EP_ATTR_NUM_PROVIDER_ATTR | DAT_EP_FIELD_EP_ATTR_PROVIDER_SPECIFIC_ATTR;
  constexpr DAT_EP_PARAM_MASK before_connecting =
      (DAT_EP_FIELD_EP_ATTR_ALL & ~named_lists) | DAT_EP_FIELD_COMM | DAT_EP_FIELD_RECV_EVD_HANDLE |
      DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE;
  switch (state) {
    case DAT_EP_STATE_UNCONNECTED: return before_connecting | DAT_EP_FIELD_PZ_HANDLE | named_lists;
    case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: return before_connecting | DAT_EP_FIELD_PZ_HANDLE;
    case DAT_EP_STATE_RESERVED:
    case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING: return before_connecting;
    default: return 0;
  }
}

uint32_t as_watermark(DAT_COUNT given) { return given < 0 ? UINT32_MAX : static_cast<uint32_t>(given); }

}  // namespace

Ep::Ep(Ia& ia, const EpSetup& setup, Srq* srq)
    : QueueOwner{ia, type},
      requests_{*this, request_side, nullptr},
      receives_{*this, receive_side, srq},
      srq_{srq},
      timer_{ia.reactor(), [this] { on_timer(); }},
      ending_task_{ia.reactor(), [this] { on_ending(); }, true} {
  configure(setup);
  // Clients that zero their attributes do not mean a watermark of zero.
  if (srq != nullptr && attributes_.srq_soft_hw > 0)
    set_watermarks(attributes_.srq_soft_hw, DAT_WATERMARK_INFINITE);
}

Ep::~Ep() {
  request_progress_.move_to(nullptr);
  receive_progress_.move_to(nullptr);
  {
    const EvdLocks locks = lock_evds();
    retire();
    for (std::atomic<Lock*>& lock : cell_.queue_lock) lock.store(nullptr, std::memory_order_relaxed);
    requests_.hold();  // Whatever still finishes is dropped with the queue.
    receives_.hold();
    if (datagrams_) datagrams_->abandon_exchanges(false);
    drop_link();
    requests_.discard();
  }
  leave_evds();
}

EvdLocks Ep::lock_evds() const noexcept {
  return EvdLocks{{&requests_.evd(), &receives_.evd(), connection_evd_.get()}};
}

void Ep::leave_evds() noexcept {
  for (const Queue* queue : {&requests_, &receives_})
    queue->evd().remove_queue(queue->depth(), queue->solicited_only());
}

// Everything that can fail comes first.
void Ep::configure(const EpSetup& setup) {
  const DAT_EP_ATTR& wanted = setup.attributes;
  const auto evd_or_none = [&](Evd* evd) -> Evd& { return evd != nullptr ? *evd : ia().discarding_evd(); };
  Queue::Shape requests{request_side, evd_or_none(setup.request_evd),
                        static_cast<uint32_t>(wanted.max_request_dtos), request_segments(wanted),
                        wanted.request_completion_flags};
  Queue::Shape receives{receive_side, evd_or_none(setup.receive_evd),
                        srq_ ? most_claimed_buffers : static_cast<uint32_t>(wanted.max_recv_dtos),
                        srq_ ? srq_->max_segments() : static_cast<uint32_t>(wanted.max_recv_iov),
                        wanted.recv_completion_flags};
  if (srq_) receives.evd.expect(srq_->depth());

  const bool again = requests_.depth() != 0;
  if (again) leave_evds();
  {
    const EvdLocks locks{{&requests.evd, &receives.evd, again ? &requests_.evd() : nullptr,
                          again ? &receives_.evd() : nullptr}};
    cell_.queue_lock[request_side].store(&requests.evd.lock(), std::memory_order_release);
    cell_.queue_lock[receive_side].store(&receives.evd.lock(), std::memory_order_release);
    requests_.adopt(std::move(requests));
    receives_.adopt(std::move(receives));
    pz_ = Use{setup.pz};
    set_state(state());
  }
  for (const Queue* queue : {&requests_, &receives_})
    queue->evd().add_queue(queue->depth(), queue->solicited_only());
  receive_evd_ = Use{setup.receive_evd};
  request_evd_ = Use{setup.request_evd};
  connection_evd_ = Use{setup.connection_evd};
  attributes_ = wanted;
  update_receive_progress();
}

bool Ep::is_for_datagrams() const noexcept { return is_datagram_service(attributes_); }

EpSetup Ep::setup() const noexcept {
  return {pz_.get(), receive_evd_.get(), request_evd_.get(), connection_evd_.get(), attributes_};
}

DAT_RETURN Ep::modify(DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM& parameters) {
  if ((mask & ~modifiable_in(DAT_EP_STATE_UNCONNECTED)) != 0) return invalid_argument(2);
  if ((mask & ~modifiable_in(state())) != 0) return wrong_state();
  if (mask == 0) return DAT_SUCCESS;

  EpSetup next = setup();
  if (const DAT_RETURN refusal = find_parts(ia(), mask, parameters, next)) return refusal;
  if (srq_ && !srq_->serves(next.pz)) return error(DAT_MODEL_NOT_SUPPORTED);
  merge_attributes(parameters.ep_attr, mask, next.attributes);
  if (const DAT_RETURN refusal = fit_attributes(ia().info(), next.attributes)) return refusal;

  // Posting pauses, so that what is checked here still holds when the queue is rebuilt.
  struct Pause {
    Ep& ep;
    ~Pause() {
      const EvdLocks locks = ep.lock_evds();
      ep.set_state(ep.state());
    }
  } const pause{*this};
  {
    const EvdLocks locks = lock_evds();
    receives_.set_mode(Queue::Mode::refusing);
    const bool other_model = next.attributes.recv_completion_flags != attributes_.recv_completion_flags;
    if ((other_model && receives_.outstanding() != 0) ||
        !receives_.fits(static_cast<uint32_t>(next.attributes.max_recv_dtos),
                        static_cast<uint32_t>(next.attributes.max_recv_iov))) {
      return wrong_state();
    }
  }
  configure(next);
  if ((mask & DAT_EP_FIELD_COMM) != 0) comm_ = parameters.comm;
  return DAT_SUCCESS;
}

void Ep::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) noexcept {
  attributes_.srq_soft_hw = soft;
  has_watermark_ = soft >= 0 || hard >= 0;
  {
    const std::lock_guard guard{receives_.evd().lock()};
    receives_.evd().source().drain();
    receives_.set_watermarks(as_watermark(soft), as_watermark(hard));
  }
  update_receive_progress();
}

void Ep::update_receive_progress() noexcept {
  const bool needed = srq_ && (has_watermark_ || srq_->needs_progress());
  receive_progress_.move_to(needed ? &receives_.evd() : nullptr);
}

uint32_t Ep::count_shared_buffers() noexcept {
  const std::lock_guard guard{receives_.evd().lock()};
  receives_.evd().source().drain();
  return receives_.outstanding() + receives_.evd().count_receives(handle());
}

uint32_t Ep::outstanding(Side side) noexcept {
  const Queue& chosen = queue(side);
  const std::lock_guard guard{chosen.evd().lock()};
  chosen.evd().source().drain();
  if (side == request_side && link_ && chosen.outstanding() != 0) link_->expedite();
  return chosen.outstanding();
}

DAT_EP_PARAM Ep::describe() noexcept {
  remote_address_ = remote_.address;
  return {.ia_handle = ia().handle(),
          .ep_state = state(),
          .comm = comm_,
          .local_ia_address_ptr = ia().address(),
          .local_port_qual = local_qualifier_,
          .remote_ia_address_ptr = remote_address_.pointer(),
          .remote_port_qual = remote_.qualifier,
          .pz_handle = pz_.handle(),
          .recv_evd_handle = receive_evd_.handle(),
          .request_evd_handle = request_evd_.handle(),
          .connect_evd_handle = connection_evd_.handle(),
          .srq_handle = srq_.handle(),
          .ep_attr = attributes_};
}

// ---- Entry points ----

namespace {

// With an SRQ, the last two arguments come one place later.
DAT_RETURN create_ep(DAT_IA_HANDLE ia_handle, const DAT_EP_PARAM& handles, bool with_srq,
                     const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    EpSetup setup;
    DAT_EP_PARAM_MASK parts = DAT_EP_FIELD_ALL;
    if (!with_srq && is_siblings_connection_evd(ia, handles.connect_evd_handle)) {
      log(Level::warning, "an endpoint's connection EVD belongs to another open, so it cannot connect");
      parts &= ~DAT_EP_PARAM_MASK{DAT_EP_FIELD_CONNECT_EVD_HANDLE};
    }
    if (const DAT_RETURN refusal = find_parts(ia, parts, handles, setup)) return refusal;
    Srq* srq = ia.find<Srq>(handles.srq_handle);
    if (with_srq && srq == nullptr) return invalid_handle(Srq::role);
    if (with_srq && !srq->serves(setup.pz)) return error(DAT_MODEL_NOT_SUPPORTED);
    if (with_srq && attributes == nullptr) return invalid_argument(7);
    if (handle == nullptr) return invalid_argument(with_srq ? 8 : 7);

    setup.attributes = attributes != nullptr ? *attributes : default_attributes(ia.info());
    if (with_srq) setup.attributes.max_recv_iov = static_cast<DAT_COUNT>(srq->max_segments());
    if (const DAT_RETURN refusal = fit_attributes(ia.info(), setup.attributes)) return refusal;
    if (ia.count(Ep::type) >= ia.info().max_endpoints) return out_of(DAT_RESOURCE_TEP);
    *handle = ia.create<Ep>(setup, srq).handle();
    return DAT_SUCCESS;
  });
}

DAT_EP_PARAM as_parameters(DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd, DAT_EVD_HANDLE request_evd,
                           DAT_EVD_HANDLE connection_evd, DAT_SRQ_HANDLE srq) {
  DAT_EP_PARAM handles{};
  handles.pz_handle = pz;
  handles.recv_evd_handle = receive_evd;
  handles.request_evd_handle = request_evd;
  handles.connect_evd_handle = connection_evd;
  handles.srq_handle = srq;
  return handles;
}

}  // namespace

DAT_RETURN api::ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                          DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd,
                          const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle) {
  return create_ep(ia, as_parameters(pz, receive_evd, request_evd, connection_evd, DAT_HANDLE_NULL), false,
                   attributes, handle);
}

DAT_RETURN api::ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                                   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connection_evd,
                                   DAT_SRQ_HANDLE srq, const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* handle) {
  return create_ep(ia, as_parameters(pz, receive_evd, request_evd, connection_evd, srq), true, attributes,
                   handle);
}

DAT_RETURN api::ep_free(DAT_EP_HANDLE handle) {
  return control<Ep>(handle, [](Ep& ep) -> DAT_RETURN {
    const DAT_EP_STATE state = ep.state();
    if (state == DAT_EP_STATE_RESERVED || state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
        state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING) {
      return ep.wrong_state();
    }
    ep.ia().destroy(ep);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK /*mask*/, DAT_EP_PARAM* parameters) {
  return query<Ep>(handle, parameters);
}

DAT_RETURN api::ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* parameters) {
  return control<Ep>(handle, [&](Ep& ep) {
    return parameters == nullptr ? invalid_argument(3) : ep.modify(mask, *parameters);
  });
}

DAT_RETURN api::ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle,
                              DAT_BOOLEAN* requests_idle) {
  return control<Ep>(handle, [&](Ep& ep) {
    const auto idle = [&](Side side) { return ep.outstanding(side) == 0 ? DAT_TRUE : DAT_FALSE; };
    if (receives_idle != nullptr) *receives_idle = idle(receive_side);
    if (requests_idle != nullptr) *requests_idle = idle(request_side);
    if (state != nullptr) *state = ep.state();
    return DAT_SUCCESS;
  });
}

// Messages arrive in order, so the span of the buffers held is their number.
DAT_RETURN api::ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT* buffers, DAT_COUNT* span) {
  return control<Ep>(handle, [&](Ep& ep) {
    const auto held = static_cast<DAT_COUNT>(ep.outstanding(receive_side));
    if (buffers != nullptr) *buffers = held;
    if (span != nullptr) *span = held;
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard) {
  return control<Ep>(handle, [&](Ep& ep) -> DAT_RETURN {
    if (soft < DAT_WATERMARK_INFINITE) return invalid_argument(2);
    if (hard < DAT_WATERMARK_INFINITE) return invalid_argument(3);
    ep.set_watermarks(soft, hard);
    return DAT_SUCCESS;
  });
}

}  // namespace dapple
