#include "base/interface_name.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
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
  if (!kernel || send(kernel.get(), &message, sizeof message, 0) < 0 ||
      recv(kernel.get(), &message, sizeof message, 0) < 0 || message.header.nlmsg_type != RTM_NEWLINK) {
    return name;
  }
  // if_indextoname would need a second descriptor, and hides the lack of one.
  ifreq real{};
  real.ifr_ifindex = message.link.ifi_index;
  return ioctl(kernel.get(), SIOCGIFNAME, &real) == 0 ? real.ifr_name : name;
}

}  // namespace dapple
