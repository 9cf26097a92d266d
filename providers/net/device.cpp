#include "providers/net/device.h"

#include "base/settings.h"
#include "providers/net/engine.h"
#include "providers/net/interface.h"
#include "providers/net/link.h"
#include "providers/net/listener.h"
#include "providers/net/memory.h"
#include "providers/net/random.h"

namespace dapple::net {
namespace {

std::chrono::seconds silence_limit() {
  return std::chrono::seconds{number_setting("DAPPLE_NET_TIMEOUT", 3, 600).value_or(25)};
}

DeviceInfo describe(const InterfaceAddress& interface, std::string vendor) {
  DeviceInfo info;
  info.name = interface.name;
  info.vendor = std::move(vendor);
  info.address = ip_address(interface.address);

  info.max_endpoints = info.max_evds = info.max_zones = info.max_shared_queues = 1U << 20;
  info.max_evd_length = 1U << 22;
  info.max_regions = info.max_windows = 1U << 24;
  info.max_region_size = uint64_t{1} << 47;
  info.max_queue_depth = info.max_shared_depth = 1U << 16;
  info.max_segments = info.max_read_segments = most_segments;
  info.max_message_size = most_transfer;
  info.max_reads_in = info.max_reads_out = most_unanswered;
  info.max_connect_data = info.max_accept_data = info.max_reject_data = most_greeting_data;
  info.mtu = most_inline;
  info.one_link_windows = info.invalidation = info.atomics = info.immediate_data = info.zero_based = true;
  return info;
}

class NetDevice final : public Device {
 public:
  NetDevice(Host& host, std::optional<Key> key, DeviceInfo info, std::unique_ptr<Medium> medium)
      : info_{std::move(info)},
        medium_{std::move(medium)},
        engine_{host.reactor(), host.keys(), *medium_},
        services_{{host.reactor(), ip_host(info_.address), medium_->name(), silence_limit(),
                   random_value<uint64_t>(), std::move(key), random_value<Greeting::Nonce>()},
                  *medium_,
                  engine_},
        listeners_{services_} {}

  [[nodiscard]] const DeviceInfo& info() const noexcept override { return info_; }

  std::unique_ptr<Zone> create_zone() override { return std::make_unique<NetZone>(engine_, key_maker_); }

  std::unique_ptr<Source> create_source(Lock& lock, uint32_t /*length*/) override {
    return std::make_unique<NetSource>(engine_, lock);
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override {
    return listeners_.listen(qualifier, owner);
  }

  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override {
    auto link = std::make_unique<NetLink>(services_, spec);
    link->connect(remote, data);
    return link;
  }

 private:
  DeviceInfo info_;
  std::unique_ptr<Medium> medium_;
  Engine engine_;
  KeyMaker key_maker_;
  Services services_;
  Listeners listeners_;
};

}  // namespace

std::unique_ptr<Device> make_device(Host& host, const AdapterSpec& spec, const InterfaceAddress& interface,
                                    std::string vendor, std::unique_ptr<Medium> medium) {
  std::optional<Key> key;
  if (spec.needs_key || text_setting("DAPPLE_KEY_FILE")) key = load_key();
  DeviceInfo info = describe(interface, std::move(vendor));
  info.choice = why_chosen(interface, spec.instance_data);
  return std::make_unique<NetDevice>(host, std::move(key), std::move(info), std::move(medium));
}

}  // namespace dapple::net
