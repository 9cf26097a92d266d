// Results as files. datperf(1) describes both forms.
#pragma once

#include "dtest/datperf/results.h"

namespace dapple::tool {

std::string to_json(const Results& results);
std::string to_csv(const Results& results);

// Reads either form.
Results load_results(const std::string& path);

}  // namespace dapple::tool
