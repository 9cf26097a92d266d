// libfabric, its providers and the libraries that they bring take over signals and set variables. Each of
// these objects undoes that when its scope ends.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <vector>

namespace dapple::fabric {

// What the consumer's other threads do to signals meanwhile stands. Threads that start in the scope take no
// signal. Only one thread at a time is in such a scope.
class KeptSignals {
 public:
  KeptSignals();
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;
  ~KeptSignals();

  // Follows a dlopen: what has been loaded since the scope began is libfabric's, and not the consumer's.
  void note_new_libraries() const;

 private:
  std::lock_guard<std::mutex> lock_;
  std::vector<uintptr_t> old_libraries_;
  std::array<struct sigaction, NSIG> actions_{};
  sigset_t mask_{};
};

class KeptVariables {
 public:
  KeptVariables();
  KeptVariables(const KeptVariables&) = delete;
  KeptVariables& operator=(const KeptVariables&) = delete;
  ~KeptVariables();

 private:
  bool restore(char*& entry) const noexcept;

  std::vector<char*> variables_;
};

}  // namespace dapple::fabric
