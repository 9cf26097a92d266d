#include "providers/verbs/device.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/log.h"
#include "base/network.h"
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/shared_queue.h"
#include "providers/verbs/sizing.h"

namespace dapple::verbs {
namespace {

// As stock prints a GUID or a GID: groups of four hexadecimal digits.
std::string in_groups(const void* data, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  std::string text;
  for (size_t index = 0; index < size; index += 2) {
    std::array<char, 8> group{};
    std::snprintf(group.data(), group.size(), index == 0 ? "%02x%02x" : ":%02x%02x", bytes[index],
                  bytes[index + 1]);
    text += group.data();
  }
  return text;
}

uint32_t count(int limit) { return static_cast<uint32_t>(std::max(limit, 0)); }

DeviceInfo describe(const Port& port, in_addr address) {
  const ibv_device_attr& limits = port.limits;
  DeviceInfo info;
  info.name = port.name.device;
  std::array<char, 32> vendor{};
  std::snprintf(vendor.data(), vendor.size(), "%#08x, part %#06x", limits.vendor_id, limits.vendor_part_id);
  info.vendor = vendor.data();
  info.hardware_version = limits.hw_ver;
  char* rest = nullptr;
  info.firmware_version = std::strtoull(limits.fw_ver, &rest, 10) << 32;
  if (*rest == '.') info.firmware_version |= static_cast<uint32_t>(std::strtoul(rest + 1, nullptr, 10));
  info.address = ip_address(address);

  info.max_endpoints = count(limits.max_qp);
  info.max_evds = count(limits.max_cq);
  // Neither is bound by the device: an EVD may have several CQs, and work waits for room in a queue pair.
  info.max_evd_length = std::max(count(limits.max_cqe), 1U << 20);
  info.max_queue_depth = std::min(port.tuning.max_depth, 1U << 20);
  // But iWARP does not repeat a send that has found no receive.
  if (port.is_iwarp()) info.max_queue_depth = std::min(info.max_queue_depth, count(limits.max_qp_wr));
  info.max_zones = count(limits.max_pd);
  info.max_regions = count(limits.max_mr);
  info.max_region_size = limits.max_mr_size;
  info.max_segments = info.max_read_segments = segment_limit(limits, port.quirks);
  constexpr uint32_t longest_message = 1U << 31;  // InfiniBand's limit. siw reports -1.
  info.max_message_size = std::clamp(port.state.max_msg_sz, port.quirks.true_message_size, longest_message);
  info.max_reads_in = count(limits.max_qp_rd_atom);
  info.max_reads_out = count(limits.max_qp_init_rd_atom);
  info.mtu = bytes_of(port.mtu);

  info.max_windows = count(port.hca.windows ? limits.max_mw : limits.max_mr);
  info.one_link_windows = port.type_2_windows;
  info.invalidation = port.type_2_windows;
  info.max_shared_queues = count(limits.max_srq);
  info.max_shared_depth = shared_capacity(port);
  info.sharing_across_zones = !port.quirks.srq_uses_qp_domain;
  info.atomics = port.hca.atomics;
  info.own_atomics = info.atomics && limits.atomic_cap != IBV_ATOMIC_GLOB;
  info.immediate_data = !port.is_iwarp();
  info.read_sinks_need_remote_write = port.is_iwarp();
  info.pins_memory = true;
  info.zero_based = !port.quirks.ignores_device_address;
  return info;
}

}  // namespace

VerbsDevice::VerbsDevice(Host& host, const AdapterSpec& spec, Port port, in_addr address)
    : host_{host},
      port_{std::move(port)},
      relaxed_ordering_{spec.relaxed_ordering},
      address_{address},
      info_{describe(port_, address)},
      telling_{host.reactor(), [this] { tell_host(); }} {
  watch_.emplace(reactor(), port_.context->async_fd, EPOLLIN, [this](uint32_t events) {
    take_async_events();
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) lose_device();
  });
  log(Level::info, "%s is %s, at %s, with the %s table", spec.name.c_str(), port_.name.text().c_str(),
      to_text(address).c_str(), std::string{port_.hca.name}.c_str());
}

void VerbsDevice::describe_manager(const char* name, const ibv_gid& gid) {
  info_.attributes = {
      {"DAT_IB_PROVIDER_NAME", name},
      {"DAT_IB_DEVICE_NAME", port_.name.device},
      {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
      {"DAT_IB_NODE_GUID", in_groups(&port_.limits.node_guid, sizeof port_.limits.node_guid)},
      {"DAT_IB_GID", in_groups(gid.raw, sizeof gid.raw)},
      {"DAT_IB_PORT_STATUS", "ACTIVE"},
      {"DAT_IB_PORT_NUMBER", std::to_string(port_.name.number)},
      {"DAPPLE_HCA", std::string{port_.hca.name}},
  };
}

std::unique_ptr<Zone> VerbsDevice::create_zone() {
  return std::make_unique<Domain>(port_, host_.keys(), relaxed_ordering_);
}

std::unique_ptr<Source> VerbsDevice::create_source(Lock& lock, uint32_t length) {
  return std::make_unique<CompletionSource>(port_, reactor(), lock, length);
}

in_addr VerbsDevice::reachable(const Address& peer) const noexcept {
  const in_addr host = ip_host(peer);
  return ntohl(host.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? address() : host;
}

void VerbsDevice::take_async_events() noexcept {
  ibv_async_event event{};
  while (ibv_get_async_event(port_.context.get(), &event) == 0) {
    on_event(event);
    ibv_ack_async_event(&event);
  }
  if (errno == EIO) lose_device();
}

void VerbsDevice::on_event(const ibv_async_event& event) noexcept {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      if (auto* pair = static_cast<QueuePair*>(event.element.qp->qp_context))
        pair->on_async_event(event.event_type);
      break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      if (auto* shared = static_cast<SharedReceives*>(event.element.srq->srq_context))
        shared->on_limit_event();
      shared_queue_low_ = true;
      telling_.schedule();
      break;
    case IBV_EVENT_PORT_ERR:
      if (event.element.port_num != port_.name.number) break;
      log(Level::error, "port %d of %s went down", event.element.port_num, port_.name.device.c_str());
      port_lost_ = true;
      telling_.schedule();
      break;
    case IBV_EVENT_DEVICE_FATAL: lose_device(); break;
    // The device also fails each queue pair that depends on these.
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
      log(Level::error, "%s: %s", port_.name.device.c_str(), ibv_event_type_str(event.event_type));
      break;
    default: log(Level::info, "%s: %s", port_.name.device.c_str(), ibv_event_type_str(event.event_type));
  }
}

void VerbsDevice::lose_device() noexcept {
  if (std::exchange(device_lost_, true)) return;
  log(Level::error, "%s has failed or been removed", port_.name.device.c_str());
  telling_.schedule();
}

void VerbsDevice::tell_host() noexcept {
  if (std::exchange(shared_queue_low_, false)) host_.shared_queue_low();
  if (std::exchange(port_lost_, false)) host_.device_failed(false);
  if (device_lost_ && !std::exchange(loss_reported_, true)) {
    watch_.reset();
    host_.device_failed(true);
  }
}

}  // namespace dapple::verbs
