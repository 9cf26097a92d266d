// Takes the place of json_report.cpp where nlohmann-json is missing.
#include "dtest/common/error.h"
#include "dtest/datinfo/report.h"

namespace dapple::datinfo {

void print_json(const Survey& /*survey*/, const std::optional<Transfer>& /*transfer*/) {
  throw tool::Error{"this build has no --json; install nlohmann-json's headers and build Dapple again"};
}

}  // namespace dapple::datinfo
