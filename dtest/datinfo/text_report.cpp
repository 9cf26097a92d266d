#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <set>
#include <utility>

#include "dtest/common/error.h"
#include "dtest/datinfo/report.h"

namespace dapple::datinfo {
namespace {

void print_row(const std::string& label, const std::string& text) {
  if (!text.empty()) std::printf("    %-11s %s\n", (label + ":").c_str(), text.c_str());
}

void print_problem(const std::optional<Problem>& problem) {
  if (!problem) return;
  print_row(problem->step, problem->reason);
  print_row("remedy", problem->remedy);
}

void print_details(const Details& details) {
  print_row("adapter", details.device);
  print_row("family", details.family);
  print_row("reached at", details.address);
  print_row("copy path", details.copy_path);
  if (!details.remote.empty()) print_row("remote", details.remote + ", as " + details.remote_reason);
  constexpr size_t per_row = 4;
  for (size_t i = 0; i < details.limits.size(); ++i) {
    if (i % per_row == 0) std::printf("    %-11s", i == 0 ? "at most:" : "");
    const bool last = i + 1 == details.limits.size();
    std::printf(" %" PRIu64 " %s%s", details.limits[i].value, details.limits[i].label, last ? "" : ",");
    if (last || i % per_row == per_row - 1) std::printf("\n");
  }
}

void print_heading(const Entry& entry) {
  if (entry.line == 0) {
    std::printf("  %s: %s\n", entry.info.ia_name, entry.status());
  } else if (entry.use == DAPPLE_LINE_MALFORMED) {
    std::printf("  line %u: %s%smalformed, and skipped\n", entry.line, entry.info.ia_name,
                entry.name().empty() ? "" : ": ");
  } else {
    std::printf("  line %u: %s (DAT %s, %s \"%s\"): %s\n", entry.line, entry.info.ia_name,
                entry.version().c_str(), entry.library.c_str(), entry.instance_data.c_str(), entry.status());
  }
  print_row("note", entry.note);
}

void print_entry(const Entry& entry) {
  print_heading(entry);
  print_problem(entry.problem);
  if (entry.details) print_details(*entry.details);
}

// Many lines become a list, but for those with a note.
void print_headings(std::vector<const Entry*> entries) {
  constexpr size_t most_in_full = 3;
  constexpr size_t width = 100;
  const bool few = entries.size() <= most_in_full;
  const auto in_full = [&](const Entry* entry) { return few || !entry->note.empty(); };
  for (const Entry* entry : entries) {
    if (in_full(entry)) print_heading(*entry);
  }
  std::erase_if(entries, in_full);
  if (entries.empty()) return;
  std::string row = tool::format("  %zu lines fail:", entries.size());
  for (const Entry* entry : entries) {
    const std::string word = entry->name() + " (" + std::to_string(entry->line) + ")";
    if (row.size() + word.size() >= width)
      std::printf("%s\n", std::exchange(row, std::string(5, ' ')).c_str());
    row.append(1, ' ').append(word);
  }
  std::printf("%s\n", row.c_str());
}

// Lines that fail with one remedy are shown together, in the place of the first.
void print_entries(const std::vector<Entry>& entries) {
  const auto fail_alike = [](const Entry& one, const Entry& other) {
    const auto fails = [](const Entry& any) {
      return any.use == DAPPLE_LINE_LISTED && !any.details && any.problem;
    };
    return fails(one) && fails(other) && one.problem->step == other.problem->step &&
           one.problem->remedy == other.problem->remedy;
  };
  std::set<const Entry*> shown;
  for (const Entry& first : entries) {
    if (shown.contains(&first)) continue;
    std::map<std::string, std::vector<const Entry*>> by_reason;
    for (const Entry& other : entries) {
      if (!fail_alike(first, other)) continue;
      by_reason[other.problem->reason].push_back(&other);
      shown.insert(&other);
    }
    for (const auto& [reason, alike] : by_reason) {
      print_headings(alike);
      print_row(first.problem->step, reason);
    }
    by_reason.empty() ? print_entry(first) : print_row("remedy", first.problem->remedy);
  }
}

// The file that distributions ship has some sixty lines, among which the few that open are lost.
void print_those_that_open(const Survey& survey) {
  std::vector<std::string> names;
  const auto collect = [&](const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      if (entry.details && std::ranges::count(names, entry.name()) == 0) names.push_back(entry.name());
    }
  };
  for (const File& file : survey.files) collect(file.entries);
  collect(survey.built_ins);
  std::printf("Adapters that open:%s", names.empty() ? " none" : "");
  for (const std::string& name : names) std::printf(" %s", name.c_str());
  std::printf("\n");
}

}  // namespace

void print_text(const Survey& survey, const std::optional<Transfer>& transfer) {
  for (const File& file : survey.files) {
    std::printf("Registry file: %s\n", file.path.c_str());
    print_problem(file.problem);
    print_entries(file.entries);
    std::printf("\n");
  }
  if (!survey.built_ins.empty()) {
    std::printf("Built-in adapters:\n");
    for (const Entry& entry : survey.built_ins) print_entry(entry);
    std::printf("\n");
  }
  if (survey.locked_memory_limit) {
    std::printf("Locked memory: %" PRIu64 " KiB\n", *survey.locked_memory_limit >> 10);
  } else {
    std::printf("Locked memory: unlimited\n");
  }
  if (!survey.named) print_those_that_open(survey);
  if (!survey.redirect.empty()) {
    std::printf("DAPPLE_IA is set: whatever name a program asks for, it gets %s.\n", survey.redirect.c_str());
  }
  for (const std::string& name : survey.unknown_names) {
    std::printf("\"%s\" is neither in the registry file nor a built-in adapter.\n", name.c_str());
  }
  if (!transfer) return;
  if (transfer->error.empty()) {
    std::printf("Check of %s passed: two processes connected, and sent, wrote and read %zu KiB correctly.\n",
                transfer->adapter.c_str(), transfer_size >> 10);
  } else {
    std::printf("Check of %s failed: %s\n", transfer->adapter.c_str(), transfer->error.c_str());
  }
}

}  // namespace dapple::datinfo
