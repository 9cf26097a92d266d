#include "dtest/datinfo/survey.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "dtest/common/channel.h"
#include "dtest/common/dat.h"

namespace dapple::datinfo {
namespace {

using namespace tool;

// MPI libraries register at least this much before their first message.
constexpr uint64_t useful_locked_memory = 64 << 20;

// Stock's providers print their complaints on standard output, where they would spoil the report.
class OutputToStderr {
 public:
  OutputToStderr() { dup2(STDERR_FILENO, STDOUT_FILENO); }
  ~OutputToStderr() {
    std::fflush(stdout);
    dup2(saved_.get(), STDOUT_FILENO);
  }

 private:
  Socket saved_{dup(STDOUT_FILENO)};
};

Problem problem_from(const DAPPLE_FAILURE& failure) { return {failure.step, failure.reason, failure.remedy}; }

std::vector<File> files_of(DAT_UINT32 api_major) {
  const auto copy = [](const DAPPLE_CONF* conf, void* context) {
    File& file = static_cast<std::vector<File>*>(context)->emplace_back();
    file.path = conf->path;
    file.state = conf->state;
    if (conf->problem != nullptr) file.problem = problem_from(*conf->problem);
    for (const DAPPLE_CONF_LINE& line : std::span{conf->lines, conf->line_count}) {
      Entry& entry = file.entries.emplace_back(Entry{line.number,
                                                     line.use,
                                                     line.info,
                                                     line.library,
                                                     line.instance_data,
                                                     line.foreign != DAT_FALSE,
                                                     {},
                                                     {},
                                                     {}});
      if (line.use == DAPPLE_LINE_MALFORMED) {
        entry.problem = Problem{"line", line.diagnosis, "correct the line; dat.conf(5) gives its form"};
      } else {
        entry.note = line.diagnosis;
      }
    }
  };
  std::vector<File> files;
  check(dapple_read_all_confs(api_major, copy, &files), "reading dat.conf");
  return files;
}

// DAT 1.2 reads all that 2.0 does, but may first read a file of its own, which is shown last.
std::vector<File> read_files() {
  std::vector<File> files = files_of(1);
  const File newer = files_of(2).front();
  if (files.front().path == newer.path) return files;
  for (Entry& entry : files.front().entries) {
    if (entry.use != DAPPLE_LINE_LISTED || entry.info.dapl_version_major == 1) continue;
    entry.use = DAPPLE_LINE_IGNORED;
    entry.note = "only programs for DAT 1.2 read this file";
  }
  if (files.size() == 1) files.push_back(newer);
  std::rotate(files.begin(), files.begin() + 1, files.end());
  return files;
}

std::string named_attribute(const DAT_PROVIDER_ATTR& provider, std::string_view name) {
  for (DAT_COUNT i = 0; i < provider.num_provider_specific_attr; ++i) {
    if (provider.provider_specific_attr[i].name == name) return provider.provider_specific_attr[i].value;
  }
  return {};
}

Details details_of(DAT_IA_HANDLE ia) {
  DAT_IA_ATTR adapter{};
  DAT_PROVIDER_ATTR provider{};
  check(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &adapter, DAT_PROVIDER_FIELD_ALL, &provider),
        "dat_ia_query");
  const auto count = [](DAT_COUNT value) { return static_cast<uint64_t>(std::max(value, 0)); };
  return {adapter.adapter_name,
          named_attribute(provider, "DAPPLE_HCA"),
          adapter.ia_address_ptr != nullptr ? address_text(adapter.ia_address_ptr) : "",
          named_attribute(provider, "DAPPLE_SHM_COPY"),
          named_attribute(provider, "REMOTE_TRANSPORT"),
          named_attribute(provider, "REMOTE_REASON"),
          {{"max_eps", "endpoints", count(adapter.max_eps)},
           {"max_dto_per_ep", "queue depth", count(adapter.max_dto_per_ep)},
           {"max_evd_qlen", "events", count(adapter.max_evd_qlen)},
           {"max_lmrs", "regions", count(adapter.max_lmrs)},
           {"max_iov_segments_per_dto", "segments", count(adapter.max_iov_segments_per_dto)},
           {"max_message_size", "message bytes", adapter.max_message_size},
           {"max_rdma_size", "RDMA bytes", adapter.max_rdma_size},
           {"max_private_data_size", "private data bytes", count(provider.max_private_data_size)}}};
}

// Tries rather than infers, because the limit binds only adapters that pin memory, and not every user.
std::optional<Problem> try_locked_memory(DAT_IA_HANDLE ia, uint64_t limit) {
  if (limit >= useful_locked_memory) return std::nullopt;
  Pz pz;
  if (dat_pz_create(ia, pz.out()) != DAT_SUCCESS) return std::nullopt;
  std::vector<std::byte> memory(limit + 1);
  try {
    const Region region{ia, pz.get(), memory};
    return std::nullopt;
  } catch (const Error&) {
    return Problem{
        "limit",
        "the locked-memory limit is " + std::to_string(limit >> 10) +
            " KiB, and no more than that can be registered",
        "raise it: ulimit -l unlimited, memlock in /etc/security/limits.conf, or LimitMEMLOCK=infinity "
        "for the service that starts jobs"};
  }
}

void probe(Entry& entry, std::optional<uint64_t> locked_memory_limit) {
  if (entry.use != DAPPLE_LINE_LISTED) return;
  DAT_PROVIDER_INFO& info = entry.info;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  Ia ia;
  const DAT_RETURN code = dat_ia_openv(info.ia_name, 8, &async_evd, ia.out(), info.dapl_version_major,
                                       info.dapl_version_minor, info.is_thread_safe);
  if (code != DAT_SUCCESS) {
    DAPPLE_FAILURE failure{};
    entry.problem = dapple_open_failure(&failure) == DAT_SUCCESS ? problem_from(failure)
                                                                 : Problem{"resource", describe(code), ""};
    return;
  }
  entry.details.emplace();
  if (entry.foreign && info.dapl_version_major == 1) return;  // It would answer in the layouts of DAT 1.2.
  try {
    entry.details = details_of(ia.get());
    if (locked_memory_limit) entry.problem = try_locked_memory(ia.get(), *locked_memory_limit);
  } catch (const Error& error) {
    entry.problem = Problem{"device", error.what(), ""};
  }
}

bool contains(const std::vector<Entry>& entries, const std::string& name) {
  return std::ranges::any_of(entries, [&](const Entry& entry) { return entry.name() == name; });
}

// A line of the same name takes a built-in's place.
std::vector<Entry> built_ins_beside(const std::vector<File>& files) {
  std::vector<Entry> entries;
  for (const std::string name : {"dapple", "dapple-shm", "dapple-verbs", "dapple-net", "dapple-fabric"}) {
    const auto replaces = [&](const Entry& line) {
      return line.use == DAPPLE_LINE_LISTED && line.info.dapl_version_major == 2 && line.name() == name;
    };
    if (std::ranges::any_of(files,
                            [&](const File& file) { return std::ranges::any_of(file.entries, replaces); }))
      continue;
    Entry& entry = entries.emplace_back();
    entry.info = {{}, 2, 0, DAT_TRUE};
    name.copy(entry.info.ia_name, name.size());
  }
  return entries;
}

// A host need not have the hardware for every built-in, so only one that someone asks for counts.
bool is_healthy(const Survey& survey) {
  const bool named = survey.named;
  const auto opens_elsewhere = [&](const Entry& unused) {
    return std::ranges::any_of(survey.files, [&](const File& file) {
      return std::ranges::any_of(
          file.entries, [&](const Entry& other) { return other.details && other.name() == unused.name(); });
    });
  };
  const auto is_sound = [&](const Entry& entry) {
    const bool wanted =
        named || entry.line != 0 || entry.name() == default_adapter || entry.name() == survey.redirect;
    if (entry.problem) return !wanted && !entry.details;
    return !named || entry.use != DAPPLE_LINE_IGNORED || opens_elsewhere(entry);
  };
  const char* chosen = std::getenv("DAT_OVERRIDE");
  const auto is_sound_file = [&](const File& file) {
    const bool missed = file.state == DAPPLE_CONF_ABSENT && chosen != nullptr && *chosen != '\0';
    return (named || (file.state != DAPPLE_CONF_REFUSED && !missed)) &&
           std::ranges::all_of(file.entries, is_sound);
  };
  return survey.unknown_names.empty() && std::ranges::all_of(survey.files, is_sound_file) &&
         std::ranges::all_of(survey.built_ins, is_sound);
}

}  // namespace

std::string Entry::version() const {
  return std::to_string(info.dapl_version_major) + "." + std::to_string(info.dapl_version_minor);
}

const char* Entry::status() const {
  if (use == DAPPLE_LINE_MALFORMED) return "malformed";
  if (use != DAPPLE_LINE_LISTED) return "unused";
  if (!details) return "fails";
  return problem ? "limited" : "opens";
}

Survey take_survey(const std::vector<std::string>& names) {
  Survey survey;
  survey.named = !names.empty();
  if (const char* redirect = std::getenv("DAPPLE_IA")) survey.redirect = redirect;
  unsetenv("DAPPLE_IA");
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    survey.locked_memory_limit = limit.rlim_cur;
  }
  survey.files = read_files();
  survey.built_ins = built_ins_beside(survey.files);

  std::vector<std::vector<Entry>*> groups{&survey.built_ins};
  for (File& file : survey.files) groups.push_back(&file.entries);
  survey.unknown_names = names;
  if (names.empty() && !survey.redirect.empty()) survey.unknown_names.push_back(survey.redirect);

  const OutputToStderr redirected;
  for (std::vector<Entry>* entries : groups) {
    std::erase_if(survey.unknown_names, [&](const std::string& name) { return contains(*entries, name); });
    if (!names.empty()) {
      std::erase_if(*entries,
                    [&](const Entry& entry) { return std::ranges::count(names, entry.name()) == 0; });
    }
    for (Entry& entry : *entries) probe(entry, survey.locked_memory_limit);
  }
  survey.healthy = is_healthy(survey);
  return survey;
}

}  // namespace dapple::datinfo
