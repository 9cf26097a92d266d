// datstat: what running DAT programs are doing, and what they are waiting for.
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "dtest/common/error.h"
#include "dtest/common/options.h"
#include "dtest/datstat/report.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using namespace tool;

constexpr const char* usage =
    "Usage: datstat [--json] [--watch SECONDS [--count N]] [--stuck [--after SECONDS]] [PID...]\n"
    "Lists the processes that have an adapter open, or shows what is inside those that are named.";

// As monitoring systems read them.
constexpr int stuck_status = 1;
constexpr int unknown_status = 3;

constexpr Stamp usual_patience = 5 * second;

struct Request {
  std::vector<pid_t> named;
  bool json = false;
  bool stuck = false;
  std::optional<Stamp> patience;
  std::optional<Stamp> interval;
  uint64_t count = 0;  // Zero for no end.
};

Stamp parse_seconds(const std::string& text, double lowest) {
  constexpr double highest = 1e6;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(seconds >= lowest && seconds <= highest))
    throw UsageError{
        format("'%s' is not a number of seconds from %g to %.0f", escaped(text).c_str(), lowest, highest)};
  return static_cast<Stamp>(seconds * second);
}

pid_t parse_pid(const std::string& text) {
  const bool is_number =
      !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == text.npos;
  if (!is_number || std::stoi(text) == 0) throw UsageError{"'" + escaped(text) + "' is not a process id"};
  return std::stoi(text);
}

std::optional<Request> parse(int argc, char** argv) {
  Request request;
  Options options{"datstat", usage};
  options.flag({'s', "stuck"}, "say what is not moving, and whom it waits for", request.stuck)
      .add({'a', "after"}, "SECONDS", "how long a wait must last to count as stuck (5)",
           [&](const std::string& text) { request.patience = parse_seconds(text, 0); })
      .add({'w', "watch"}, "SECONDS", "show rates, or repeat --stuck, at that interval",
           [&](const std::string& text) { request.interval = parse_seconds(text, 0.1); })
      .number({'n', "count"}, "N", "stop watching after that many reports", request.count, 1)
      .flag({'j', "json"}, "report in JSON", request.json);
  const auto operands = options.parse(argc, argv);
  if (!operands) return std::nullopt;
  if (request.patience && !request.stuck) throw UsageError{"--after needs --stuck"};
  if (request.count != 0 && !request.interval) throw UsageError{"--count needs --watch"};
  for (const std::string& operand : *operands) request.named.push_back(parse_pid(operand));
  return request;
}

// Returns the exit status.
int report(const Request& request, const Host& host, RateMeter& meter) {
  if (request.stuck) {
    const std::vector<Finding> findings = find_waits(host, request.patience.value_or(usual_patience));
    (request.json ? print_findings_json : print_findings)(host, findings);
    if (any_is_stuck(findings)) return stuck_status;
  } else if (request.interval) {
    (request.json ? print_rates_json : print_rates)(host, meter.update(host));
  } else if (request.json) {
    print_processes_json(host, !request.named.empty());
  } else {
    (request.named.empty() ? print_list : print_details)(host);
  }
  return host.is_complete() ? 0 : unknown_status;
}

int watch(const Request& request, std::chrono::nanoseconds interval) {
  RateMeter meter;
  if (!request.stuck) meter.update(Host{request.named});
  int status = 0;
  for (uint64_t done = 0; request.count == 0 || done < request.count; ++done) {
    if (done != 0 || !request.stuck) std::this_thread::sleep_for(interval);
    const Host host{request.named};
    if (!request.json)
      std::fputs(isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : done != 0 ? "\n" : "", stdout);
    status = report(request, host, meter);
    if (std::fflush(stdout) != 0) break;
  }
  return status;
}

int run(int argc, char** argv) {
  const std::optional<Request> request = parse(argc, argv);
  if (!request) return 0;
  if (request->interval) return watch(*request, std::chrono::nanoseconds{*request->interval});
  RateMeter unused;
  return report(*request, Host{request->named}, unused);
}

}  // namespace
}  // namespace dapple::datstat

int main(int argc, char** argv) {
  return dapple::tool::run_tool("datstat", [&] { return dapple::datstat::run(argc, argv); });
}
