#include "registry/registry.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/cancellation.h"
#include "base/failure.h"
#include "base/log.h"
#include "base/settings.h"
#include "dapl/adapter/provider.h"
#include "registry/conf.h"
#include "registry/last_failure.h"
#include "registry/libraries.h"
#include "registry/outdated.h"

namespace dapple::registry {
namespace {

constexpr std::string_view relaxed_ordering_prefix = "RO_AWARE_";
constexpr const char* default_adapter = "dapple";

// One call of dat_ia_open.
struct Request {
  Key key;                  // Names DAPPLE_IA's adapter if that is set.
  bool redirected = false;  // By DAPPLE_IA.
  AdapterSpec spec;
  OpenArguments arguments;
};

bool is_name(const char* name) {
  return name != nullptr && strnlen(name, DAT_NAME_MAX_LENGTH) < DAT_NAME_MAX_LENGTH;
}

constexpr uint32_t latest_minor(uint32_t major) { return major == 1 ? 2 : 0; }

std::string version_of(const Key& key) { return std::to_string(key.major) + "." + std::to_string(key.minor); }

// Stock gives this one code whichever part of the key missed.
Failure not_found(Step step, std::string reason, std::string remedy) {
  return {error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), step, std::move(reason), std::move(remedy)};
}

DAT_RETURN open_own(const Transport& transport, std::string instance_data, const Request& request) {
  const Key& key = request.key;
  if ((key.major != 1 && key.major != 2) || key.minor > latest_minor(key.major)) {
    throw not_found(Step::line, "the program asks for DAT " + version_of(key), "Dapple has 1.1, 1.2 and 2.0");
  }
  AdapterSpec spec = request.spec;
  spec.variant = transport.variant;
  spec.instance_data = std::move(instance_data);
  const auto& [async_evd_length, async_evd, ia] = request.arguments;
  return open_adapter(load_transport(transport), spec, async_evd_length, async_evd, ia);
}

bool suits(const Line& line, const Request& request) {
  if (line.use != Line::Use::listed && line.use != Line::Use::fallback) return false;
  if (line.key.name != request.key.name) return false;
  if (line.key.satisfies(request.key)) return true;
  if (is_foreign(line.library)) return false;
  // Dapple's transports are thread-safe whatever the line says, and serve both versions. Only DAPPLE_IA
  // crosses versions: Open MPI opens every listed name, and would find each adapter twice.
  return request.redirected || (line.key.major == request.key.major && line.key.minor >= request.key.minor);
}

// In the file's order, but with the lines that match exactly first.
std::vector<const Line*> suitable_lines(const Conf& conf, const Request& request) {
  std::vector<const Line*> lines;
  for (const bool exact : {true, false}) {
    for (const Line& line : conf.lines) {
      if ((line.key == request.key) == exact && suits(line, request)) lines.push_back(&line);
    }
  }
  return lines;
}

DAT_RETURN open_line(const Line& line, const Request& request) {
  if (const auto transport = transport_for_library(line.library)) {
    return open_own(*transport, line.instance_data, request);
  }
  if (request.arguments.async_evd == nullptr) return invalid_argument(3);
  if (request.arguments.ia == nullptr) return invalid_argument(4);
  open_foreign(line, request.arguments);
  return DAT_SUCCESS;
}

// As in stock, a later line stands in only for one whose library does not load.
DAT_RETURN open_first_loadable(const std::vector<const Line*>& lines, const Request& request) {
  std::vector<Failure> failures;
  for (const Line* line : lines) {
    try {
      return open_line(*line, request);
    } catch (const Failure& failure) {
      if (failure.step() != Step::library) throw;
      if (line != lines.back()) log(Level::warning, "line %u: %s", line->number, failure.what());
      failures.push_back(failure);
    }
  }
  throw Failure{failures.front()};
}

Failure explain_miss(const std::vector<Conf>& confs, const Request& request) {
  const Key& key = request.key;
  const std::string name = '"' + key.name + (request.redirected ? "\" (from DAPPLE_IA)" : "\"");
  const auto has_name = [&](const Line& any) { return any.key.name == key.name; };
  const auto conf = std::ranges::find_if(confs, [&](const Conf& any) {
    return (any.problem && (any.state == Conf::State::refused || confs.size() == 1)) ||
           std::ranges::any_of(any.lines, has_name);
  });
  if (conf == confs.end()) {
    std::string paths;
    for (const Conf& searched : confs) paths += (paths.empty() ? "" : " or ") + searched.path;
    return not_found(Step::line, name + " is not in " + paths,
                     "datinfo lists the names, and DAPPLE_IA=NAME redirects a program to one");
  }
  if (conf->problem) {
    return not_found(Step::file, name + " is unknown: " + conf->problem->what(), conf->problem->remedy());
  }
  const auto line = std::ranges::find_if(conf->lines, has_name);
  const std::string where = conf->path + ": line " + std::to_string(line->number) + ": ";
  if (line->use != Line::Use::listed)
    return not_found(Step::line, where + line->diagnosis, "correct the line");
  const auto describe = [](const Key& any) {
    return "u" + version_of(any) + (any.thread_safe ? " threadsafe" : " nonthreadsafe");
  };
  return not_found(
      Step::line, where + name + " is " + describe(line->key) + ", but the program asks for " + describe(key),
      "add a line for what it asks");
}

DAT_RETURN resolve_and_open(Request request) {
  check_log_setting();
  if (request.key.name.starts_with(relaxed_ordering_prefix)) {
    request.key.name.erase(0, relaxed_ordering_prefix.size());
    request.spec.relaxed_ordering = true;
  }
  request.spec.name = request.key.name;
  request.spec.api_major = request.key.major;
  request.spec.api_minor = latest_minor(request.key.major);
  if (auto name = text_setting("DAPPLE_IA")) {
    request.key.name = std::move(*name);
    request.redirected = true;
  }

  const std::vector<Conf> confs = read_confs(request.key.major);
  for (const Conf& conf : confs) {
    log_diagnoses(conf);
    if (const auto lines = suitable_lines(conf, request); !lines.empty())
      return open_first_loadable(lines, request);
  }
  if (const auto transport = transport_for_built_in(request.key.name))
    return open_own(*transport, "", request);
  const OpenArguments& arguments = request.arguments;
  if (arguments.async_evd != nullptr && arguments.ia != nullptr && open_registered(request.key, arguments)) {
    return DAT_SUCCESS;
  }
  throw explain_miss(confs, request);
}

// Null if no file has one.
const Line* line_for_dat_2(const std::vector<Conf>& confs, const char* name) {
  for (const Conf& conf : confs) {
    for (const Line& line : conf.lines) {
      if (line.use == Line::Use::listed && line.key.name == name && line.key.major == 2) return &line;
    }
  }
  return nullptr;
}

// Asks the provider of `name` about `other`. Only foreign providers can have high availability.
DAT_HA_RELATIONSHIP ask_related(const std::vector<Conf>& confs, const char* name, const char* other) {
  const Line* line = line_for_dat_2(confs, name);
  if (line == nullptr || !is_foreign(line->library)) return DAT_HA_UNKNOWN;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  std::string other_name = other;
  try {
    open_foreign(*line, {1, &async_evd, &ia});
  } catch (const Failure& failure) {
    failure.log();
    return DAT_HA_UNKNOWN;
  }
  const DAT_PROVIDER* table = foreign_table_of(ia);
  DAT_BOOLEAN related = DAT_FALSE;
  const bool answered = table != nullptr && table->ia_ha_related_func != nullptr &&
                        table->ia_ha_related_func(ia, other_name.data(), &related) == DAT_SUCCESS;
  close(ia, DAT_CLOSE_ABRUPT_FLAG);
  if (!answered) return DAT_HA_UNKNOWN;
  return related != DAT_FALSE ? DAT_HA_TRUE : DAT_HA_FALSE;
}

}  // namespace

DAT_RETURN open(const char* name, uint32_t major, uint32_t minor, bool thread_safe,
                const OpenArguments& arguments) {
  const NoCancellation no_cancellation;
  forget_failure();
  if (!is_name(name)) return invalid_argument(1);
  return guarded([&] {
    try {
      return resolve_and_open({{name, major, minor, thread_safe}, false, {}, arguments});
    } catch (const Failure& failure) {
      remember_failure(failure);
      throw;
    }
  });
}

DAT_RETURN close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  const NoCancellation no_cancellation;
  if (const auto code = close_foreign(ia, flags)) return *code;
  return provider_table.ia_close_func(ia, flags);
}

DAT_RETURN list(uint32_t api_major, DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO** providers) {
  if (count == nullptr) return invalid_argument(2);
  *count = 0;
  const NoCancellation no_cancellation;
  return guarded([&]() -> DAT_RETURN {
    const Conf conf = read_conf(api_major);
    log_diagnoses(conf);
    if (conf.state == Conf::State::refused) {
      conf.problem->log();
      return error(DAT_INTERNAL_ERROR);
    }
    std::vector<Key> keys;
    if (conf.state == Conf::State::absent) {
      keys.push_back({default_adapter, api_major, latest_minor(api_major), true});
    } else if (misses_every_device(conf)) {
      log(Level::warning, "%s names none of this host's RDMA devices, so dapple-verbs is listed first",
          conf.path.c_str());
      keys.push_back({"dapple-verbs", api_major, latest_minor(api_major), true});
    }
    for (const Line& line : conf.lines) {
      if (line.use == Line::Use::listed) keys.push_back(line.key);
    }

    if (capacity <= 0 || providers == nullptr) {
      *count = static_cast<DAT_COUNT>(keys.size());
      return invalid_argument(capacity <= 0 ? 1 : 3);
    }
    // A short array is filled and succeeds: Open MPI has room for eight.
    const size_t filled = std::min(keys.size(), static_cast<size_t>(capacity));
    if (std::find(providers, providers + filled, nullptr) != providers + filled) return invalid_argument(3);
    for (size_t i = 0; i < filled; ++i) *providers[i] = keys[i].info();
    *count = static_cast<DAT_COUNT>(filled);
    return DAT_SUCCESS;
  });
}

DAT_RETURN providers_related(const char* first, const char* second, DAT_HA_RELATIONSHIP* relationship) {
  if (!is_name(first)) return invalid_argument(1);
  if (!is_name(second)) return invalid_argument(2);
  if (relationship == nullptr) return invalid_argument(3);
  const NoCancellation no_cancellation;
  return guarded([&]() -> DAT_RETURN {
    const std::vector<Conf> confs = read_confs(2);
    for (const char* name : {first, second}) {
      const bool listed = std::ranges::any_of(confs, [&](const Conf& conf) {
        return std::ranges::any_of(conf.lines, [&](const Line& line) {
          return line.use == Line::Use::listed && line.key.name == name;
        });
      });
      if (!listed && !transport_for_built_in(name))
        throw explain_miss(confs, {{name, 2, 0, false}, false, {}, {}});
    }
    const DAT_HA_RELATIONSHIP one = ask_related(confs, first, second);
    const DAT_HA_RELATIONSHIP other = ask_related(confs, second, first);
    if (one == DAT_HA_UNKNOWN || other == DAT_HA_UNKNOWN) {
      *relationship = one == DAT_HA_UNKNOWN ? other : one;
    } else {
      *relationship = one == other ? one : DAT_HA_CONFLICTING;
    }
    return DAT_SUCCESS;
  });
}

}  // namespace dapple::registry
