#include "test/support/environment.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "test/support/checks.h"

namespace dapple::test {
namespace {

std::string captured_text() {
  std::string text;
  std::getline(std::ifstream{"/proc/self/fd/2"}, text, '\0');
  return text;
}

}  // namespace

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_{name} {
  if (const char* previous = getenv(name)) previous_ = previous;
  setenv(name, value, 1);
}

ScopedVariable::~ScopedVariable() { previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_); }

CapturedLog::CapturedLog() : original_{fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)} {
  std::string path = testing::TempDir() + "dapple-log-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  unlink(path.c_str());
  require(
      original_ >= 0 && file >= 0 && fcntl(file, F_SETFL, O_APPEND) == 0 && dup2(file, STDERR_FILENO) >= 0,
      "standard error can be redirected");
  close(file);
}

CapturedLog::~CapturedLog() {
  const std::string text = captured_text();
  dup2(original_, STDERR_FILENO);
  close(original_);
  if (testing::Test::HasFailure() || std::uncaught_exceptions() != 0) fputs(text.c_str(), stderr);
}

bool CapturedLog::contains(const std::string& words) const {
  return captured_text().find(words) != std::string::npos;
}

DescriptorLimit::DescriptorLimit(uint64_t spare) {
  getrlimit(RLIMIT_NOFILE, &previous_);
  int limit = 0;
  for (uint64_t unused = 0; (unused += fcntl(limit, F_GETFD) < 0 ? 1 : 0) <= spare;) ++limit;
  const rlimit lowered{static_cast<rlim_t>(limit), previous_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &lowered);
}

}  // namespace dapple::test
