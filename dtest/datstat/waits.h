// What is not moving, and whom it waits for in the end.
#pragma once

#include "dtest/datstat/host.h"

namespace dapple::datstat {

struct Finding {
  enum class Kind {
    halted,  // The process does not run.
    cycle,
    request,
    connection,
    message,  // A wait for one, which leads to a halted process or into a cycle.
    idle,     // Any other wait for a message. It is the only kind that need not be a fault.
  };

  Kind kind;
  const Process* process;
  std::string text;
  record::Stamp age = 0;
  const Process* root = nullptr;  // Where its wait ends, unless that is a cycle.
  std::vector<pid_t> cycle{};
};

// Of the processes that are shown, the causes first. A wait counts once it has lasted for `patience`.
std::vector<Finding> find_waits(const Host& host, record::Stamp patience);

bool any_is_stuck(const std::vector<Finding>& findings);

}  // namespace dapple::datstat
