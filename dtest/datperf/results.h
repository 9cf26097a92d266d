#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dtest/datperf/plan.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {

struct Bandwidth {
  uint64_t iterations = 0;
  double megabytes_per_second = 0;  // Of a million bytes.
  double messages_per_second = 0;
};

struct Result {
  Operation operation = Operation::send;
  uint64_t size = 0;
  std::optional<Latency> latency;
  std::optional<Bandwidth> bandwidth;
};

// What a run was measured under.
struct Conditions {
  std::string adapter;
  std::string completions;
  std::string memory;
  uint64_t window = 0;
  uint64_t idle = 0;
  uint64_t endpoints = 1;
  std::string receives = "own";
  uint64_t threads = 1;
};

struct Results {
  Conditions conditions;
  std::vector<Result> rows;
};

}  // namespace dapple::tool
