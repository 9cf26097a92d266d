#include <cinttypes>
#include <cstdio>

#include "dtest/common/error.h"
#include "dtest/datstat/report.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using std::to_string;
using tool::format;
using Row = std::vector<std::string>;

// The first row is the heading, which is not printed alone.
void print_table(const std::vector<Row>& rows, const char* indent = "") {
  if (rows.size() < 2) return;
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const Row& row : rows) {
    std::string line = indent;
    for (size_t column = 0; column < row.size(); ++column)
      line.append(row[column]).append(widths[column] + 2 - row[column].size(), ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    std::puts(line.c_str());
  }
}

void print_problems(const Process& process) {
  for (const std::string& problem : process.problems)
    std::printf("%s %s\n", process.title().c_str(), problem.c_str());
  if (!process.absence.empty()) std::printf("%s %s\n", process.title().c_str(), process.absence.c_str());
}

void print_problems(const Host& host) {
  for (const Process* process : host.shown()) print_problems(*process);
  if (host.shown().empty()) std::puts("No process that you may look into has an adapter open.");
}

std::string size_text(uint64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

std::string traffic_text(const record::Traffic& traffic) {
  return count_text(static_cast<double>(traffic.operations)) + ", " + size_text(traffic.bytes);
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

// ---- One adapter ----

Row endpoint_row(const Process& process, const Adapter& adapter, const Endpoint& endpoint) {
  const std::string address = text_of(endpoint.remote_address);
  const pid_t peer = peer_id(endpoint);
  const record::Srq* shared = find(adapter.srqs, endpoint.srq);
  return {handle_text(endpoint.handle),
          state_name(endpoint.state),
          or_dash(text_of(endpoint.transport)),
          address.empty() ? "-" : address + ":" + to_string(endpoint.remote_qualifier),
          peer != 0 ? to_string(peer) : "-",
          shared != nullptr ? to_string(shared->available.value) + " shared"
                            : to_string(endpoint.posted_receives()),
          to_string(endpoint.unfinished_requests()),
          endpoint.knows_oldest() ? duration_text(process.age_of(endpoint.oldest.since)) : "-",
          traffic_text(endpoint.sent()),
          traffic_text(endpoint.received()),
          to_string(endpoint.failures)};
}

void print_endpoints(const Process& process, const Adapter& adapter) {
  std::vector<Row> rows{{"ENDPOINT", "STATE", "VIA", "PEER", "PID", "RECEIVES", "REQUESTS", "OLDEST", "SENT",
                         "RECEIVED", "ERRORS"}};
  std::map<std::string, uint64_t> routes;
  std::map<std::string, uint64_t> failures;
  std::array<record::Traffic, detour_names.size()> detours{};
  for (const Endpoint& endpoint : adapter.endpoints) {
    rows.push_back(endpoint_row(process, adapter, endpoint));
    if (endpoint.is_connected() && endpoint.route[0] != '\0') ++routes[text_of(endpoint.route)];
    if (endpoint.failures != 0) ++failures[text_of(endpoint.last_failure)];
    for (size_t why = 0; why < detours.size(); ++why) detours[why] += endpoint.detours.value[why];
  }
  print_table(rows, "    ");
  for (const auto& [route, count] : routes)
    std::printf("    route of %s: %s\n", counted(count, "endpoint").c_str(), route.c_str());
  for (size_t why = 0; why < detours.size(); ++why) {
    if (detours[why].operations == 0) continue;
    std::printf("    slow: %" PRIu64 " of %s (%s) %s\n", detours[why].operations,
                counted(adapter.sent().operations, "request").c_str(), size_text(detours[why].bytes).c_str(),
                detour_names[why].words);
  }
  for (const auto& [failure, count] : failures)
    std::printf("    last error of %s: %s\n", counted(count, "endpoint").c_str(), failure.c_str());
}

void print_evds(const Adapter& adapter) {
  std::vector<Row> rows{{"EVD", "STREAMS", "EVENTS", "CONSUMER"}};
  for (const record::Evd& evd : adapter.evds) {
    rows.push_back({handle_text(evd.handle), streams_text(evd.flags),
                    format("%u of %u", evd.events.value, evd.capacity), consumer_name(evd)});
  }
  print_table(rows, "    ");
}

void print_regions(const Adapter& adapter) {
  constexpr size_t most_shown = 8;
  if (adapter.regions.empty()) return;
  std::printf("    %s of %s, of which %s pinned%s\n", counted(adapter.regions.size(), "region").c_str(),
              size_text(adapter.registered_bytes()).c_str(), size_text(adapter.pinned_bytes()).c_str(),
              adapter.regions.size() > most_shown ? "; the largest:" : ":");
  std::vector<record::Region> largest(std::min(adapter.regions.size(), most_shown));
  std::ranges::partial_sort_copy(adapter.regions, largest, std::greater{}, &record::Region::length,
                                 &record::Region::length);
  std::vector<Row> rows{{"REGION", "LENGTH", "RIGHTS"}};
  for (const record::Region& region : largest)
    rows.push_back({handle_text(region.handle), size_text(region.length), rights_text(region.rights)});
  print_table(rows, "    ");
}

void print_adapter(const Process& process, const Adapter& adapter) {
  const record::Header& header = adapter.header;
  std::printf("  %s on %s (%s)\n", text_of(header.name).c_str(), text_of(header.device).c_str(),
              text_of(header.address).c_str());
  if (!adapter.live) {
    std::printf("    counts are %s old, as the kernel does not let datstat read the process's memory\n",
                duration_text(process.age_of(header.sampled_at)).c_str());
  }
  if (header.incomplete != 0)
    std::puts("    some objects are missing, as the record could not grow (ulimit -f)");
  for (const record::Listener& listener : adapter.listeners) {
    const size_t unanswered = adapter.unanswered(listener);
    std::printf("    listening on qualifier %" PRIu64 "%s\n", listener.qualifier,
                unanswered != 0
                    ? (", with " + counted(unanswered, "connection request") + " unanswered").c_str()
                    : "");
  }
  print_endpoints(process, adapter);
  for (const record::Srq& srq : adapter.srqs) {
    std::printf("    shared receive queue %s: %u of %u receives posted\n", handle_text(srq.handle).c_str(),
                srq.available.value, srq.depth);
  }
  print_evds(adapter);
  print_regions(adapter);
}

// ---- Rates ----

// The busiest senders, by the busiest of their targets.
void print_map(const std::vector<ProcessRates>& rates) {
  constexpr size_t most_rows = 16;
  constexpr size_t most_columns = 8;
  std::vector<const ProcessRates*> senders;
  std::map<pid_t, double> totals;
  for (const ProcessRates& each : rates) {
    if (each.sent_to.empty() || senders.size() == most_rows) continue;
    senders.push_back(&each);
    for (const auto& [target, rate] : each.sent_to) totals[target] += rate.bytes;
  }
  std::vector<std::pair<pid_t, double>> targets{totals.begin(), totals.end()};
  std::ranges::stable_sort(targets, std::greater{}, &std::pair<pid_t, double>::second);
  targets.resize(std::min(targets.size(), most_columns));
  std::ranges::sort(targets);
  std::ranges::sort(senders, {}, [](const ProcessRates* each) { return each->process->id; });

  std::vector<Row> rows{{"FROM \\ TO"}};
  for (const auto& [target, total] : targets)
    rows[0].push_back(target != 0 ? to_string(target) : "elsewhere");
  for (const ProcessRates* sender : senders) {
    Row& row = rows.emplace_back(Row{to_string(sender->process->id)});
    for (const auto& [target, total] : targets) {
      const auto rate = sender->sent_to.find(target);
      row.push_back(rate != sender->sent_to.end() ? bytes_text(rate->second.bytes) + "/s" : ".");
    }
  }
  if (!senders.empty()) std::puts("");
  print_table(rows);
}

}  // namespace

void print_list(const Host& host) {
  std::vector<Row> rows{{"PID", "COMMAND", "STATE", "ADAPTER", "ADDRESS", "ENDPOINTS", "SENT", "RECEIVED"}};
  for (const Process* process : host.shown()) {
    for (const Adapter& adapter : process->adapters) {
      rows.push_back({to_string(process->id), process->command, process->state_name(),
                      text_of(adapter.header.name), text_of(adapter.header.address),
                      to_string(adapter.endpoints.size()), traffic_text(adapter.sent()),
                      traffic_text(adapter.received())});
    }
  }
  print_table(rows);
  print_problems(host);
}

void print_details(const Host& host) {
  for (const Process* process : host.shown()) {
    if (process != host.shown().front()) std::puts("");
    print_problems(*process);
    if (process->adapters.empty()) continue;
    std::printf("%s is %s, and has %s pinned\n", process->title().c_str(), process->state_name(),
                size_text(process->pinned_bytes).c_str());
    for (const Adapter& adapter : process->adapters) print_adapter(*process, adapter);
  }
}

void print_findings(const Host& host, const std::vector<Finding>& findings) {
  if (!any_is_stuck(findings) && host.is_complete() && !host.shown().empty()) std::puts("Nothing is stuck.");
  for (const Finding& finding : findings)
    std::printf("%s%s\n", finding.kind == Finding::Kind::idle ? "idle: " : "", finding.text.c_str());
  print_problems(host);
}

void print_rates(const Host& host, const std::vector<ProcessRates>& rates) {
  const auto rate_text = [](const Rate& rate) {
    return count_text(rate.messages) + "/s, " + bytes_text(rate.bytes) + "/s";
  };
  std::vector<Row> rows{{"PID", "COMMAND", "STATE", "SENT", "RECEIVED", "SLOW", "REQUESTS"}};
  for (const ProcessRates& each : rates) {
    rows.push_back({to_string(each.process->id), each.process->command, each.process->state_name(),
                    rate_text(each.sent), rate_text(each.received), rate_text(each.slow),
                    to_string(each.unfinished_requests)});
  }
  print_table(rows);
  print_map(rates);
  print_problems(host);
}

}  // namespace dapple::datstat
