#include "base/interface_name.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>

#include "base/fd.h"

namespace dapple {

// if_nametoindex cannot take the long alternative names, and would take the label eth0:1 for eth0.
std::string real_interface_name(const std::string& name) {
  constexpr uint16_t alternative_name = 53;  // IFLA_ALT_IFNAME, since Linux 5.5.
  struct {
    nlmsghdr header;
    ifinfomsg link;
    rtattr attribute;
    std::array<char, 128> name;
  } message{};
  if (name.empty() || name.size() >= message.name.size()) return name;
  message.header = {sizeof message, RTM_GETLINK, NLM_F_REQUEST, 0, 0};
  message.attribute = {sizeof message.attribute + sizeof message.name, alternative_name};
  name.copy(message.name.data(), name.size());

  // The kernel answers before send returns. Only the start of its answer is wanted.
  const Fd kernel{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)};
  if (!kernel && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw_exhausted("socket");
  if (send(kernel.get(), &message, sizeof message, 0) < 0 ||
      recv(kernel.get(), &message, sizeof message, 0) < 0 || message.header.nlmsg_type != RTM_NEWLINK) {
    return name;
  }
  std::array<char, IF_NAMESIZE> real{};
  if (if_indextoname(static_cast<unsigned>(message.link.ifi_index), real.data()) != nullptr)
    return real.data();
  if (errno != ENXIO) throw_exhausted("if_indextoname");
  return name;
}

}  // namespace dapple
