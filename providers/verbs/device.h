// What the connection managers share: the port, its objects and its asynchronous events.
#pragma once

#include <optional>

#include "dapl/transport/transport.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

class VerbsDevice : public Device {
 public:
  [[nodiscard]] const DeviceInfo& info() const noexcept final { return info_; }
  std::unique_ptr<Zone> create_zone() final;
  std::unique_ptr<Source> create_source(Lock& lock, uint32_t length) final;

  // [adapter], with or without EVD locks: the host hears of these events later.
  void take_async_events() noexcept;
  void lose_device() noexcept;

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  [[nodiscard]] Reactor& reactor() const noexcept { return host_.reactor(); }
  [[nodiscard]] in_addr address() const noexcept { return address_; }
  // To a client, a loopback address means this host, which an adapter knows by its own address.
  [[nodiscard]] in_addr reachable(const Address& peer) const noexcept;

 protected:
  VerbsDevice(Host& host, const AdapterSpec& spec, Port port, in_addr address);

  // For the connection manager to complete.
  DeviceInfo& description() noexcept { return info_; }
  void describe_manager(const char* name, const ibv_gid& gid);

 private:
  void on_event(const ibv_async_event& event) noexcept;
  void tell_host() noexcept;

  Host& host_;
  Port port_;
  bool relaxed_ordering_;
  in_addr address_;
  DeviceInfo info_;
  bool port_lost_ = false;
  bool device_lost_ = false;
  bool loss_reported_ = false;
  bool shared_queue_low_ = false;
  std::optional<Watch> watch_;
  Task telling_;
};

// `instance` is a dat.conf line's first word, and `port_number` its second. An empty one means the first
// active port.
std::unique_ptr<Device> open_cma(Host& host, const AdapterSpec& spec, const std::string& instance);
std::unique_ptr<Device> open_scm(Host& host, const AdapterSpec& spec, const std::string& instance,
                                 uint8_t port_number);
// For `open_scm`, when the variant is ucm. The address may be INADDR_ANY, for none.
std::unique_ptr<Device> open_ucm(Host& host, const AdapterSpec& spec, Port port, in_addr address);

}  // namespace dapple::verbs
