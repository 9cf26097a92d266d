// Running a tool's server and client on one host, as two processes.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "dtest/common/channel.h"

namespace dapple::tool {

// A forked process that runs `body` as `run_tool` does. It does not outlive its parent or this object.
// Make it before opening an adapter or starting a thread.
class Child {
 public:
  Child(const char* name, const std::function<int()>& body);
  Child(Child&& other) noexcept : pid_{std::exchange(other.pid_, 0)} {}
  Child& operator=(Child&&) = delete;
  ~Child();

  // Returns its exit status. Throws if a signal ended it.
  int wait();

 private:
  pid_t pid_ = 0;
};

using Side = std::function<int(const Channel&)>;

// Runs `server` in a child and `client` here, joined by a channel. Returns the first status that is not 0.
int run_both_sides(const char* name, const Side& server, const Side& client);

// Binds the calling thread, and those it starts later, to one CPU.
void pin_to_cpu(int cpu);

// The first two CPUs on which this thread may run, or the only one.
std::vector<int> two_cpus();

// Allows as many open files as the hard limit does.
void raise_descriptor_limit();

}  // namespace dapple::tool
