#include "dapl/connections/ep_datagrams.h"

#include "dapl/connections/connection_log.h"
#include "dapl/connections/ep.h"
#include "dapl/events/datagram_event.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
Datagrams::Record::Record(Datagrams& all, uint32_t id, const Remote& remote, bool active)
    : timeout{all.ep_.ia().reactor(), [this] { failed(Ending::unreachable, {}); }},
      all_{all},
      id_{id},
      remote_{remote},
      active_{active} {}

// On the passive side `data` is the connection request's, which Intel MPI reads from this event.
void Datagrams::Record::resolved(std::unique_ptr<Destination> destination, PrivateData data) noexcept {
  data_.assign(data);
  const EvdLocks locks = all_.ep_.lock_evds();
  try {
    std::unique_ptr<Destination>& kept = all_.destinations_[destination->address_handle()];
    kept = std::move(destination);
    report(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
           active_ ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH, kept.get());
  } catch (const std::bad_alloc&) {
    report(DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, nullptr);
  }
}

void Datagrams::Record::failed(Ending ending, PrivateData reason) noexcept {
  data_.assign(reason);
  const bool refused =
      active_ && (ending == Ending::rejected || ending == Ending::refused || ending == Ending::no_listener);
  log_failure({all_.ep_.ia(), remote_, 0, active_, {"verbs"}},
              refused ? "DAT_IB_UD_CONNECTION_REJECT_EVENT" : "DAT_IB_UD_CONNECTION_ERROR_EVENT",
              usual_cause(ending, active_ ? DAT_EP_STATE_ACTIVE_CONNECTION_PENDING
                                          : DAT_EP_STATE_COMPLETION_PENDING));
  const EvdLocks locks = all_.ep_.lock_evds();
  if (refused) {
    report(DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT, nullptr);
  } else {
    report(DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, nullptr);
  }
}

void Datagrams::Record::report(uint32_t number, DAT_IB_EXT_TYPE type,
                               const Destination* destination) noexcept {
  timeout.cancel();
  exchange.reset();
  // As in the peer's own address, there is no port.
  const bool is_ip = remote_.address.as<sockaddr>().sa_family == AF_INET;
  const Address address = is_ip ? ip_address(ip_host(remote_.address)) : remote_.address;
  const bool known = destination != nullptr;
  Event event =
      Event::of(number, DatagramOutcome{.connection = {all_.ep_.handle(), data_.size(), data_.pointer()},
                                        .queue_number = known ? destination->queue_number() : 0,
                                        .record = id_,
                                        .address_start = address.as<uint64_t>()});
  event.extension = {Event::word(type, known ? DAT_OP_SUCCESS : DAT_IB_OP_ERR),
                     known ? reinterpret_cast<uintptr_t>(destination->address_handle()) : 0};
  all_.ep_.connection_evd().push_connection_event(event);
}

template <class Start>
Datagrams::Record& Datagrams::start(const Remote& remote, bool active, Start start_exchange) {
  const uint32_t id = next_id_++;
  Record& record = records_.try_emplace(id, *this, id, remote, active).first->second;
  try {
    record.exchange = start_exchange(record);
  } catch (const std::exception&) {
    records_.erase(id);
    throw;
  }
  return record;
}

void Datagrams::resolve(Link& link, const Remote& remote, DAT_TIMEOUT timeout, PrivateData data) {
  Record& record = start(remote, true,
                         [&](Record& owner) { return ep_.ia().device().resolve(link, owner, remote, data); });
  if (timeout != DAT_TIMEOUT_INFINITE) record.timeout.start(std::chrono::microseconds{timeout});
}

void Datagrams::answer(Link& link, ConnectionRequest& connection_request, const Remote& remote,
                       PrivateData reply) {
  start(remote, false, [&](Record& owner) { return connection_request.answer(link, owner, reply); });
}

void Datagrams::abandon_exchanges(bool report) noexcept {
  for (auto& [id, record] : records_) {
    if (record.exchange && report)
      record.report(DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, nullptr);
    record.exchange.reset();
    record.timeout.cancel();
  }
}

DAT_RETURN Datagrams::free_destination(void* address_handle) noexcept {
  return guarded([&]() -> DAT_RETURN {
    const Queue& requests = ep_.queue(request_side);
    const std::lock_guard guard{requests.evd().lock()};
    const auto found = destinations_.find(address_handle);
    if (found == destinations_.end()) return invalid_argument(3);
    retired_.push_back({nullptr, requests.posted()});
    retired_.back().destination = std::move(found->second);
    destinations_.erase(found);
    retired_.remove_if(
        [&](const Retired& old) { return requests.posted() - old.last_use >= requests.outstanding(); });
    return DAT_SUCCESS;
  });
}

DAT_RETURN Datagrams::free_record(uint64_t id) noexcept {
  const auto found = records_.find(id);
  if (found == records_.end() || found->second.exchange) return invalid_argument(3);
  records_.erase(found);
  return DAT_SUCCESS;
}

DAT_RETURN free_address_handle(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE* address) {
  return control<Ep>(handle, [&](Ep& ep) {
    if (ep.datagrams() == nullptr) return invalid_handle(Ep::role);
    return address == nullptr ? invalid_argument(3) : ep.datagrams()->free_destination(address->ah);
  });
}

DAT_RETURN free_connection_record(DAT_EP_HANDLE handle, DAT_CONTEXT context) {
  return control<Ep>(handle, [&](Ep& ep) {
    return ep.datagrams() == nullptr ? invalid_handle(Ep::role) : ep.datagrams()->free_record(context.as_64);
  });
}

}  // namespace dapple
