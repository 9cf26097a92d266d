#include "providers/verbs/scm_device.h"

#include <algorithm>

#include "base/interface_name.h"
#include "base/network.h"
#include "base/settings.h"

namespace dapple::verbs {
namespace {

// As stock chooses: the named interface, or else the first that is not IP over InfiniBand, or else any.
in_addr socket_interface(bool required) {
  std::vector<InterfaceAddress> all = interface_addresses();
  if (const std::optional<std::string> name = text_setting("DAPL_SCM_NETDEV")) {
    const auto named = std::ranges::find(all, real_interface_name(*name), &InterfaceAddress::name);
    if (named != all.end()) return named->address;
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address,
                  "DAPL_SCM_NETDEV is " + *name + ", but no interface of that name has an IPv4 address",
                  "name one that `ip -4 address` lists"};
  }
  std::erase_if(all, [](const InterfaceAddress& entry) { return entry.loopback || !entry.up; });
  if (all.empty() && !required) return {INADDR_ANY};
  if (all.empty()) {
    throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, "no network interface has an IPv4 address",
                  "give one an address (ip address add), since this adapter connects over TCP"};
  }
  const auto plain =
      std::ranges::find_if(all, [](const InterfaceAddress& entry) { return !entry.name.starts_with("ib"); });
  return (plain != all.end() ? *plain : all.front()).address;
}

}  // namespace

std::unique_ptr<Device> open_scm(Host& host, const AdapterSpec& spec, const std::string& instance,
                                 uint8_t port_number) {
  const Tuning tuning;
  Port port{instance.empty() ? active_ports().front() : PortName{instance, port_number}, tuning};
  if (port.is_iwarp()) {
    throw Failure{bare(DAT_INTERNAL_ERROR), Step::device,
                  port.name.device + " is an iWARP device, which connects only through librdmacm",
                  "use libdaplofa.so.2 with the name of its network interface"};
  }
  if (spec.variant == "ucm") return open_ucm(host, spec, std::move(port), socket_interface(false));
  return std::make_unique<scm::ScmDevice>(host, spec, std::move(port), socket_interface(true));
}

namespace scm {

ScmDevice::ScmDevice(Host& host, const AdapterSpec& spec, Port opened, in_addr address, const char* manager)
    : VerbsDevice{host, spec, std::move(opened), address}, paths_{port(), address} {
  describe_manager(manager, paths_.best_gid());
  DeviceInfo& info = description();
  info.max_connect_data = info.max_accept_data = info.max_reject_data = most_data;
  info.choice =
      "verbs, connected as by stock's scm or ucm; an IP address is that of DAPL_SCM_NETDEV, or else of the "
      "first interface that is up";
  info.datagrams = true;
  info.attributes.emplace_back("DAT_IB_UD", "TRUE");
}

std::unique_ptr<Session> ScmDevice::call(Session::Party& party, const Remote& remote,
                                         Message connection_request) {
  paths_.describe_in_connection_request(connection_request);
  return open_session(party, remote, connection_request);
}

std::unique_ptr<Session> ScmDevice::open_session(Session::Party& party, const Remote& remote,
                                                 const Message& connection_request) {
  return std::make_unique<SocketSession>(reactor(), party,
                                         socket_address(reachable(remote.address), port_of(remote.qualifier)),
                                         connection_request);
}

void ScmDevice::reply(Session& session, Message reply, const Message& connection_request) const noexcept {
  reply.operation = Operation::reply;
  paths_.describe_in_reply(reply, connection_request);
  session.answer(reply, connection_request.version);
}

}  // namespace scm
}  // namespace dapple::verbs
