// Which network interface an adapter uses.
#pragma once

#include <string>

#include "base/network.h"

namespace dapple::net {

// The first word of `instance_data`, or else DAPPLE_NETDEV, is a list of interface names, IPv4 addresses and
// subnets, with commas between them. The first entry that has an interface which is up decides. Without a
// list: that of the default route, then the first one that is up, then loopback. Throws a Failure.
bool is_interface_chosen(const std::string& instance_data);
InterfaceAddress choose_interface(const std::string& instance_data);
// For DeviceInfo::choice.
const char* why_chosen(const InterfaceAddress& interface, const std::string& instance_data);

}  // namespace dapple::net
