// The traffic between two looks.
#pragma once

#include <map>

#include "dtest/datstat/host.h"

namespace dapple::datstat {

// Each is per second.
struct Rate {
  void operator+=(const Rate& more) {
    messages += more.messages;
    bytes += more.bytes;
  }

  double messages = 0;
  double bytes = 0;
};

struct ProcessRates {
  const Process* process;
  Rate sent{};
  Rate received{};
  Rate slow{};
  uint64_t unfinished_requests = 0;
  std::map<pid_t, Rate> sent_to{};  // Zero stands for all peers that cannot be seen.
};

class RateMeter {
 public:
  // The rates since the last call, of the processes that are shown, the busiest first.
  std::vector<ProcessRates> update(const Host& host);

 private:
  struct Reading {
    record::Stamp taken_at;
    std::array<record::Traffic, 3> totals;  // Sent, received and slow.
    std::array<Rate, 3> rates;
  };
  // By process and handle.
  std::map<std::pair<pid_t, uint64_t>, Reading> readings_;
};

}  // namespace dapple::datstat
