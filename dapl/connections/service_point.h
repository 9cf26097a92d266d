// Public, reserved and common service points: one listener, three ways to find the endpoint.
#pragma once

#include <memory>
#include <optional>

#include "dapl/events/evd.h"

namespace dapple {

class Ep;

class ServicePoint : public Object, private ListenerOwner {
 public:
  ~ServicePoint() override;

  [[nodiscard]] DAT_CONN_QUAL qualifier() const noexcept { return qualifier_; }
  // Takes the connection request and raises its event, unless the backlog is full or this point is spent.
  [[nodiscard]] bool offer(std::unique_ptr<ConnectionRequest>& connection_request);

 protected:
  // Without a qualifier it picks a free one. Throws a Failure.
  ServicePoint(Ia& ia, DAT_HANDLE_TYPE type, Evd& evd, std::optional<DAT_CONN_QUAL> qualifier);

  // The endpoint that comes with a connection request, if any.
  struct Offered {
    Ep* ep = nullptr;
    bool made_by_provider = false;
  };
  [[nodiscard]] virtual bool spent() const noexcept { return false; }
  virtual Offered offer_endpoint() { return {}; }
  Ep& make_endpoint();

  Use<Evd> evd_;

 private:
  void listen_on_any();
  void arrived(std::unique_ptr<ConnectionRequest> connection_request) noexcept override;

  DAT_CONN_QUAL qualifier_ = 0;
  std::unique_ptr<Listener> listener_;
  Recorded<record::Listener> entry_{record_of(ia()), handle()};
};

}  // namespace dapple
