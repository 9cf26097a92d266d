#include "dapl/connections/service_point.h"

#include <unistd.h>

#include "base/log.h"
#include "base/network.h"
#include "dapl/connections/cr.h"
#include "dapl/connections/ep.h"
#include "dapl/connections/ep_attributes.h"
#include "dapl/events/datagram_event.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

[[noreturn]] void refuse_qualifier(DAT_RETURN code, DAT_CONN_QUAL qualifier) {
  throw Failure{code, Step::address, "qualifier " + std::to_string(qualifier) + " is in use"};
}

}  // namespace

ServicePoint::ServicePoint(Ia& ia, DAT_HANDLE_TYPE type, Evd& evd, std::optional<DAT_CONN_QUAL> qualifier)
    : Object{ia, type}, evd_{&evd}, qualifier_{qualifier.value_or(0)} {
  if (!qualifier) {
    listen_on_any();
  } else if (ia.service_points.contains(qualifier_)) {
    refuse_qualifier(error(DAT_CONN_QUAL_IN_USE), qualifier_);
  } else {
    listener_ = ia.device().listen(qualifier_, *this);
    // Stock derives this case from errno, and Intel MPI compares it as it is.
    if (!listener_) refuse_qualifier(bare(DAT_CONN_QUAL_IN_USE), qualifier_);
  }
  ia.service_points.emplace(qualifier_, this);
  ia.counters().count(DCNT_IA_CM_LISTEN);
  entry_->qualifier = qualifier_;
}

ServicePoint::~ServicePoint() { ia().service_points.erase(qualifier_); }

// The range fits a port, where Open MPI keeps it, and lies below the kernel's ephemeral ports.
void ServicePoint::listen_on_any() {
  constexpr uint64_t first = 12000;
  constexpr uint64_t count = 19000;
  const auto start = static_cast<uint64_t>(Clock::now().time_since_epoch().count() / 64 + getpid());
  for (uint64_t tried = 0; tried < count && !listener_; ++tried) {
    qualifier_ = first + (start + tried) % count;
    if (!ia().service_points.contains(qualifier_)) listener_ = ia().device().listen(qualifier_, *this);
  }
  if (!listener_) throw Failure{error(DAT_CONN_QUAL_UNAVAILABLE), Step::address, "no qualifier is free"};
}

Ep& ServicePoint::make_endpoint() {
  return ia().create<Ep>(EpSetup{.attributes = default_attributes(ia().info())}, nullptr);
}

bool ServicePoint::offer(std::unique_ptr<ConnectionRequest>& connection_request) {
  {
    const std::lock_guard guard{evd_->lock()};
    if (spent() || evd_->at_capacity()) return false;
  }
  const bool for_datagrams = connection_request->for_datagrams();
  Cr& cr = ia().create<Cr>(qualifier_);
  try {
    const Offered offered = offer_endpoint();
    cr.take(std::move(connection_request), offered.ep, offered.made_by_provider);
  } catch (const std::exception&) {
    ia().destroy(cr);
    throw;
  }
  const DAT_CR_ARRIVAL_EVENT_DATA arrival{.sp_handle = {handle()},
                                          .local_ia_address_ptr = ia().address(),
                                          .conn_qual = qualifier_,
                                          .cr_handle = cr.handle(),
                                          .truncate_flag = DAT_FALSE};
  ia().counters().count(DCNT_IA_SP_CR);
  Event event = Event::of(DAT_CONNECTION_REQUEST_EVENT, arrival);
  if (for_datagrams) mark_as_for_datagrams(event);
  const std::lock_guard guard{evd_->lock()};
  evd_->push(event, true);
  return true;
}

void ServicePoint::arrived(std::unique_ptr<ConnectionRequest> connection_request) noexcept {
  ia().counters().count(DCNT_IA_CM_REQ_RX);
  (void)guarded([&] { return offer(connection_request) ? DAT_RETURN{DAT_SUCCESS} : error(DAT_QUEUE_FULL); });
  if (!connection_request) return;
  ia().counters().count(DCNT_IA_CM_ERR_REJ_TX);
  log(Level::warning, "qualifier %llu refused a connection request: %s",
      static_cast<unsigned long long>(qualifier_),
      spent() ? "its reserved endpoint is taken" : "there is no room for it");
}

namespace {

class Psp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_PSP;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_PSP;

  Psp(Ia& ia, Evd& evd, std::optional<DAT_CONN_QUAL> qualifier, DAT_PSP_FLAGS flags)
      : ServicePoint{ia, type, evd, qualifier}, flags_{flags} {}

  [[nodiscard]] DAT_PSP_PARAM describe() const noexcept {
    return {ia().handle(), qualifier(), evd_.handle(), flags_};
  }

 private:
  Offered offer_endpoint() override {
    return flags_ == DAT_PSP_PROVIDER_FLAG ? Offered{&make_endpoint(), true} : Offered{};
  }

  DAT_PSP_FLAGS flags_;
};

// As in stock, it stays valid after its one connection request.
class Rsp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_RSP;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_RSP;

  Rsp(Ia& ia, Evd& evd, DAT_CONN_QUAL qualifier, Ep* ep)
      : ServicePoint{ia, type, evd, qualifier},
        reserved_{ep != nullptr ? ep : &make_endpoint(), ep == nullptr},
        ep_handle_{reserved_.ep->handle()} {
    reserved_.ep->set_idle_state(DAT_EP_STATE_RESERVED, {}, qualifier);
  }
  ~Rsp() override {
    if (!spent()) give_back(*reserved_.ep, reserved_.made_by_provider);
  }

  [[nodiscard]] DAT_RSP_PARAM describe() const noexcept {
    return {ia().handle(), qualifier(), evd_.handle(), ep_handle_};
  }

 private:
  [[nodiscard]] bool spent() const noexcept override { return reserved_.ep == nullptr; }
  Offered offer_endpoint() override { return std::exchange(reserved_, {}); }

  Offered reserved_;
  DAT_EP_HANDLE ep_handle_;
};

class Csp final : public ServicePoint {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_CSP;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_CSP;

  // As with a socket, port 0 asks for any.
  Csp(Ia& ia, Evd& evd, const DAT_COMM& comm, const Address& address)
      : ServicePoint{ia, type, evd,
                     ip_port(address) != 0 ? std::optional<DAT_CONN_QUAL>{ip_port(address)} : std::nullopt},
        comm_{comm},
        address_{ip_address(ip_host(address), static_cast<uint16_t>(qualifier()))} {}

  [[nodiscard]] DAT_CSP_PARAM describe() noexcept {
    return {ia().handle(), &comm_, address_.pointer(), evd_.handle()};
  }

 private:
  DAT_COMM comm_;
  Address address_;
};

template <class Body>
DAT_RETURN with_cr_evd(DAT_IA_HANDLE ia_handle, DAT_EVD_HANDLE evd_handle, Body body) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    Evd* evd = ia.find<Evd>(evd_handle);
    if (evd == nullptr || !evd->takes(DAT_EVD_CR_FLAG)) return invalid_handle(DAT_INVALID_HANDLE_EVD_CR);
    return body(ia, *evd);
  });
}

// With `chosen`, any free qualifier will do, and is written there.
DAT_RETURN create_psp(DAT_IA_HANDLE ia_handle, std::optional<DAT_CONN_QUAL> qualifier, DAT_CONN_QUAL* chosen,
                      DAT_EVD_HANDLE evd_handle, DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* handle) {
  return with_cr_evd(ia_handle, evd_handle, [&](Ia& ia, Evd& evd) -> DAT_RETURN {
    if (!qualifier && chosen == nullptr) return invalid_argument(2);
    if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG) return invalid_argument(4);
    if (handle == nullptr) return invalid_argument(5);
    const Psp& psp = ia.create<Psp>(evd, qualifier, flags);
    *handle = psp.handle();
    if (qualifier) return DAT_SUCCESS;
    *chosen = psp.qualifier();
    ia.counters().count(DCNT_IA_PSP_CREATE_ANY);
    return DAT_SUCCESS;
  });
}

}  // namespace

DAT_RETURN api::psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                           DAT_PSP_HANDLE* handle) {
  return create_psp(ia, qualifier, nullptr, evd, flags, handle);
}

DAT_RETURN api::psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                               DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* handle) {
  return create_psp(ia, std::nullopt, qualifier, evd, flags, handle);
}

DAT_RETURN api::rsp_create(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                           DAT_EVD_HANDLE evd_handle, DAT_RSP_HANDLE* handle) {
  return with_cr_evd(ia_handle, evd_handle, [&](Ia& ia, Evd& evd) -> DAT_RETURN {
    Ep* ep = ia.find<Ep>(ep_handle);
    if (ep == nullptr && ep_handle != DAT_HANDLE_NULL) return invalid_handle(Ep::role);
    if (handle == nullptr) return invalid_argument(5);
    if (ep != nullptr && ep->state() != DAT_EP_STATE_UNCONNECTED) return ep->wrong_state();
    *handle = ia.create<Rsp>(evd, qualifier, ep).handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::csp_create(DAT_IA_HANDLE ia_handle, DAT_COMM* comm, DAT_IA_ADDRESS_PTR given_address,
                           DAT_EVD_HANDLE evd_handle, DAT_CSP_HANDLE* handle) {
  return with_cr_evd(ia_handle, evd_handle, [&](Ia& ia, Evd& evd) -> DAT_RETURN {
    Address address;
    if (comm == nullptr) return invalid_argument(2);
    if (given_address == nullptr || parse_ip_address(given_address, address) != DAT_SUCCESS)
      return invalid_argument(3);
    if (handle == nullptr) return invalid_argument(5);
    if (!is_supported(*comm)) return error(DAT_COMM_NOT_SUPPORTED);
    *handle = ia.create<Csp>(evd, *comm, address).handle();
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier) {
  return control<Cr>(handle, [&](Cr& cr) -> DAT_RETURN {
    Ia& ia = cr.ia();
    const auto found = ia.service_points.find(qualifier);
    if (found == ia.service_points.end() || !found->second->offer(cr.connection_request()))
      return invalid_argument(2);
    ia.destroy(cr);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK /*mask*/, DAT_PSP_PARAM* parameters) {
  return query<Psp>(handle, parameters);
}

DAT_RETURN api::rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK /*mask*/, DAT_RSP_PARAM* parameters) {
  return query<Rsp>(handle, parameters);
}

DAT_RETURN api::csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK /*mask*/, DAT_CSP_PARAM* parameters) {
  return query<Csp>(handle, parameters);
}

DAT_RETURN api::psp_free(DAT_PSP_HANDLE handle) { return free_unless_used<Psp>(handle, DAT_NO_SUBTYPE); }
DAT_RETURN api::rsp_free(DAT_RSP_HANDLE handle) { return free_unless_used<Rsp>(handle, DAT_NO_SUBTYPE); }
DAT_RETURN api::csp_free(DAT_CSP_HANDLE handle) { return free_unless_used<Csp>(handle, DAT_NO_SUBTYPE); }

}  // namespace dapple
