// One process, as /proc shows it. Looking neither stops it nor waits for it.
#pragma once

#include <string>

#include "dtest/datstat/adapter.h"

namespace dapple::datstat {

struct Process {
  enum class State { running, stopped, in_debugger, frozen };

  // How long ago that was by its clock, and never less than nothing.
  [[nodiscard]] record::Stamp age_of(record::Stamp stamp) const {
    return stamp > 0 && stamp < now ? now - stamp : 0;
  }
  [[nodiscard]] record::Stamp quiet_for(const Endpoint& endpoint) const {
    return endpoint.moving ? 0 : age_of(endpoint.quiet_since);
  }
  [[nodiscard]] const char* state_name() const;
  [[nodiscard]] std::string title() const;  // "process 812 (exercise)"

  pid_t id = 0;
  pid_t own_id = 0;  // In its PID namespace.
  uint64_t pid_namespace = 0;
  std::string command;  // Escaped.
  State state = State::running;
  uint32_t client_threads = 0;
  uint64_t pinned_bytes = 0;  // By the kernel's count.
  record::Stamp now = 0;
  std::vector<Adapter> adapters;

  // Each completes a sentence about the process.
  std::vector<std::string> problems;  // With its records.
  std::string absence;                // Why it has neither adapters nor problems.
};

// Zero if the peer is not known to be on this host.
inline pid_t peer_id(const Endpoint& endpoint) {
  return endpoint.peer != nullptr ? endpoint.peer->id : endpoint.peer_process;
}

Process read_process(pid_t id);
std::vector<pid_t> all_processes();

}  // namespace dapple::datstat
