// datperf: latency, bandwidth and message rate of a DAT adapter.
#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "dtest/common/both_sides.h"
#include "dtest/common/options.h"
#include "dtest/datperf/eager.h"
#include "dtest/datperf/report.h"
#include "dtest/datperf/saved.h"
#include "dtest/datperf/session.h"

namespace dapple::tool {
namespace {

constexpr const char* tool_name = "datperf";
constexpr const char* usage = R"(Usage: datperf [OPTION]...            run both sides on this host
       datperf --server [OPTION]...   serve one client
       datperf [OPTION]... HOST       measure against the server on HOST
       datperf --compare BEFORE AFTER

Measures latency, bandwidth and message rate, and verifies the data. Lists have commas between
their items. The client's options decide what is measured.)";

struct Command {
  Sweep sweep;
  bool server = false;
  bool compare = false;
  bool json = false;
  bool csv = false;
  uint16_t port = 18530;
  std::string bind = "0.0.0.0";
  std::optional<std::vector<int>> cpus;
};

template <class Value>
void add_once(std::vector<Value>& values, Value value) {
  if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
}

template <class Choice>
std::vector<Choice> parse_choices(const std::string& list, const std::vector<std::string_view>& names) {
  std::vector<Choice> chosen;
  for (const std::string& item : split(list, ','))
    add_once(chosen, static_cast<Choice>(parse_choice(item, names)));
  return chosen;
}

std::vector<uint64_t> parse_sizes(const std::string& list) {
  std::vector<uint64_t> sizes;
  for (const std::string& item : split(list, ',')) {
    const size_t colon = item.find(':');
    const uint64_t first = parse_number(item.substr(0, colon), 1, largest_size);
    const uint64_t last =
        colon == std::string::npos ? first : parse_number(item.substr(colon + 1), first, largest_size);
    for (uint64_t size = first; size <= last; size *= 2) add_once(sizes, size);
  }
  return sizes;
}

std::vector<int> parse_cpus(const std::string& list) {
  std::vector<int> cpus;
  if (list == "none") return cpus;
  for (const std::string& item : split(list, ',')) cpus.push_back(parse_cpu(item));
  if (cpus.size() > 2) throw UsageError{"there are only two sides"};
  return cpus;
}

void choose_completions(Setup& setup, Completions way) {
  if (setup.completions != Completions::poll && setup.completions != way) {
    throw UsageError{"choose one of --wait and --cno"};
  }
  setup.completions = way;
}

void check_eager_sizes(const Sweep& sweep) {
  if (std::none_of(sweep.operations.begin(), sweep.operations.end(), is_eager)) return;
  if (std::all_of(sweep.sizes.begin(), sweep.sizes.end(), EagerWrites::allows)) return;
  throw UsageError{format("an eager write has from %" PRIu64 " to %" PRIu64 " bytes", EagerWrites::smallest,
                          EagerWrites::largest)};
}

Options options_for(Command& command) {
  Sweep& sweep = command.sweep;
  Options options{tool_name, usage};
  options.text({'P', "adapter"}, "NAME", "the adapter to open (dapple)", sweep.adapter)
      .add({'o', "operations"}, "LIST", "of send, write, read, eager and eager-spin (the first three)",
           [&sweep](const std::string& list) {
             sweep.operations =
                 parse_choices<Operation>(list, {operation_names.begin(), operation_names.end()});
           })
      .add({'m', "measure"}, "LIST", "of latency and bandwidth (both)",
           [&sweep](const std::string& list) {
             sweep.measures = parse_choices<Measure>(list, {"latency", "bandwidth"});
           })
      .add({'s', "sizes"}, "LIST", "in bytes; A:B doubles from A to B (8,64,512,4K,64K,1M)",
           [&sweep](const std::string& list) { sweep.sizes = parse_sizes(list); })
      .number({'t', "time"}, "MS", "milliseconds for each measurement (100)", sweep.milliseconds, 1,
              3'600'000)
      .number({'n', "iterations"}, "N", "messages for each measurement, instead of a time", sweep.iterations,
              1, most_iterations)
      .number({'W', "window"}, "N", "messages under way when measuring bandwidth (64)", sweep.setup.window, 1,
              largest_window)
      .add({'w', "wait"}, nullptr, "take completions with dat_evd_wait instead of polling",
           [&sweep](const std::string&) { choose_completions(sweep.setup, Completions::wait); })
      .add({0, "cno"}, nullptr, "wait for completions with dat_cno_wait instead of polling",
           [&sweep](const std::string&) { choose_completions(sweep.setup, Completions::cno); })
      .add({0, "srq"}, nullptr, "receive through a shared receive queue",
           [&sweep](const std::string&) { sweep.setup.shared_queue = 1; })
      .number({0, "endpoints"}, "N", "busy connections on the same EVDs, used in turn (1)", sweep.setup.busy,
              1, most_busy)
      .add({0, "takeover"}, nullptr, "measure in a second thread, after the first has used the EVDs",
           [&sweep](const std::string&) { sweep.setup.takeover = 1; })
      .add({0, "memory"}, "KIND", "heap, or mapped for dapple_mem_alloc (heap)",
           [&sweep](const std::string& kind) {
             sweep.setup.mapped = static_cast<uint32_t>(parse_choice(kind, {"heap", "mapped"}));
           })
      .number({0, "idle"}, "N", "idle connections on the same EVDs (0)", sweep.setup.idle, 0, most_idle)
      .add({'c', "cpus"}, "LIST", "the client's and the server's CPU, or none",
           [&command](const std::string& list) { command.cpus = parse_cpus(list); })
      .flag({0, "server"}, "wait for a client from another host", command.server)
      .number({'p', "port"}, "PORT", "the server's TCP port (18530)", command.port)
      .text({0, "bind"}, "ADDRESS", "the address on which the server listens (all)", command.bind)
      .flag({0, "json"}, "print JSON instead of the table", command.json)
      .flag({0, "csv"}, "print CSV instead of the table", command.csv)
      .flag({0, "compare"}, "compare two results saved with --json or --csv", command.compare);
  return options;
}

int client_side(const Command& command, const Channel& channel) {
  if (command.cpus && !command.cpus->empty()) pin_to_cpu(command.cpus->front());
  const Setup& setup = command.sweep.setup;
  Results results{{command.sweep.adapter, completions_names.at(static_cast<size_t>(setup.completions)),
                   setup.mapped != 0 ? "mapped" : "heap", setup.window, setup.idle, setup.busy,
                   setup.shared_queue != 0 ? "shared" : "own", setup.takeover != 0 ? 2U : 1U},
                  {}};
  const Progress progress;
  run_client(
      channel, command.sweep,
      {.starting = [&](const Batch& next, size_t done, size_t total) { progress.show(next, done, total); },
       .finished =
           [&](const Result& row) {
             progress.clear();
             results.rows.push_back(row);
             if (command.json || command.csv) return;
             if (results.rows.size() == 1) print_heading(results.conditions);
             print_row(row);
           }});
  if (command.json) std::fputs(to_json(results).c_str(), stdout);
  if (command.csv) std::fputs(to_csv(results).c_str(), stdout);
  return 0;
}

int server_side(const Command& command, const Channel& channel) {
  if (command.cpus && !command.cpus->empty()) pin_to_cpu(command.cpus->back());
  run_server(channel, command.sweep.adapter);
  return 0;
}

Channel await_client(const Command& command) {
  const Listener listener{command.port, command.bind};
  std::printf("Listening on port %u\n", listener.port());
  std::fflush(stdout);
  return listener.accept();
}

int run(int argc, char** argv) {
  Command command;
  const auto operands = options_for(command).parse(argc, argv);
  if (!operands) return 0;
  check_eager_sizes(command.sweep);
  if (command.json && command.csv) throw UsageError{"choose one of --json and --csv"};
  if ((command.json || command.csv) && (command.compare || command.server)) {
    throw UsageError{"only a client prints --json or --csv"};
  }
  if (command.compare) {
    if (operands->size() != 2 || command.server) throw UsageError{"--compare takes two files"};
    const Results before = load_results(operands->front());
    print_comparison(before, load_results(operands->back()));
    return 0;
  }
  if (operands->size() > (command.server ? 0 : 1)) throw UsageError{"unexpected '" + operands->back() + "'"};
  if (command.server) return server_side(command, await_client(command));
  if (!operands->empty()) return client_side(command, Channel::connect(operands->front(), command.port));

  if (!command.cpus) command.cpus = two_cpus();
  return run_both_sides(
      tool_name, [&](const Channel& channel) { return server_side(command, channel); },
      [&](const Channel& channel) { return client_side(command, channel); });
}

}  // namespace
}  // namespace dapple::tool

int main(int argc, char** argv) {
  return dapple::tool::run_tool(dapple::tool::tool_name, [&] { return dapple::tool::run(argc, argv); });
}
