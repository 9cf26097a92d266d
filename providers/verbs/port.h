// One port of an open verbs device, and what is known about it. Constant once made.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/cpu.h"
#include "base/reactor.h"
#include "providers/verbs/hca.h"
#include "providers/verbs/owned.h"
#include "providers/verbs/tuning.h"

namespace dapple::verbs {

struct PortName {
  std::string device;
  uint8_t number = 1;

  [[nodiscard]] std::string text() const { return "port " + std::to_string(number) + " of " + device; }
  bool operator==(const PortName&) const = default;
};

// Never empty: throws a Failure if the host has no device, or no port is up.
std::vector<PortName> active_ports();

// Call this before blaming a device: the libraries also report it as absent when they run out of descriptors.
void require_spare_descriptors();

// Throws a Failure if the host has no device.
void require_some_device();

// For steps that the device takes by itself, in microseconds unless it has failed.
template <class Done>
bool await_device(Done done, Clock::duration patience = std::chrono::seconds{2}) noexcept {
  const Clock::time_point deadline = Clock::now() + patience;
  for (Backoff backoff; !done(); backoff.wait()) {
    if (Clock::now() > deadline) return done();
  }
  return true;
}

struct Port {
  // Throws a Failure unless the port exists and is active.
  Port(PortName port_name, const Tuning& settings);

  [[nodiscard]] bool is_ethernet() const noexcept { return state.link_layer == IBV_LINK_LAYER_ETHERNET; }
  [[nodiscard]] bool is_iwarp() const noexcept {
    return context->device->transport_type == IBV_TRANSPORT_IWARP;
  }
  [[nodiscard]] bool has(unsigned capabilities) const noexcept {
    return (limits.device_cap_flags & capabilities) != 0;
  }

  PortName name;
  Tuning tuning;
  // Each adapter has a context of its own, and so its own asynchronous events.
  Owned<ibv_context> context;
  Owned<ibv_cq> placeholder;  // See Quirks::mistakes_one_mapping.
  ibv_device_attr limits{};
  ibv_port_attr state{};
  Hca hca;  // The row, less what this device turns out to lack.
  Quirks quirks;
  bool type_2_windows = false;
  ibv_mtu mtu = IBV_MTU_256;
};

}  // namespace dapple::verbs
