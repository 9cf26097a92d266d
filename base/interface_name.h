#pragma once

#include <string>

namespace dapple {

// The name of the interface that has `name` as an alternative one (`ip link property`); otherwise `name`.
std::string real_interface_name(const std::string& name);

}  // namespace dapple
