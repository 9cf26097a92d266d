#include "providers/verbs/port.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <span>

namespace dapple::verbs {
namespace {

class DeviceList {
 public:
  DeviceList() : list_{ibv_get_device_list(&count_)} {
    if (!list_ && errno == ENOMEM) throw_exhausted("ibv_get_device_list");
    if (!list_ || count_ == 0) {
      require_spare_descriptors();
      throw Failure{bare(DAT_INTERNAL_ERROR), Step::device, "this host has no RDMA device",
                    "load the adapter's kernel driver and install ibverbs-providers, or use dapple-shm or "
                    "dapple-net"};
    }
  }

  [[nodiscard]] std::span<ibv_device*> devices() const { return {list_.get(), static_cast<size_t>(count_)}; }

 private:
  int count_ = 0;
  Owned<ibv_device*> list_;
};

Owned<ibv_context> open(ibv_device* device) {
  Owned<ibv_context> context{ibv_open_device(device)};
  if (!context) {
    const int cause = errno;
    if (cause == ENOMEM) throw_exhausted("ibv_open_device", cause);
    require_spare_descriptors();
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::device,
                  std::string{"cannot open "} + ibv_get_device_name(device) + ": " + errno_text(cause),
                  "check that this user may read and write /dev/infiniband/uverbs*"};
  }
  close_in_forked_child(context->cmd_fd, true);
  adopt_event_descriptor(context->async_fd);
  return context;
}

Owned<ibv_context> open(const std::string& name) {
  const DeviceList list;
  std::string others;
  for (ibv_device* device : list.devices()) {
    if (name == ibv_get_device_name(device)) return open(device);
    others += std::string{others.empty() ? "" : ", "} + ibv_get_device_name(device);
  }
  throw Failure{bare(DAT_INTERNAL_ERROR), Step::device, "there is no RDMA device named " + name,
                "this host has " + others};
}

ibv_device_attr limits_of(ibv_context* context) {
  ibv_device_attr limits{};
  if (const int cause = ibv_query_device(context, &limits)) {
    throw_exhausted("ibv_query_device", cause, DAT_RESOURCE_DEVICE);
  }
  return limits;
}

ibv_port_attr state_of(ibv_context* context, uint8_t port) {
  ibv_port_attr state{};
  if (const int cause = ibv_query_port(context, port, &state)) {
    throw_exhausted("ibv_query_port", cause, DAT_RESOURCE_DEVICE);
  }
  return state;
}

Failure inactive(const PortName& name, ibv_port_state state) {
  const DAT_RETURN code = error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
  if (state == IBV_PORT_INIT || state == IBV_PORT_ARMED) {
    return {code, Step::port, name.text() + " has a link but is not active",
            "start a subnet manager, such as opensm"};
  }
  return {code, Step::port, name.text() + " is down",
          "check its cable, and that its network interface is up"};
}

// Only some releases of Soft-RoCE's library do this, so find out on a CQ that holds one flushed receive. If
// the failed call has ended the batch, ending it again steps past the CQ's end, and it no longer seems empty.
bool failed_next_poll_ends_batch(const Port& port) {
  ibv_context* context = port.context.get();
  const auto domain = own(ibv_alloc_pd(context), "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN);
  ibv_cq_init_attr_ex size{};
  size.cqe = 4;
  ibv_cq_ex* cq = ibv_create_cq_ex(context, &size);
  if (cq == nullptr && errno == EOPNOTSUPP) return false;
  const auto plain = own(ibv_cq_ex_to_cq(cq), "ibv_create_cq_ex", DAT_RESOURCE_TEVD);

  ibv_qp_init_attr shape{};
  shape.send_cq = shape.recv_cq = plain.get();
  shape.cap.max_send_wr = shape.cap.max_recv_wr = shape.cap.max_send_sge = shape.cap.max_recv_sge = 1;
  shape.qp_type = IBV_QPT_RC;
  const auto qp = own(ibv_create_qp(domain.get(), &shape), "ibv_create_qp", DAT_RESOURCE_TEP);
  const auto enter = [&](ibv_qp_state state, int mask) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    attributes.port_num = port.name.number;
    return ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | mask) == 0;
  };
  ibv_recv_wr receive{};
  ibv_recv_wr* refused = nullptr;
  ibv_poll_cq_attr poll{};
  if (!enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ||
      ibv_post_recv(qp.get(), &receive, &refused) != 0 || !enter(IBV_QPS_ERR, 0) ||
      !await_device([&] { return ibv_start_poll(cq, &poll) == 0; })) {
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::device, port.name.device + " did not flush a receive"};
  }
  ibv_next_poll(cq);
  ibv_end_poll(cq);
  const bool overshot = ibv_start_poll(cq, &poll) == 0;
  if (overshot) ibv_end_poll(cq);
  return overshot;
}

}  // namespace

void adopt_event_descriptor(int fd) {
  if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) throw_exhausted("fcntl");
  close_in_forked_child(fd, true);
}

void require_spare_descriptors() {
  std::array<Fd, 4> trial;
  for (Fd& fd : trial) fd = Fd::checked(eventfd(0, EFD_CLOEXEC), "looking for RDMA devices");
}

void require_some_device() { const DeviceList list; }

std::vector<PortName> active_ports() {
  const DeviceList list;
  std::vector<PortName> active;
  std::optional<Failure> first_failure;
  for (ibv_device* device : list.devices()) {
    try {
      const Owned<ibv_context> context = open(device);
      const unsigned count = limits_of(context.get()).phys_port_cnt;
      for (unsigned number = 1; number <= count; ++number) {
        const PortName name{ibv_get_device_name(device), static_cast<uint8_t>(number)};
        const ibv_port_state state = state_of(context.get(), name.number).state;
        if (state == IBV_PORT_ACTIVE) {
          active.push_back(name);
        } else if (!first_failure) {
          first_failure = inactive(name, state);
        }
      }
    } catch (const Failure& failure) {
      if (!first_failure) first_failure = failure;
    }
  }
  if (!active.empty()) return active;
  throw first_failure.value_or(Failure{bare(DAT_INTERNAL_ERROR), Step::port, "no RDMA device has a port"});
}

Port::Port(PortName port_name, const Tuning& settings)
    : name{std::move(port_name)},
      tuning{settings},
      context{open(name.device)},
      limits{limits_of(context.get())} {
  if (name.number == 0 || name.number > limits.phys_port_cnt) {
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::port, "there is no " + name.text(),
                  "its ports are numbered from 1 to " + std::to_string(limits.phys_port_cnt)};
  }
  state = state_of(context.get(), name.number);
  if (state.state != IBV_PORT_ACTIVE) throw inactive(name, state.state);

  const Family& family = identify(limits.vendor_id, limits.vendor_part_id);
  quirks = family.quirks;
  if (quirks.mistakes_one_mapping) {
    // SIW_INVAL_UOBJ_KEY is 0x90000, which is also a valid offset. The first queue covers it, at 32 bytes an
    // entry.
    placeholder =
        own(ibv_create_cq(context.get(), 32768, nullptr, nullptr, 0), "ibv_create_cq", DAT_RESOURCE_DEVICE);
  }
  hca = tuning.forced_hca != nullptr ? *tuning.forced_hca : family.hca;
  hca.signals_all = hca.signals_all || family.hca.signals_all;
  hca.resizes_srq = hca.resizes_srq && has(IBV_DEVICE_SRQ_RESIZE);
  hca.windows = hca.windows && has(IBV_DEVICE_MEM_WINDOW) && limits.max_mw > 0;
  hca.atomics = hca.atomics && limits.atomic_cap != IBV_ATOMIC_NONE;
  if (hca.windows) {
    // libibverbs fills in every operation, so only a trial shows whether the driver has this one.
    const auto domain = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN);
    hca.windows = Owned<ibv_mw>{ibv_alloc_mw(domain.get(), IBV_MW_TYPE_1)} != nullptr || errno != EOPNOTSUPP;
  }
  type_2_windows = hca.windows && has(IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
  if (quirks.next_poll_ends_batch && hca.polling == Calls::extended)
    quirks.next_poll_ends_batch = failed_next_poll_ends_batch(*this);
  mtu = std::min(state.active_mtu, tuning.mtu.value_or(hca.mtu_cap));
}

}  // namespace dapple::verbs
