// One look at every process that has an adapter open, with the two ends of each local connection matched.
#pragma once

#include "dtest/datstat/process.h"

namespace dapple::datstat {

class Host {
 public:
  // All processes are read, as any may be a peer. If some are `named`, only those are shown.
  explicit Host(const std::vector<pid_t>& named);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  [[nodiscard]] const std::vector<Process>& processes() const { return processes_; }
  [[nodiscard]] const std::vector<const Process*>& shown() const { return shown_; }
  [[nodiscard]] bool shows(const Process& process) const;
  // Whether all that is shown could be read.
  [[nodiscard]] bool is_complete() const;

 private:
  void match_ends();
  void find_peer(const Process& process, Endpoint& endpoint) const;

  std::vector<Process> processes_;
  std::vector<const Process*> shown_;
};

}  // namespace dapple::datstat
