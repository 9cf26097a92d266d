// Watching and restricting this process.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dapple::test {

// Make and destroy these two while no adapter is open: its thread reads the environment.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// Turns the library's log on, and collects standard error. That is printed only if the test fails.
class CapturedLog {
 public:
  CapturedLog();
  ~CapturedLog();
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  [[nodiscard]] bool contains(const std::string& words) const;

 private:
  ScopedVariable level_{"DAPPLE_LOG", "info"};
  int original_;
};

// What /proc says each descriptor is.
std::map<int, std::string> descriptor_targets();
// The lines of /proc/self/maps that contain `words`.
std::vector<std::string> mappings_with(const std::string& words);

// From now on it fails in every thread.
void fail_system_call(uint32_t number, uint32_t error_number);
// Fails process_vm_readv and process_vm_writev, as a container's profile does.
void deny_direct_copies();

// Whether this thread enters the kernel in `body`. Nothing if the host cannot tell.
std::optional<bool> makes_system_call(const std::function<void()>& body);

}  // namespace dapple::test
