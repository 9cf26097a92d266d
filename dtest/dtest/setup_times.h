#pragma once

#include <string>
#include <vector>

#include "dtest/dtest/settings.h"

namespace dapple::tool::dtest {

struct SetupTime {
  std::string call;
  double microseconds;
};

// Opens the adapter and creates and frees one object of each kind that the test uses, timing every call.
std::vector<SetupTime> measure_setup(const std::string& adapter, const Settings& settings);

}  // namespace dapple::tool::dtest
