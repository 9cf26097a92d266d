// Takes the place of json_report.cpp where nlohmann-json is missing.
#include "dtest/common/error.h"
#include "dtest/datstat/report.h"

namespace dapple::datstat {
namespace {

[[noreturn]] void refuse_json() {
  throw tool::UsageError{"this build has no --json; install nlohmann-json's headers and build Dapple again"};
}

}  // namespace

void print_processes_json(const Host& /*host*/, bool /*detailed*/) { refuse_json(); }
void print_findings_json(const Host& /*host*/, const std::vector<Finding>& /*findings*/) { refuse_json(); }
void print_rates_json(const Host& /*host*/, const std::vector<ProcessRates>& /*rates*/) { refuse_json(); }

}  // namespace dapple::datstat
