#include "test/datstat/datstat.h"

#include <regex.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace dapple::test {

bool Output::matches(const std::string& pattern) const {
  regex_t compiled;
  require(regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NEWLINE | REG_NOSUB) == 0,
          "the pattern is valid");
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

Output datstat(const std::string& options, const std::vector<pid_t>& processes, const std::string& prefix) {
  std::string command = prefix + " '" DAPPLE_DATSTAT "' " + options;
  for (const pid_t process : processes) command += " " + std::to_string(process);
  // NOLINTNEXTLINE(bugprone-command-processor): the test wrote it.
  FILE* pipe = popen((command + " 2>&1").c_str(), "re");
  require(pipe != nullptr, "datstat starts");
  std::string text;
  std::array<char, 65536> piece{};
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), pipe))
    text.append(piece.data(), count);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, text};
}

Output await_datstat(const std::string& options, const std::vector<pid_t>& processes,
                     const std::string& pattern, Where where) {
  for (const Deadline deadline;; usleep(250'000)) {
    Output output = datstat(options, processes);
    if (output.matches(pattern)) return output;
    if (deadline.passed()) fail("datstat never said /" + pattern + "/, but:\n" + output.text, where);
  }
}

nlohmann::json adapter_of(pid_t process, Where where) {
  const Output output = datstat("--json", {process});
  if (output.status != 0) fail(output.text, where);
  nlohmann::json adapters = output.json().at("processes").at(0).at("adapters");
  require(adapters.size() == 1, "there is one adapter", where);
  return std::move(adapters[0]);
}

void expect_match(const Output& output, int status, const std::string& pattern, Where where) {
  if (output.status == status && output.matches(pattern)) return;
  fail("expected status " + std::to_string(status) + " and /" + pattern + "/, but got " +
           std::to_string(output.status) + " and:\n" + output.text,
       where);
}

}  // namespace dapple::test
