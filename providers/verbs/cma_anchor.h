// From a cma line's instance data to an address, and to the port that carries it.
#pragma once

#include <string>

#include "providers/verbs/port.h"

namespace dapple::verbs::cma {

// An event channel, and an identifier that is bound to the adapter's address and so hears if its device is
// removed.
class Anchor {
 public:
  // An empty `instance` means the first active port that has an address. Throws a Failure.
  static Anchor find(const std::string& instance);

  [[nodiscard]] Owned<rdma_cm_id> new_id(void* context, rdma_port_space space = RDMA_PS_TCP) const;
  // Binds to the adapter's address. Port 0 is any free one.
  [[nodiscard]] bool bind(rdma_cm_id* id, uint16_t port) const noexcept;

  [[nodiscard]] rdma_event_channel* channel() const noexcept { return channel_.get(); }
  [[nodiscard]] in_addr address() const noexcept { return address_; }
  [[nodiscard]] PortName port() const { return {ibv_get_device_name(id_->verbs->device), id_->port_num}; }
  [[nodiscard]] const ibv_gid& gid() const noexcept { return id_->route.addr.addr.ibaddr.sgid; }

 private:
  Anchor();
  static Anchor on_first_port();
  // Returns whether an RDMA port carries `host`.
  bool move_to(in_addr host);

  Owned<rdma_event_channel> channel_;
  Owned<rdma_cm_id> id_;
  in_addr address_{};
};

}  // namespace dapple::verbs::cma
