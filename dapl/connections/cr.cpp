#include "dapl/connections/cr.h"

#include "dapl/objects/address_text.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {

void give_back(Ep& ep, bool made_by_provider) noexcept {
  made_by_provider ? ep.ia().destroy(ep) : ep.set_idle_state(DAT_EP_STATE_UNCONNECTED);
}

Cr::~Cr() {
  if (ep_ != nullptr) give_back(*ep_, made_by_provider_);
}

void Cr::take(std::unique_ptr<ConnectionRequest> connection_request, Ep* ep, bool made_by_provider) noexcept {
  connection_request_ = std::move(connection_request);
  remote_ = connection_request_->remote();
  data_.assign(connection_request_->private_data());
  entry_->since = Record::now();
  entry_->qualifier = qualifier_;
  entry_->remote_qualifier = remote_.qualifier;
  set_text(entry_->remote_address, address_text(remote_.address).data());
  record_of(ia()).stir();
  ep_ = ep;
  made_by_provider_ = made_by_provider;
  if (ep == nullptr) return;
  ep->set_idle_state(
      made_by_provider ? DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING : DAT_EP_STATE_PASSIVE_CONNECTION_PENDING,
      remote_, qualifier_);
}

DAT_RETURN Cr::accept(DAT_EP_HANDLE ep_handle, DAT_COUNT size, const void* data) {
  // Exactly one of the connection request and the caller supplies the endpoint.
  Ep* ep = ep_ != nullptr ? ep_ : ia().find<Ep>(ep_handle);
  if (ep == nullptr || (ep_ != nullptr && ep_handle != DAT_HANDLE_NULL)) return invalid_handle(Ep::role);
  PrivateData reply;
  if (const DAT_RETURN refusal = read_private_data(size, data, ia().info().max_accept_data, 3, reply)) {
    return refusal;
  }
  if (ep->is_for_datagrams() != connection_request_->for_datagrams()) return invalid_handle(Ep::role);
  const bool answers_again = ep->is_for_datagrams() && ep->state() == DAT_EP_STATE_CONNECTED;
  const bool is_free = ep->state() == DAT_EP_STATE_UNCONNECTED || ep->may_have_missed_rejection();
  if (ep_ == nullptr && !is_free && !answers_again) return bare(DAT_INVALID_STATE);
  if (const DAT_RETURN refusal = ep->check_ready()) return refusal;

  ep->accept(*connection_request_, remote_, qualifier_, reply);
  ep_ = nullptr;
  ia().counters().count(DCNT_IA_SP_CR_ACCEPTED);
  return DAT_SUCCESS;
}

DAT_RETURN Cr::reject(DAT_COUNT size, const void* data) noexcept {
  PrivateData reason;
  if (const DAT_RETURN refusal = read_private_data(size, data, ia().info().max_reject_data, 2, reason)) {
    return refusal;
  }
  connection_request_->reject(reason);
  ia().counters().count(DCNT_IA_SP_CR_REJECTED);
  return DAT_SUCCESS;
}

DAT_CR_PARAM Cr::describe() noexcept {
  return {.remote_ia_address_ptr = remote_.address.pointer(),
          .remote_port_qual = remote_.qualifier,
          .private_data_size = data_.size(),
          .private_data = data_.pointer(),
          .local_ep_handle = ep_ != nullptr ? ep_->handle() : DAT_HANDLE_NULL};
}

namespace {

template <class Answer>
DAT_RETURN consume(DAT_CR_HANDLE handle, Answer answer) {
  return control<Cr>(handle, [&](Cr& cr) {
    const DAT_RETURN result = answer(cr);
    if (result == DAT_SUCCESS) cr.ia().destroy(cr);
    return result;
  });
}

}  // namespace

DAT_RETURN api::cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep, DAT_COUNT size, void* data) {
  return consume(handle, [&](Cr& cr) { return cr.accept(ep, size, data); });
}

DAT_RETURN api::cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, void* data) {
  return consume(handle, [&](Cr& cr) { return cr.reject(size, data); });
}

DAT_RETURN api::cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK /*mask*/, DAT_CR_PARAM* parameters) {
  return query<Cr>(handle, parameters);
}

}  // namespace dapple
