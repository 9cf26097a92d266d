#include "providers/verbs/module.h"

#include <charconv>

#include "base/fork.h"
#include "base/interface_name.h"
#include "providers/verbs/device.h"
#include "providers/verbs/owned.h"
#include "providers/verbs/rdma_core.h"

namespace dapple::verbs {
namespace {

void take_libibverbs_lock() {
  load_libibverbs();
  const Owned<ibv_device*> devices{ibv_get_device_list(nullptr)};
}

void take_librdmacms_lock() {
  load_librdmacm();
  const Owned<rdma_event_channel> channel{rdma_create_event_channel()};
  rdma_cm_id* id = nullptr;
  if (channel && rdma_create_id(channel.get(), &id, nullptr, RDMA_PS_TCP) == 0) rdma_destroy_id(id);
}

// Instance data is "DEVICE PORT". For librdmacm the device is a network interface and the port is unused.
std::unique_ptr<Device> open(Host& host, const AdapterSpec& spec) {
  const std::string& data = spec.instance_data;
  const size_t blank = data.find(' ');
  const std::string instance = data.substr(0, blank);
  require_usable_after_fork("libibverbs", take_libibverbs_lock);
  load_libibverbs();
  if (spec.variant != "scm" && spec.variant != "ucm") {
    require_usable_after_fork("librdmacm", take_librdmacms_lock);
    load_librdmacm();
    return open_cma(host, spec, real_interface_name(instance));
  }

  uint8_t port = 1;
  if (blank != std::string::npos) {
    const char* end = data.data() + data.size();
    const auto [stop, problem] = std::from_chars(data.data() + blank + 1, end, port);
    if (problem != std::errc{} || stop != end) {
      throw Failure{error(DAT_INVALID_PARAMETER), Step::line,
                    "the instance data \"" + data + "\" has no port number",
                    "write a device and a port, as in \"mlx5_0 1\""};
    }
  }
  return open_scm(host, spec, instance, port);
}

}  // namespace

const TransportModule transport_module{open};

}  // namespace dapple::verbs
