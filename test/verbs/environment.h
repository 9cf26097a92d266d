// The adapters in the virtual machine, their settings, and what the library says about them.
#pragma once

#include <dapple/diagnostics.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "test/support/checks.h"

namespace dapple::test {

inline constexpr const char* cma = "rxe-cma";
inline constexpr const char* scm = "rxe-scm";
inline constexpr const char* ucm = "rxe-ucm";

// Make it before, and destroy it after, any adapter: progress threads read the environment too.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_{name} { setenv(name, value, 1); }
  ~Setting() { unsetenv(name_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
};

template <class Body>
std::string log_of(Body body) {
  const Setting level{"DAPPLE_LOG", "debug"};
  testing::internal::CaptureStderr();
  try {
    body();
  } catch (const std::exception& problem) {
    ADD_FAILURE() << problem.what();
  }
  return testing::internal::GetCapturedStderr();
}

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

// "step: reason", if the adapter does not open.
inline std::string failure_of(const char* name) {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (dat_ia_open(const_cast<char*>(name), 8, &async, &ia) == DAT_SUCCESS) {
    ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    return "it opened";
  }
  DAPPLE_FAILURE failure{};
  ok(dapple_open_failure(&failure));
  return std::string{failure.step} + ": " + failure.reason;
}

}  // namespace dapple::test
