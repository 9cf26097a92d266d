// Results for people to read.
#pragma once

#include "dtest/datperf/results.h"

namespace dapple::tool {

void print_heading(const Conditions& conditions);
void print_row(const Result& result);

// Throws if the two have no measurement in common.
void print_comparison(const Results& before, const Results& after);

// A line on standard error, if that is a terminal, that says what is being measured.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(const Batch& next, size_t done, size_t total) const;
  void clear() const;

 private:
  bool on_terminal_;
};

}  // namespace dapple::tool
