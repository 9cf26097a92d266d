// Listening. It has a libfabric fabric of its own, so that it needs only the adapter's mutex and no stray
// client can hold up the transfers of established connections.
#pragma once

#include <memory>

#include "dapl/transport.h"
#include "providers/fabric/link.h"

namespace dapple::fabric {

class Gate;

// All calls are [adapter].
class Listeners {
 public:
  explicit Listeners(const Services& services) noexcept : services_{services} {}

  // Null if the qualifier or its port is in use.
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner);

 private:
  const Services& services_;
  std::weak_ptr<Gate> gate_;  // Listeners and requests keep it open.
};

}  // namespace dapple::fabric
