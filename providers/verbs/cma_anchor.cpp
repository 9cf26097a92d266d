#include "providers/verbs/cma_anchor.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

#include "base/fork.h"
#include "base/network.h"

namespace dapple::verbs::cma {
namespace {

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), own.size() - 1);
  return own.data();
}

std::optional<in_addr> own_host_address() {
  addrinfo wanted{};
  wanted.ai_family = AF_INET;
  addrinfo* found = nullptr;
  if (getaddrinfo(own_host_name().c_str(), nullptr, &wanted, &found) != 0) return std::nullopt;
  const in_addr address = reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr;
  freeaddrinfo(found);
  return address;
}

// No other name is looked up, so a line for an absent interface never waits for a name server.
std::optional<in_addr> address_if_own_host_name(const std::string& name) {
  if (name != own_host_name()) return std::nullopt;
  require_usable_after_fork("getaddrinfo", [] { (void)own_host_address(); });
  return own_host_address();
}

InterfaceAddress interface_of(const std::string& instance) {
  const std::vector<InterfaceAddress> all = interface_addresses();
  auto found = std::ranges::find(all, instance, &InterfaceAddress::name);
  if (found != all.end()) return *found;
  if (if_nametoindex(instance.c_str()) != 0) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address,
                  "the interface " + instance + " has no IPv4 address",
                  "give it one (ip address add), since librdmacm finds peers by address"};
  }

  std::optional<in_addr> address{std::in_place};
  if (inet_pton(AF_INET, instance.c_str(), &*address) != 1) address = address_if_own_host_name(instance);
  if (!address) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::device, "there is no network interface named " + instance,
                  "name the interface of an RDMA port, as `rdma link` lists them"};
  }
  found = std::ranges::find(all, address->s_addr,
                            [](const InterfaceAddress& entry) { return entry.address.s_addr; });
  if (found != all.end()) return *found;
  throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, "no interface has the address " + to_text(*address),
                "name the interface of an RDMA port, as `rdma link` lists them"};
}

}  // namespace

Anchor::Anchor() : channel_{rdma_create_event_channel()} {
  if (!channel_) {
    const int cause = errno;
    if (cause == ENOMEM) throw_exhausted("rdma_create_event_channel", cause);
    require_spare_descriptors();
    require_some_device();
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::device,
                  "cannot open the RDMA connection manager: " + errno_text(cause),
                  "load the rdma_ucm module, and check the rights of /dev/infiniband/rdma_cm"};
  }
  adopt_event_descriptor(channel_->fd);
}

Owned<rdma_cm_id> Anchor::new_id(void* context, rdma_port_space space) const {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel(), &id, context, space) != 0)
    throw_exhausted("rdma_create_id", errno, DAT_RESOURCE_TEP);
  return Owned<rdma_cm_id>{id};
}

bool Anchor::bind(rdma_cm_id* id, uint16_t port) const noexcept {
  sockaddr_in local = socket_address(address_, port);
  return rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)) == 0;
}

bool Anchor::move_to(in_addr host) {
  id_ = new_id(nullptr, RDMA_PS_UDP);  // Datagram ports are numbered apart, so this takes no qualifier.
  address_ = host;
  if (bind(id_.get(), 0)) return id_->verbs != nullptr;
  if (errno == ENOMEM) throw_exhausted("rdma_bind_addr");
  require_spare_descriptors();
  return false;
}

Anchor Anchor::on_first_port() {
  const std::vector<PortName> ports = active_ports();
  const std::vector<InterfaceAddress> interfaces = interface_addresses();
  Anchor anchor;
  for (const PortName& port : ports) {
    for (const InterfaceAddress& interface : interfaces) {
      if (interface.up && !interface.loopback && anchor.move_to(interface.address) && anchor.port() == port)
        return anchor;
    }
  }
  throw Failure{bare(DAT_INVALID_ADDRESS), Step::address,
                ports.front().text() + " is active, but its network interface has no IPv4 address",
                "give it one (ip address add), since librdmacm finds peers by address"};
}

Anchor Anchor::find(const std::string& instance) {
  if (instance.empty()) return on_first_port();
  const InterfaceAddress interface = interface_of(instance);
  if (!interface.up) {
    throw Failure{error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE), Step::port,
                  "the interface " + interface.name + " is down",
                  "bring it up (ip link set " + interface.name + " up)"};
  }
  Anchor anchor;
  if (!anchor.move_to(interface.address)) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::device,
                  "the interface " + interface.name + " has no RDMA device",
                  "name the interface of an RDMA port, as `rdma link` lists them"};
  }
  return anchor;
}

}  // namespace dapple::verbs::cma
