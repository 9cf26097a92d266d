#include "providers/verbs/scm_path.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "providers/verbs/data_path.h"

namespace dapple::verbs::scm {
namespace {

// Only GIDs of one kind can reach each other.
enum class Kind { none, link_local, global, ipv4 };

Kind kind_of(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  if (IN6_IS_ADDR_UNSPECIFIED(&address)) return Kind::none;
  if (IN6_IS_ADDR_V4MAPPED(&address)) return Kind::ipv4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? Kind::link_local : Kind::global;
}

Gid bytes_of(const ibv_gid_entry& entry) { return std::bit_cast<Gid>(entry.gid); }

std::vector<ibv_gid_entry> gids_of(const Port& port) {
  // The kernel's answer must fit 64 KiB.
  const int most = std::clamp(port.state.gid_tbl_len * port.limits.phys_port_cnt, 1, 2047);
  std::vector<ibv_gid_entry> table(static_cast<size_t>(most));
  const ssize_t count = ibv_query_gid_table(port.context.get(), table.data(), table.size(), 0);
  if (count < 0) throw_exhausted("ibv_query_gid_table", static_cast<int>(-count), DAT_RESOURCE_DEVICE);
  table.resize(static_cast<size_t>(count));
  std::erase_if(table, [&](const ibv_gid_entry& entry) {
    return entry.port_num != port.name.number || entry.gid_index > UINT8_MAX ||
           (port.tuning.gid_index && entry.gid_index != *port.tuning.gid_index);
  });
  return table;
}

// Routable RoCE v2 GIDs come first, and among them the adapter's own address.
int merit(const ibv_gid_entry& entry, in_addr address) {
  const Kind kind = kind_of(bytes_of(entry));
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2 || kind == Kind::link_local) return 0;
  if (kind != Kind::ipv4) return 1;
  return std::memcmp(&entry.gid.raw[12], &address, sizeof address) == 0 ? 3 : 2;
}

}  // namespace

Paths::Paths(const Port& port, in_addr address) : port_{port} {
  const std::vector<ibv_gid_entry> table = gids_of(port);
  if (table.empty() && port.tuning.gid_index) {
    throw Failure{error(DAT_INVALID_PARAMETER), Step::setting,
                  "DAPPLE_GID_INDEX is " + std::to_string(*port.tuning.gid_index) + ", but " +
                      port.name.text() + " has no such GID",
                  "choose one that `ibv_devinfo -v` lists"};
  }
  if (table.empty()) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, port.name.text() + " has no GID",
                  "give its network interface an address"};
  }
  first_ = table.front();
  best_ =
      *std::ranges::max_element(table, {}, [&](const ibv_gid_entry& entry) { return merit(entry, address); });

  if (const uint16_t key = port.tuning.partition_key; key != 0) {
    const int index = ibv_get_pkey_index(port.context.get(), port.name.number, htobe16(key));
    if (index < 0) {
      throw Failure{error(DAT_INVALID_PARAMETER), Step::setting,
                    "DAPL_IB_PKEY names a partition that " + port.name.text() + " is not in",
                    "choose a key from the port's pkeys folder in /sys/class/infiniband"};
    }
    partition_index_ = static_cast<uint16_t>(index);
  }
}

const Gid& Paths::gid_of(const Message& peer) const noexcept {
  const bool usable = kind_of(peer.better_gid) == kind_of(bytes_of(best_));
  return usable ? peer.better_gid : peer.gid;
}

const ibv_gid_entry& Paths::local_for(const Gid& remote) const noexcept {
  return kind_of(remote) == kind_of(bytes_of(best_)) ? best_ : first_;
}

void Paths::describe_in_connection_request(Message& connection_request) const noexcept {
  connection_request.lid = port_.state.lid;
  connection_request.mtu = static_cast<uint8_t>(port_.mtu);
  // Where both are of one kind, the answer could not show which the peer had taken.
  const bool distinct = kind_of(bytes_of(first_)) != kind_of(bytes_of(best_));
  connection_request.gid = bytes_of(distinct ? first_ : best_);
  if (distinct) connection_request.better_gid = bytes_of(best_);
}

void Paths::describe_in_reply(Message& reply, const Message& connection_request) const noexcept {
  reply.lid = port_.state.lid;
  reply.mtu = static_cast<uint8_t>(mtu_to(connection_request));
  reply.gid = bytes_of(local_for(gid_of(connection_request)));
}

void Paths::start_datagrams(const std::function<void(ibv_qp_attr& attributes, int mask)>& modify) const {
  ibv_qp_attr attributes{};
  attributes.pkey_index = partition_index_;
  attributes.port_num = port_.name.number;
  attributes.qkey = datagram_key;
  attributes.sq_psn = first_packet_number;
  attributes.qp_state = IBV_QPS_INIT;
  modify(attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  attributes.qp_state = IBV_QPS_RTR;
  modify(attributes, IBV_QP_STATE);
  attributes.qp_state = IBV_QPS_RTS;
  modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

bool Paths::is_global() const noexcept {
  return port_.is_ethernet() || port_.tuning.global_routing ||
         (port_.state.flags & IBV_QPF_GRH_REQUIRED) != 0;
}

ibv_ah_attr Paths::route_to(const Message& peer) const noexcept {
  ibv_ah_attr route{};
  route.dlid = peer.lid;
  route.sl = port_.tuning.service_level;
  route.port_num = port_.name.number;
  if (is_global()) {
    const Gid& remote = gid_of(peer);
    route.is_global = 1;
    route.grh.dgid = std::bit_cast<ibv_gid>(remote);
    route.grh.sgid_index = static_cast<uint8_t>(local_for(remote).gid_index);
    route.grh.hop_limit = port_.tuning.hop_limit;
    route.grh.traffic_class = port_.tuning.traffic_class;
  }
  return route;
}

// Peers before version 9 do not say, and use 2048 unless told otherwise.
ibv_mtu Paths::mtu_to(const Message& peer) const noexcept {
  if (peer.version >= 9) return std::min(port_.mtu, static_cast<ibv_mtu>(peer.mtu));
  return port_.tuning.mtu ? port_.mtu : std::min(port_.state.active_mtu, IBV_MTU_2048);
}

}  // namespace dapple::verbs::scm
