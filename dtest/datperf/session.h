// The client decides what to measure and for how long; the server follows.
#pragma once

#include <functional>

#include "dtest/common/channel.h"
#include "dtest/common/dat.h"
#include "dtest/datperf/results.h"

namespace dapple::tool {

struct Sweep {
  std::string adapter = default_adapter;
  std::vector<Operation> operations{Operation::send, Operation::write, Operation::read};
  std::vector<Measure> measures{Measure::latency, Measure::bandwidth};
  std::vector<uint64_t> sizes{8, 64, 512, 4 << 10, 64 << 10, 1 << 20};
  uint64_t iterations = 0;  // 0 means as many as fill `milliseconds`.
  uint32_t milliseconds = 100;
  Setup setup;
};

struct Observer {
  std::function<void(const Batch& next, size_t done, size_t total)> starting;
  std::function<void(const Result&)> finished;
};

void run_client(const Channel& channel, const Sweep& sweep, const Observer& observer);
void run_server(const Channel& channel, const std::string& adapter_name);

}  // namespace dapple::tool
