// Connections through stock's datagram connection manager. A client that names its peer by a mere IP address,
// which ucm cannot use, is served by scm.
#include <cstring>

#include "base/log.h"
#include "providers/verbs/scm_device.h"
#include "providers/verbs/ucm_switchboard.h"

namespace dapple::verbs::ucm {
namespace {

struct BothListeners final : Listener {
  std::unique_ptr<Listener> datagrams;
  std::unique_ptr<Listener> sockets;
};

class UcmDevice final : public scm::ScmDevice {
 public:
  UcmDevice(Host& host, const AdapterSpec& spec, Port opened, in_addr ip)
      : ScmDevice{host, spec, std::move(opened), ip, "UCM"}, board_{port(), paths(), reactor(), ip} {
    description().address = address_of(board_.station());
    log(Level::info, "%s takes ucm handshakes at LID %u, queue pair %u", spec.name.c_str(),
        board_.station().lid, board_.station().queue_number);
  }

  [[nodiscard]] DAT_RETURN parse_address(const DAT_SOCK_ADDR* given,
                                         Address& parsed) const noexcept override {
    sockaddr_in6 whole{};
    std::memcpy(&whole, given, sizeof *given);
    if (whole.sin6_family == AF_INET6) {
      std::memcpy(&whole, given, sizeof whole);
      if (station_for(Address::of(whole))) {
        parsed = Address::of(whole);
        return DAT_SUCCESS;
      }
    }
    return parse_ip_address(given, parsed);
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override {
    auto both = std::make_unique<BothListeners>();
    both->datagrams = board_.listen(
        static_cast<uint16_t>(qualifier),
        [this, &owner](std::unique_ptr<scm::Session> session, const Message& request) {
          const auto port = static_cast<uint16_t>(request.source.port);
          announce(owner, std::move(session), request.body, {address_of(request.sender, port), port});
        });
    if (!both->datagrams) return nullptr;
    if (address().s_addr == INADDR_ANY) return both;
    both->sockets = ScmDevice::listen(qualifier, owner);
    if (both->sockets) return both;
    // In stock's form of address a qualifier belongs to the process, and in the IP form to the host.
    if (board_.station().lid == 0) return nullptr;
    log(Level::warning, "qualifier %llu cannot be reached by IP address, since its TCP port is taken",
        static_cast<unsigned long long>(qualifier));
    return both;
  }

 private:
  // Nothing, unless this port can send to a station at that address.
  [[nodiscard]] std::optional<Station> station_for(const Address& given) const noexcept {
    const std::optional<Station> peer = station_at(given);
    const Station& own = board_.station();
    if (!peer || (peer->lid != 0) != (own.lid != 0) || (peer->lid == 0 && peer->gid == scm::Gid{}))
      return std::nullopt;
    // Our own address, into which the client has put another host.
    const bool edited = peer->host.s_addr != own.host.s_addr && peer->gid == own.gid &&
                        peer->queue_number == own.queue_number;
    // One in 251 unset paddings passes the hint's check, but hardly any of those names our network.
    const bool foreign = peer->host.s_addr != 0 && peer->gid[ipv4_in_gid] != own.gid[ipv4_in_gid];
    return edited || foreign ? std::nullopt : peer;
  }

  std::unique_ptr<scm::Session> open_session(scm::Session::Party& party, const Remote& remote,
                                             const scm::Message& request) override {
    const std::optional<Station> peer = station_for(remote.address);
    if (!peer) return ScmDevice::open_session(party, remote, request);
    return board_.call(party, *peer, static_cast<uint16_t>(remote.qualifier), request);
  }

  Switchboard board_;
};

}  // namespace
}  // namespace dapple::verbs::ucm

namespace dapple::verbs {

std::unique_ptr<Device> open_ucm(Host& host, const AdapterSpec& spec, Port port, in_addr address) {
  return std::make_unique<ucm::UcmDevice>(host, spec, std::move(port), address);
}

}  // namespace dapple::verbs
