// Running datstat.
#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "test/support/checks.h"

namespace dapple::test {

struct Output {
  int status;
  std::string text;  // Of both streams.

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(text); }
  // `pattern` is an extended regular expression, which a part of one line must match.
  [[nodiscard]] bool matches(const std::string& pattern) const;
};

// Other tests' processes are on the host too, so most tests name theirs. `prefix` is a command that runs it.
Output datstat(const std::string& options, const std::vector<pid_t>& processes = {},
               const std::string& prefix = {});

// Repeats it until the output matches, as ages begin only with a sample.
Output await_datstat(const std::string& options, const std::vector<pid_t>& processes,
                     const std::string& pattern, Where where = {});

// The process's only adapter.
nlohmann::json adapter_of(pid_t process, Where where = {});

void expect_match(const Output& output, int status, const std::string& pattern, Where where = {});

}  // namespace dapple::test
