// The listening ports of one adapter. They need only the adapter's mutex, so no stray client can hold up the
// transfers of established connections.
#pragma once

#include <map>
#include <memory>

#include "dapl/transport/transport.h"
#include "providers/net/link.h"

namespace dapple::net {

// All calls are [adapter].
class Listeners {
 public:
  explicit Listeners(const Services& services) noexcept : services_{services} {}

  // Null if the qualifier or its port is in use.
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner);

 private:
  class Port;
  class Subscription;

  const Services& services_;
  std::map<uint16_t, std::weak_ptr<Port>> ports_;  // Subscriptions keep them open.
};

}  // namespace dapple::net
