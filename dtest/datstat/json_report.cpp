#include <cstdio>
#include <nlohmann/json.hpp>

#include "dtest/datstat/report.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using Json = nlohmann::ordered_json;

// Raised when a member changes its meaning or goes away.
constexpr int format_version = 1;

Json or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }
Json or_null(pid_t id) { return id == 0 ? Json{} : Json(id); }
Json seconds(Stamp duration) {
  const Stamp milliseconds = duration / 1'000'000;
  return static_cast<double>(milliseconds) / 1000;
}

Json describe(const record::Traffic& traffic) {
  return {{"messages", traffic.operations}, {"bytes", traffic.bytes}};
}
Json describe(const Rate& rate) { return {{"messages", rate.messages}, {"bytes", rate.bytes}}; }

template <class List, class Describe>
Json array_of(const List& list, Describe describe_one) {
  Json array = Json::array();
  for (const auto& each : list) array.push_back(describe_one(each));
  return array;
}

Json describe(const Process& process, const Endpoint& endpoint) {
  Json slow = Json::object();
  for (size_t why = 0; why < detour_names.size(); ++why) {
    if (endpoint.detours.value[why].operations != 0)
      slow[detour_names[why].key] = describe(endpoint.detours.value[why]);
  }
  return {
      {"handle", handle_text(endpoint.handle)},
      {"state", state_name(endpoint.state)},
      {"transport", or_null(text_of(endpoint.transport))},
      {"route", or_null(text_of(endpoint.route))},
      {"local_qualifier", endpoint.local_qualifier},
      {"peer_address", or_null(text_of(endpoint.remote_address))},
      {"peer_qualifier", endpoint.remote_qualifier},
      {"peer_pid", or_null(peer_id(endpoint))},
      {"srq", endpoint.srq != 0 ? Json(handle_text(endpoint.srq)) : Json{}},
      {"posted_receives", endpoint.posted_receives()},
      {"unfinished_requests", endpoint.unfinished_requests()},
      {"oldest_seconds", endpoint.knows_oldest() ? seconds(process.age_of(endpoint.oldest.since)) : Json{}},
      {"sent", describe(endpoint.sent())},
      {"received", describe(endpoint.received())},
      {"slow", std::move(slow)},
      {"errors", endpoint.failures},
      {"last_error", or_null(text_of(endpoint.last_failure))}};
}

void add_objects(const Process& process, const Adapter& adapter, Json& into) {
  into["listeners"] = array_of(adapter.listeners, [&](const record::Listener& listener) -> Json {
    return {{"qualifier", listener.qualifier}, {"unanswered", adapter.unanswered(listener)}};
  });
  into["srqs"] = array_of(adapter.srqs, [](const record::Srq& srq) -> Json {
    return {
        {"handle", handle_text(srq.handle)}, {"posted_receives", srq.available.value}, {"depth", srq.depth}};
  });
  into["evds"] = array_of(adapter.evds, [](const record::Evd& evd) -> Json {
    return {{"handle", handle_text(evd.handle)},
            {"streams", streams_text(evd.flags)},
            {"events", evd.events.value},
            {"capacity", evd.capacity},
            {"consumer", consumer_name(evd)}};
  });
  into["regions"] = array_of(adapter.regions, [](const record::Region& region) -> Json {
    return {{"handle", handle_text(region.handle)},
            {"bytes", region.length},
            {"rights", rights_text(region.rights)}};
  });
  into["endpoints"] =
      array_of(adapter.endpoints, [&](const Endpoint& each) { return describe(process, each); });
}

Json describe(const Process& process, const Adapter& adapter, bool detailed) {
  const record::Header& header = adapter.header;
  Json result{{"name", text_of(header.name)},
              {"device", text_of(header.device)},
              {"address", text_of(header.address)},
              {"counts_age_seconds", seconds(adapter.live ? 0 : process.age_of(header.sampled_at))},
              {"complete", header.incomplete == 0},
              {"endpoint_count", adapter.endpoints.size()},
              {"sent", describe(adapter.sent())},
              {"received", describe(adapter.received())},
              {"registered_bytes", adapter.registered_bytes()},
              {"pinned_bytes", adapter.pinned_bytes()}};
  if (detailed) add_objects(process, adapter, result);
  return result;
}

Json identify(const Process& process) {
  return {{"pid", process.id}, {"command", process.command}, {"state", process.state_name()}};
}

Json begin_report(const Host& host) {
  Json problems = Json::array();
  for (const Process* process : host.shown()) {
    const auto add = [&](const std::string& text) {
      problems.push_back({{"pid", process->id}, {"text", process->title() + " " + text}});
    };
    std::ranges::for_each(process->problems, add);
    if (!process->absence.empty()) add(process->absence);
  }
  return {{"format_version", format_version}, {"problems", std::move(problems)}};
}

// All text has been escaped to ASCII.
void print(const Json& report) { std::puts(report.dump().c_str()); }

}  // namespace

void print_processes_json(const Host& host, bool detailed) {
  Json report = begin_report(host);
  Json& processes = report["processes"] = Json::array();
  for (const Process* process : host.shown()) {
    if (process->adapters.empty()) continue;
    Json& entry = processes.emplace_back(identify(*process));
    entry["pinned_bytes"] = process->pinned_bytes;
    entry["adapters"] =
        array_of(process->adapters, [&](const Adapter& each) { return describe(*process, each, detailed); });
  }
  print(report);
}

void print_findings_json(const Host& host, const std::vector<Finding>& findings) {
  static constexpr std::array kinds{"halted", "cycle", "request", "connection", "message", "idle"};
  Json report = begin_report(host);
  report["stuck"] = any_is_stuck(findings);
  report["findings"] = array_of(findings, [](const Finding& finding) -> Json {
    return {{"kind", kinds.at(static_cast<size_t>(finding.kind))},
            {"pid", finding.process->id},
            {"seconds", finding.age != 0 ? seconds(finding.age) : Json{}},
            {"root_pid", or_null(finding.root != nullptr ? finding.root->id : 0)},
            {"cycle", finding.cycle},
            {"text", finding.text}};
  });
  print(report);
}

void print_rates_json(const Host& host, const std::vector<ProcessRates>& rates) {
  Json report = begin_report(host);
  report["rates"] = array_of(rates, [](const ProcessRates& each) {
    Json entry = identify(*each.process);
    entry["sent"] = describe(each.sent);
    entry["received"] = describe(each.received);
    entry["slow"] = describe(each.slow);
    entry["unfinished_requests"] = each.unfinished_requests;
    entry["sent_to"] = array_of(each.sent_to, [](const std::pair<const pid_t, Rate>& flow) {
      Json target = describe(flow.second);
      target["pid"] = or_null(flow.first);
      return target;
    });
    return entry;
  });
  print(report);
}

}  // namespace dapple::datstat
