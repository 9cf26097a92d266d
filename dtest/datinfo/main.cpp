// datinfo: which adapters open, and why the others do not.
#include <algorithm>

#include "dtest/common/error.h"
#include "dtest/common/options.h"
#include "dtest/datinfo/generate.h"
#include "dtest/datinfo/qualify.h"
#include "dtest/datinfo/report.h"

namespace dapple::datinfo {
namespace {

using namespace tool;

constexpr const char* usage =
    "Usage: datinfo [--json] [NAME...]\n"
    "       datinfo [--json] --check NAME\n"
    "       datinfo --qualify NAME [HOST | --serve]\n"
    "       datinfo --generate\n"
    "Shows which dat.conf is read, whether each adapter opens, and if not, why.";

bool anything_opened(const Survey& survey) {
  const auto any_opened = [](const std::vector<Entry>& entries) {
    return std::ranges::any_of(entries, [](const Entry& entry) { return entry.details.has_value(); });
  };
  return any_opened(survey.built_ins) || std::ranges::any_of(survey.files, any_opened, &File::entries);
}

int run(int argc, char** argv) {
  std::optional<std::string> checked;
  std::optional<std::string> qualified;
  bool serve = false;
  bool generate = false;
  bool json = false;
  Options options{"datinfo", usage};
  options
      .add({'c', "check"}, "NAME", "connect two processes over that adapter and move data",
           [&](const std::string& name) { checked = name; })
      .add({'q', "qualify"}, "NAME", "try all that the adapter advertises, with HOST or a second process",
           [&](const std::string& name) { qualified = name; })
      .flag({'s', "serve"}, "be the HOST of another's --qualify", serve)
      .flag({'g', "generate"}, "print a dat.conf for this host's hardware", generate)
      .flag({'j', "json"}, "report in JSON", json);
  const auto names = options.parse(argc, argv);
  if (!names) return 0;
  if (checked && !names->empty()) throw UsageError{"--check takes one name"};

  if (serve && !qualified) throw UsageError{"--serve goes with --qualify"};
  if (qualified) {
    if (checked || generate || json || names->size() > (serve ? 0 : 1))
      throw UsageError{"--qualify takes one name, and then a host or --serve"};
    if (serve) return serve_qualification(*qualified);
    return qualify(*qualified, names->empty() ? std::nullopt : std::optional{names->front()});
  }
  if (generate) {
    if (checked || json || !names->empty()) throw UsageError{"--generate takes no other arguments"};
    print_generated_conf();
    return 0;
  }

  Survey survey = take_survey(checked ? std::vector{*checked} : *names);
  std::optional<Transfer> transfer;
  if (checked) {
    transfer = anything_opened(survey) ? try_transfer(*checked) : Transfer{*checked, "it does not open"};
    survey.healthy = survey.healthy && transfer->error.empty();
  }
  (json ? print_json : print_text)(survey, transfer);
  return survey.healthy ? 0 : 1;
}

}  // namespace
}  // namespace dapple::datinfo

int main(int argc, char** argv) {
  return dapple::tool::run_tool("datinfo", [&] { return dapple::datinfo::run(argc, argv); });
}
