// A Device made of two. It tries shared memory first, and listens on both.
#include <algorithm>

#include "base/log.h"
#include "providers/any/choice.h"
#include "providers/any/module.h"
#include "providers/any/parts.h"
#include "providers/any/signpost.h"

namespace dapple::any {
namespace {

bool is_loopback(const Address& address) noexcept {
  return ntohl(ip_host(address).s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// The smaller limits, and the features that both have.
DeviceInfo common_to(const DeviceInfo& local, DeviceInfo remote) {
  for (uint32_t DeviceInfo::*limit :
       {&DeviceInfo::max_endpoints, &DeviceInfo::max_evds, &DeviceInfo::max_evd_length,
        &DeviceInfo::max_zones, &DeviceInfo::max_regions, &DeviceInfo::max_queue_depth,
        &DeviceInfo::max_segments, &DeviceInfo::max_read_segments, &DeviceInfo::max_message_size,
        &DeviceInfo::max_reads_in, &DeviceInfo::max_reads_out, &DeviceInfo::max_connect_data,
        &DeviceInfo::max_accept_data, &DeviceInfo::max_reject_data, &DeviceInfo::mtu,
        &DeviceInfo::max_windows, &DeviceInfo::max_shared_queues, &DeviceInfo::max_shared_depth}) {
    remote.*limit = std::min(remote.*limit, local.*limit);
  }
  // iWARP cannot connect a queue pair to itself, which is how a device lends a buffer.
  if (remote.read_sinks_need_remote_write) remote.max_shared_queues = 0;
  remote.datagrams = false;
  remote.vendor = local.vendor;
  remote.attributes = local.attributes;
  return remote;
}

class JointConnectionRequest final : public ConnectionRequest {
 public:
  JointConnectionRequest(Way way, std::unique_ptr<ConnectionRequest>&& own) noexcept
      : way_{way}, own_{std::move(own)} {}

  [[nodiscard]] Remote remote() const noexcept override { return own_->remote(); }
  [[nodiscard]] PrivateData private_data() const noexcept override { return own_->private_data(); }
  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    return own_->accept(parts_for(way_, spec), reply);
  }
  void reject(PrivateData reason) noexcept override { own_->reject(reason); }

 private:
  Way way_;
  std::unique_ptr<ConnectionRequest> own_;
};

// One transport's listener.
struct Entrance final : ListenerOwner {
  Entrance(Way way, ListenerOwner& owner) noexcept : way{way}, owner{owner} {}

  void arrived(std::unique_ptr<ConnectionRequest> own) noexcept override {
    std::unique_ptr<ConnectionRequest> joint{new (std::nothrow) JointConnectionRequest{way, std::move(own)}};
    if (joint) owner.arrived(std::move(joint));
  }

  Way way;
  ListenerOwner& owner;
  std::unique_ptr<Listener> listener;
};

struct JointListener final : Listener {
  explicit JointListener(ListenerOwner& owner) noexcept
      : local{Way::local, owner}, remote{Way::remote, owner} {}

  Entrance local;
  Entrance remote;
  std::unique_ptr<Listener> signpost;
};

// Without a remote transport, every part is shared memory's own.
class JointDevice final : public Device {
 public:
  JointDevice(Host& host, const AdapterSpec& spec);

  [[nodiscard]] const DeviceInfo& info() const noexcept override { return info_; }

  std::unique_ptr<Zone> create_zone() override {
    if (!choice_.device) return local_.create_zone();
    return std::make_unique<JointZone>(host_, local_, *choice_.device, choice_.kind == Kind::verbs);
  }
  std::unique_ptr<Source> create_source(Lock& lock, uint32_t length) override {
    if (!choice_.device) return local_.create_source(lock, length);
    return std::make_unique<JointSource>(local_, *choice_.device, lock, length);
  }
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override;

 private:
  // librdmacm keeps the low ports for root, and shared memory lets anybody have those qualifiers.
  [[nodiscard]] DAT_CONN_QUAL far_qualifier(DAT_CONN_QUAL qualifier) const noexcept {
    return signposts_ && qualifier < IPPORT_RESERVED ? net::port_for(qualifier) : qualifier;
  }

  Host& host_;
  // First, since a network transport brings the lock of the key table.
  Choice choice_;
  shm::Adapter local_;
  DeviceInfo info_;
  std::optional<Signposts> signposts_;
};

JointDevice::JointDevice(Host& host, const AdapterSpec& spec)
    : host_{host},
      choice_{choose_remote(host, spec)},
      local_{host},
      info_{choice_.device ? common_to(local_.info(), choice_.device->info()) : local_.info()} {
  info_.attributes.emplace_back("REMOTE_TRANSPORT", choice_.name());
  info_.attributes.emplace_back("REMOTE_REASON", choice_.reason);
  local_.report_address(info_.address);
  if (info_.own_atomics) local_.keys().send_atomics_to_device();
  if (choice_.kind == Kind::verbs) signposts_.emplace(host.reactor(), ip_host(info_.address));
  log(Level::info, "%s uses shared memory on this host and %s for other hosts: %s", spec.name.c_str(),
      choice_.name().c_str(), choice_.reason.c_str());
}

// Shared memory listens first, so that a caller on this host who finds the remote listener has missed the
// local one only by a moment.
std::unique_ptr<Listener> JointDevice::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  if (!choice_.device) return local_.listen(qualifier, owner);
  auto joint = std::make_unique<JointListener>(owner);
  joint->local.listener = local_.listen(qualifier, joint->local);
  if (!joint->local.listener) return nullptr;
  if (signposts_) joint->signpost = signposts_->put_up(qualifier);
  if (signposts_ && !joint->signpost) return nullptr;
  joint->remote.listener = choice_.device->listen(far_qualifier(qualifier), joint->remote);
  if (!joint->remote.listener) return nullptr;
  return joint;
}

std::unique_ptr<Link> JointDevice::connect(const LinkSpec& spec, const Remote& remote, PrivateData data) {
  if (!choice_.device) {
    if (!local_.reaches(remote)) {
      spec.owner.explain(
          {while_connecting, "", "the adapter reaches this host only: %s", choice_.reason.c_str()});
    }
    return local_.connect(spec, remote, data);
  }
  if (std::unique_ptr<Link> link = local_.connect_if_listening(parts_for(Way::local, spec), remote, data))
    return link;

  // An RDMA device has no loopback address, and over TCP its port may be another program's.
  Remote far = remote;
  far.qualifier = far_qualifier(remote.qualifier);
  if (signposts_ ? local_.reaches(remote) : is_loopback(remote.address) && !is_loopback(info_.address))
    far.address = info_.address;
  std::unique_ptr<Link> link = choice_.device->connect(parts_for(Way::remote, spec), far, data);
  if (signposts_) signposts_->ask(far, *link, spec.owner);
  return link;
}

}  // namespace

const TransportModule transport_module{[](Host& host, const AdapterSpec& spec) -> std::unique_ptr<Device> {
  return std::make_unique<JointDevice>(host, spec);
}};

}  // namespace dapple::any
