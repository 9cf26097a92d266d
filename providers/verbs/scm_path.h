// Addressing without a connection manager's help: which GID to use, and the path to a peer.
#pragma once

#include <functional>

#include "providers/verbs/port.h"
#include "providers/verbs/scm_wire.h"

namespace dapple::verbs::scm {

inline constexpr uint32_t first_packet_number = 1;

// Stock always sends from a port's first GID, which on RoCE is link-local and cannot be routed. So a
// caller names that GID and offers a better one. A stock peer answers the first, and Dapple the second.
class Paths {
 public:
  // Throws a Failure if the port has no usable GID, or lacks the partition.
  Paths(const Port& port, in_addr address);

  [[nodiscard]] const ibv_gid& first_gid() const noexcept { return first_.gid; }
  [[nodiscard]] const ibv_gid& best_gid() const noexcept { return best_.gid; }
  [[nodiscard]] uint16_t partition_index() const noexcept { return partition_index_; }

  // Both fill in how this port is reached.
  void describe_in_connection_request(Message& connection_request) const noexcept;
  void describe_in_reply(Message& reply, const Message& connection_request) const noexcept;

  // Takes a new datagram queue pair through its states.
  void start_datagrams(const std::function<void(ibv_qp_attr& attributes, int mask)>& modify) const;

  // Whether packets have a routing header.
  [[nodiscard]] bool is_global() const noexcept;
  [[nodiscard]] ibv_ah_attr route_to(const Message& peer) const noexcept;
  [[nodiscard]] ibv_mtu mtu_to(const Message& peer) const noexcept;

 private:
  [[nodiscard]] const Gid& gid_of(const Message& peer) const noexcept;
  [[nodiscard]] const ibv_gid_entry& local_for(const Gid& remote) const noexcept;

  const Port& port_;
  ibv_gid_entry first_{};
  ibv_gid_entry best_{};
  uint16_t partition_index_ = 0;
};

}  // namespace dapple::verbs::scm
