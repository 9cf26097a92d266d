#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "dtest/datinfo/report.h"

namespace dapple::datinfo {
namespace {

using Json = nlohmann::ordered_json;

// Raised when a member changes its meaning or goes away.
constexpr int format_version = 1;

Json or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

Json describe(const std::optional<Problem>& problem) {
  if (!problem) return nullptr;
  return {{"step", problem->step}, {"reason", problem->reason}, {"remedy", or_null(problem->remedy)}};
}

Json describe(const std::optional<Details>& details) {
  if (!details) return nullptr;
  Json limits = Json::object();
  for (const Limit& limit : details->limits) limits[limit.key] = limit.value;
  return {{"device", or_null(details->device)},
          {"family", or_null(details->family)},
          {"address", or_null(details->address)},
          {"copy_path", or_null(details->copy_path)},
          {"remote", or_null(details->remote)},
          {"remote_reason", or_null(details->remote_reason)},
          {"limits", limits}};
}

Json describe(const Entry& entry, const File* file) {
  const bool from_line = file != nullptr && entry.use != DAPPLE_LINE_MALFORMED;
  return {{"name", or_null(entry.name())},
          {"file", file != nullptr ? Json(file->path) : Json{}},
          {"line", file != nullptr ? Json(entry.line) : Json{}},
          {"api", from_line ? Json(entry.version()) : Json{}},
          {"library", from_line ? Json(entry.library) : Json{}},
          {"instance_data", from_line ? Json(entry.instance_data) : Json{}},
          {"status", entry.status()},
          {"note", or_null(entry.note)},
          {"problem", describe(entry.problem)},
          {"details", describe(entry.details)}};
}

}  // namespace

void print_json(const Survey& survey, const std::optional<Transfer>& transfer) {
  static constexpr std::array states{"read", "absent", "refused"};
  Json files = Json::array();
  Json adapters = Json::array();
  for (const File& file : survey.files) {
    files.push_back(
        {{"path", file.path}, {"state", states.at(file.state)}, {"problem", describe(file.problem)}});
    for (const Entry& entry : file.entries) adapters.push_back(describe(entry, &file));
  }
  for (const Entry& entry : survey.built_ins) adapters.push_back(describe(entry, nullptr));

  Json report{
      {"format_version", format_version},
      {"ok", survey.healthy},
      {"files", files},
      {"adapters", adapters},
      {"unknown_names", survey.unknown_names},
      {"redirect", or_null(survey.redirect)},
      {"locked_memory_limit", survey.locked_memory_limit ? Json(*survey.locked_memory_limit) : Json{}}};
  if (transfer) {
    report["check"] = {
        {"adapter", transfer->adapter}, {"ok", transfer->error.empty()}, {"error", or_null(transfer->error)}};
  }
  // A dat.conf may hold bytes that are not UTF-8.
  std::puts(report.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace dapple::datinfo
