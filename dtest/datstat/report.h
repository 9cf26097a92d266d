// Each view, as text and as JSON, on standard output.
#pragma once

#include "dtest/datstat/rates.h"
#include "dtest/datstat/waits.h"

namespace dapple::datstat {

void print_list(const Host& host);
void print_details(const Host& host);
void print_findings(const Host& host, const std::vector<Finding>& findings);
void print_rates(const Host& host, const std::vector<ProcessRates>& rates);

// Each is one line. `detailed` adds the objects of each adapter.
void print_processes_json(const Host& host, bool detailed);
void print_findings_json(const Host& host, const std::vector<Finding>& findings);
void print_rates_json(const Host& host, const std::vector<ProcessRates>& rates);

}  // namespace dapple::datstat
