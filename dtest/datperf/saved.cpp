#include "dtest/datperf/saved.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "dtest/common/error.h"
#include "dtest/common/options.h"
#include "dtest/common/owned.h"

namespace dapple::tool {
namespace {

using Json = nlohmann::ordered_json;

// Raise it when a field goes or changes its meaning. Readers ignore fields that they do not know.
constexpr uint64_t file_format = 1;

// Both forms name their fields alike: a CSV line is a result's object with the run's fields around it.
// Columns are only ever added at the end.
constexpr std::array columns{"format",
                             "adapter",
                             "completions",
                             "memory",
                             "window",
                             "idle",
                             "operation",
                             "size",
                             "latency_iterations",
                             "median_us",
                             "p99_us",
                             "mean_us",
                             "bandwidth_iterations",
                             "megabytes_per_second",
                             "messages_per_second",
                             "endpoints",
                             "receives",
                             "threads"};

Json object_of(const Conditions& conditions) {
  return {{"format", file_format},
          {"tool", "datperf"},
          {"version", DAPPLE_VERSION},
          {"adapter", conditions.adapter},
          {"completions", conditions.completions},
          {"memory", conditions.memory},
          {"window", conditions.window},
          {"idle", conditions.idle},
          {"endpoints", conditions.endpoints},
          {"receives", conditions.receives},
          {"threads", conditions.threads}};
}

// Six figures say more than any measurement here knows.
double rounded(double value) { return std::stod(format("%.6g", value)); }

Json object_of(const Result& row) {
  Json object{{"operation", name_of(row.operation)}, {"size", row.size}};
  if (row.latency) {
    object["latency_iterations"] = row.latency->iterations;
    object["median_us"] = rounded(row.latency->median);
    object["p99_us"] = rounded(row.latency->p99);
    object["mean_us"] = rounded(row.latency->mean);
  }
  if (row.bandwidth) {
    object["bandwidth_iterations"] = row.bandwidth->iterations;
    object["megabytes_per_second"] = rounded(row.bandwidth->megabytes_per_second);
    object["messages_per_second"] = rounded(row.bandwidth->messages_per_second);
  }
  return object;
}

template <class Value>
Value field(const Json& object, const char* name) {
  if (!object.contains(name)) throw Error{format("'%s' is missing", name)};
  const Json& value = object[name];
  const bool fits = std::is_same_v<Value, std::string> ? value.is_string()
                    : std::is_same_v<Value, double>    ? value.is_number() && value >= 0
                                                       : value.is_number_unsigned();
  if (!fits) throw Error{format("'%s' has a wrong value", name)};
  return value.get<Value>();
}

// For the fields that earlier files of this format lack.
template <class Value>
Value field_or(const Json& object, const char* name, const Value& absent) {
  return object.contains(name) ? field<Value>(object, name) : absent;
}

Conditions conditions_of(const Json& object) {
  if (const auto found = field<uint64_t>(object, "format"); found != file_format) {
    throw Error{"it is in format " + std::to_string(found) + ", and this datperf reads format " +
                std::to_string(file_format)};
  }
  const Conditions usual;
  return {field<std::string>(object, "adapter"),
          field<std::string>(object, "completions"),
          field<std::string>(object, "memory"),
          field<uint64_t>(object, "window"),
          field<uint64_t>(object, "idle"),
          field_or(object, "endpoints", usual.endpoints),
          field_or(object, "receives", usual.receives),
          field_or(object, "threads", usual.threads)};
}

void add_row(Results& results, const Json& object) {
  Result row;
  row.operation = static_cast<Operation>(parse_choice(field<std::string>(object, "operation"),
                                                      {operation_names.begin(), operation_names.end()}));
  row.size = field<uint64_t>(object, "size");
  if (row.size == 0) throw Error{"'size' has a wrong value"};
  if (object.contains("latency_iterations")) {
    row.latency = {field<uint64_t>(object, "latency_iterations"), field<double>(object, "median_us"),
                   field<double>(object, "p99_us"), field<double>(object, "mean_us")};
  }
  if (object.contains("bandwidth_iterations")) {
    row.bandwidth = {field<uint64_t>(object, "bandwidth_iterations"),
                     field<double>(object, "megabytes_per_second"),
                     field<double>(object, "messages_per_second")};
  }
  for (const Result& other : results.rows) {
    if (other.operation == row.operation && other.size == row.size) throw Error{"a result appears twice"};
  }
  results.rows.push_back(row);
}

Results from_json(const std::string& text) {
  const Json document = Json::parse(text);
  Results results{conditions_of(document), {}};
  if (!document.contains("results") || !document["results"].is_array()) throw Error{"'results' is missing"};
  for (const Json& object : document["results"]) add_row(results, object);
  return results;
}

std::string cell_of(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& text = value.get_ref<const std::string&>();
  if (text.find_first_of(",\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::vector<std::string> cells_of(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == ',' && !quoted) {
      cells.emplace_back();
    } else if (line[i] != '"' || (quoted && line.substr(i + 1).starts_with('"'))) {
      cells.back() += line[i];
      if (line[i] == '"') ++i;
    } else {
      quoted = !quoted;
    }
  }
  return cells;
}

Results from_csv(const std::string& text) {
  if (!text.ends_with('\n')) throw Error{"its last line is cut short"};
  const std::vector<std::string> lines = split(text, '\n');
  const std::vector<std::string> names = cells_of(lines[0]);
  Results results;
  for (size_t line = 1; line + 1 < lines.size(); ++line) {
    const std::vector<std::string> cells = cells_of(lines[line]);
    if (cells.size() != names.size()) throw Error{format("line %zu does not match the heading", line + 1)};
    Json object;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      const Json number = Json::parse(cells[i], nullptr, false);
      object[names[i]] = number.is_number() && names[i] != "adapter" ? number : Json(cells[i]);
    }
    results.conditions = conditions_of(object);
    add_row(results, object);
  }
  return results;
}

std::string read_file(const std::string& path) {
  constexpr size_t longest = 16 << 20;
  const Owned<FILE*, fclose> file{std::fopen(path.c_str(), "re")};
  if (!file) throw_errno("cannot open it");
  std::string text;
  for (int letter = 0; (letter = std::getc(file.get())) != EOF;) {
    if (text.size() == longest) throw Error{"it is too long to be a saved result"};
    text += static_cast<char>(letter);
  }
  if (std::ferror(file.get()) != 0) throw_errno("cannot read it");
  return text;
}

}  // namespace

std::string to_json(const Results& results) {
  Json document = object_of(results.conditions);
  for (const Result& row : results.rows) document["results"].push_back(object_of(row));
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string to_csv(const Results& results) {
  std::string text;
  for (const char* column : columns) text.append(column).append(",");
  text.back() = '\n';
  for (const Result& row : results.rows) {
    Json object = object_of(results.conditions);
    object.update(object_of(row));
    for (const char* column : columns) text.append(cell_of(object[column])).append(",");
    text.back() = '\n';
  }
  return text;
}

Results load_results(const std::string& path) {
  try {
    const std::string text = read_file(path);
    if (text.starts_with("format,")) return from_csv(text);
    const size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string::npos || text[first] != '{') throw Error{"it is not datperf's JSON or CSV"};
    return from_json(text);
  } catch (const std::exception& error) {
    throw Error{path + ": " + error.what()};
  }
}

}  // namespace dapple::tool
