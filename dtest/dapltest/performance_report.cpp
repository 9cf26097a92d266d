#include "dtest/dapltest/performance_report.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace dapple::tool::dapltest {
namespace {

double mean_of(const Summary& summary) { return summary.total / static_cast<double>(summary.count); }

void print_count(const char* title, uint32_t value) { std::printf("    %-21s: %u\n", title, value); }

void print_figure(const char* title, double value, const char* unit) {
  std::printf("    %-21s: %.2f%s\n", title, value, unit);
}

void print_summary(const Summary& summary) {
  if (summary.count == 0) return;
  print_figure("Arithmetic mean", mean_of(summary), " us");
  print_figure("maximum", summary.most, " us");
  print_figure("minimum", summary.least, " us");
}

void print_calls(const char* title, const char* calls, const CallTimes& times) {
  std::printf("\nTime Per %s\n    %" PRIu64 " %s without context switches\n", title, times.undisturbed.count,
              calls);
  print_summary(times.undisturbed);
  std::printf("\n    %" PRIu64 " %s with context switches\n", times.disturbed.count, calls);
  if (times.disturbed.count != 0)
    std::printf("    %" PRIu64 " number of context switches\n", times.context_switches);
  print_summary(times.disturbed);
}

}  // namespace

void Summary::add(double duration) {
  least = count++ == 0 ? duration : std::min(least, duration);
  most = std::max(most, duration);
  total += duration;
}

double CallTimes::mean() const {
  return (undisturbed.total + disturbed.total) / static_cast<double>(undisturbed.count + disturbed.count);
}

void PerformanceReport::print(const Performance& test) const {
  const Operation& operation = test.operation;
  const double mebibytes = static_cast<double>(operation.bytes()) * test.iterations / (1 << 20);
  const double rate = test.iterations / seconds;
  const std::string rule(69, '-');

  std::puts("------------------------- Statistics -------------------------");
  std::printf("    Mode                 : %s\n", test.poll ? "polling" : "blocking");
  std::printf("    Operation Type       : %s\n", name_of(operation.transfer));
  print_count("Number of Operations", test.iterations);
  print_count("Segment Size", operation.segment_size);
  print_count("Number of Segments", operation.segments);
  print_count("Pipeline Length", pipeline);
  std::puts("");
  print_figure("Total Time", seconds, " sec");
  print_figure("Total Data Exchanged", mebibytes, " MB");
  print_figure("CPU Utilization", busy_percent, "");
  print_figure("Operation Throughput", rate, " ops/sec");
  print_figure("Bandwidth", mebibytes / seconds, " MB/sec");
  std::puts("\nLatency");
  print_summary(latency);
  print_calls("Post", "posts", posts);
  print_calls("Reap", "reaps", reaps);
  std::printf("\nNOTE: 1 MB = 1024 KB = 1048576 B\n%s\n", rule.c_str());
  std::printf("raw: %s, %u, %u, %u, %u, %.2f, %.2f, %.2f, %.2f, %.2f, %.2f\n%s\n",
              name_of(operation.transfer), test.iterations, operation.segment_size, operation.segments,
              pipeline, busy_percent, rate, mebibytes / seconds, mean_of(latency), posts.mean(), reaps.mean(),
              rule.c_str());
}

}  // namespace dapple::tool::dapltest
