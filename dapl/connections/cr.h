// A connection request, from its arrival until it is accepted, rejected or handed off.
#pragma once

#include <memory>

#include "dapl/connections/ep.h"

namespace dapple {

// Ends a service point's or a connection request's claim on an endpoint.
void give_back(Ep& ep, bool made_by_provider) noexcept;

class Cr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_CR;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_CR;

  Cr(Ia& ia, DAT_CONN_QUAL qualifier) : Object{ia, type}, qualifier_{qualifier} {}
  // Refuses a connection request that is still unanswered, and gives back the endpoint that came with it.
  ~Cr() override;

  // `ep` may be null.
  void take(std::unique_ptr<ConnectionRequest> connection_request, Ep* ep, bool made_by_provider) noexcept;

  // If one of these succeeds, the caller destroys the CR. Otherwise nothing has changed.
  DAT_RETURN accept(DAT_EP_HANDLE ep_handle, DAT_COUNT size, const void* data);
  DAT_RETURN reject(DAT_COUNT size, const void* data) noexcept;
  // A service point takes it from here, for dat_cr_handoff.
  std::unique_ptr<ConnectionRequest>& connection_request() noexcept { return connection_request_; }

  [[nodiscard]] DAT_CR_PARAM describe() noexcept;

 private:
  DAT_CONN_QUAL qualifier_;
  std::unique_ptr<ConnectionRequest> connection_request_;
  Remote remote_;
  PrivateBuffer data_;
  Ep* ep_ = nullptr;
  bool made_by_provider_ = false;
  Recorded<record::ConnectionRequest> entry_{record_of(ia()), handle()};
};

}  // namespace dapple
