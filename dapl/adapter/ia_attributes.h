#pragma once

#include <string>
#include <utility>
#include <vector>

#include "dapl/transport/transport.h"

namespace dapple {

// The named attributes that clients read: the device's own, and those that follow from its limits.
std::vector<std::pair<std::string, std::string>> provider_attributes(const DeviceInfo& device);

}  // namespace dapple
