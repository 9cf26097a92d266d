#include "dtest/datperf/report.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cinttypes>
#include <cstdio>

#include "dtest/common/error.h"

namespace dapple::tool {
namespace {

std::string size_text(uint64_t size) {
  if (size % (1 << 20) == 0) return format("%" PRIu64 " MiB", size >> 20);
  if (size % (1 << 10) == 0) return format("%" PRIu64 " KiB", size >> 10);
  return format("%" PRIu64 " B", size);
}

std::string summary(const Conditions& conditions) {
  std::string text =
      format("%s, completions by %s, %s memory, window %" PRIu64 ", %" PRIu64 " idle connections",
             conditions.adapter.c_str(), conditions.completions.c_str(), conditions.memory.c_str(),
             conditions.window, conditions.idle);
  const Conditions usual;
  if (conditions.endpoints != usual.endpoints)
    text += format(", %" PRIu64 " busy endpoints", conditions.endpoints);
  if (conditions.receives != usual.receives) text += ", " + conditions.receives + " receive queue";
  if (conditions.threads != usual.threads)
    text += format(", %" PRIu64 " threads in turn", conditions.threads);
  // A saved file may hold any text, and none of it may steer the terminal.
  std::replace_if(
      text.begin(), text.end(), [](char letter) { return std::isprint(letter & 0xff) == 0; }, '?');
  return text;
}

struct Figure {
  const char* name;
  int decimals;
  bool lower_is_better;
  std::optional<double> (*of)(const Result&);
};

constexpr std::optional<double> unmeasured;

constexpr std::array<Figure, 4> figures{{
    {"median us", 3, true, [](const Result& row) { return row.latency ? row.latency->median : unmeasured; }},
    {"p99 us", 3, true, [](const Result& row) { return row.latency ? row.latency->p99 : unmeasured; }},
    {"MB/s", 1, false,
     [](const Result& row) { return row.bandwidth ? row.bandwidth->megabytes_per_second : unmeasured; }},
    {"messages/s", 0, false,
     [](const Result& row) { return row.bandwidth ? row.bandwidth->messages_per_second : unmeasured; }},
}};

std::string figure_text(const Figure& figure, std::optional<double> value) {
  return value ? format("%.*f", figure.decimals, *value) : "-";
}

std::string label(const Result& row) {
  return format("%-10s %9s", name_of(row.operation), size_text(row.size).c_str());
}

Result counterpart(const Results& results, const Result& row) {
  const auto found = std::find_if(results.rows.begin(), results.rows.end(), [&](const Result& other) {
    return other.operation == row.operation && other.size == row.size;
  });
  return found == results.rows.end() ? Result{} : *found;
}

std::string change_text(const Figure& figure, double before, double after) {
  if (before <= 0) return "";
  const char* verdict = (after < before) == figure.lower_is_better ? " better" : " worse";
  return format(" %+8.1f%%%s", (after / before - 1) * 100, after == before ? "" : verdict);
}

}  // namespace

void print_heading(const Conditions& conditions) {
  std::printf("%s\n\n%-10s %9s", summary(conditions).c_str(), "operation", "size");
  for (const Figure& figure : figures) std::printf(" %12s", figure.name);
  std::puts("");
}

void print_row(const Result& result) {
  std::printf("%s", label(result).c_str());
  for (const Figure& figure : figures) std::printf(" %12s", figure_text(figure, figure.of(result)).c_str());
  std::puts("");
  std::fflush(stdout);
}

void print_comparison(const Results& before, const Results& after) {
  std::vector<Result> rows = before.rows;
  for (const Result& row : after.rows) {
    if (counterpart(before, row).size == 0) rows.push_back(row);
  }
  std::string table;
  bool compared = false;
  for (const Result& row : rows) {
    for (const Figure& figure : figures) {
      const std::optional<double> was = figure.of(counterpart(before, row));
      const std::optional<double> now = figure.of(counterpart(after, row));
      if (!was && !now) continue;
      compared |= was && now;
      table +=
          format("%s  %-10s %12s %12s%s\n", label(row).c_str(), figure.name, figure_text(figure, was).c_str(),
                 figure_text(figure, now).c_str(), was && now ? change_text(figure, *was, *now).c_str() : "");
    }
  }
  if (!compared) throw Error{"the two results have no measurement in common"};
  std::printf("before: %s\nafter:  %s\n\n%-10s %9s  %-10s %12s %12s %9s\n%s",
              summary(before.conditions).c_str(), summary(after.conditions).c_str(), "operation", "size",
              "figure", "before", "after", "change", table.c_str());
}

Progress::Progress() : on_terminal_{isatty(STDERR_FILENO) != 0} {}

void Progress::show(const Batch& next, size_t done, size_t total) const {
  if (!on_terminal_) return;
  std::fprintf(stderr, "\r\033[K[%zu/%zu] %s %s, %s", done + 1, total, name_of(next.operation),
               next.measure == Measure::latency ? "latency" : "bandwidth", size_text(next.size).c_str());
}

void Progress::clear() const {
  if (on_terminal_) std::fputs("\r\033[K", stderr);
}

}  // namespace dapple::tool
