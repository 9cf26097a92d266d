// The library's variables, log and descriptors, for the length of a test.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <optional>
#include <string>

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

// Lets the process open `spare` more descriptors.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(uint64_t spare);
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &previous_); }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;

 private:
  rlimit previous_{};
};

}  // namespace dapple::test
