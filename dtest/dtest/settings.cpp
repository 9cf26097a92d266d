#include "dtest/dtest/settings.h"

#include <algorithm>
#include <cstdio>

#include "dtest/common/options.h"

namespace dapple::tool::dtest {
namespace {

constexpr uint32_t default_size = 4 << 20;
constexpr uint32_t largest_size = 1 << 30;
constexpr uint32_t longest_delay = 3600;
constexpr uint32_t longest_burst = INT32_MAX;

constexpr const char* usage =
    "Usage: dtest [OPTION]...             serve one client\n"
    "       dtest [OPTION]... -h SERVER   be that client\n"
    "       dtest [OPTION]... --loopback  be both\n"
    "Connects two DAT endpoints, moves data by RDMA write, RDMA read and send, and compares it.\n"
    "Give both sides the same -w, -W, -D, -u, -a, -i, -b and -B.\n";

// Checks the combination and fills in the defaults that depend on it.
void check_and_complete(Settings& settings) {
  if (settings.loopback && !settings.server.empty()) throw UsageError{"--loopback and -h exclude each other"};
  const bool ping_pong = settings.test == Test::write_ping_pong;
  if (settings.all_sizes && !ping_pong) throw UsageError{"-a and -i need -W or -D"};
  if (settings.size == 0) {
    settings.size = ping_pong && !settings.all_sizes && !settings.check_every_write ? 1 : default_size;
  }
  if (settings.size_step > settings.size) throw UsageError{"-i is larger than -b"};
  settings.signal_interval = std::min(settings.signal_interval, settings.burst);
}

}  // namespace

uint32_t Settings::fingerprint() const {
  // Only the writes of the full test go uncounted by their target.
  const uint32_t count = test == Test::everything ? 0 : burst;
  uint32_t digest = 0;
  for (const uint32_t value : {static_cast<uint32_t>(test), uint32_t{one_way}, uint32_t{check_every_write},
                               uint32_t{all_sizes}, size_step, size, count}) {
    digest = (digest + value + 1) * 0x9e37'79b1;
  }
  return digest;
}

std::optional<Settings> parse_settings(int argc, char** argv) {
  Settings settings;
  bool usage_wanted = false;
  // As in the original tool, this undoes an earlier -B or -S, and both sides must count alike.
  const auto choose_ping_pong = [&] {
    settings.test = Test::write_ping_pong;
    settings.one_way = true;
    settings.signal_interval = 1;
    settings.burst = Settings{}.burst;
  };
  using Text = const std::string&;

  Options options{"dtest", usage};
  options
      .add({'h', nullptr}, "SERVER", "run as the client of this host",
           [&](Text host) {
             if (host.empty()) throw UsageError{"the host name is empty"};
             settings.server = host;
           })
      .add({'s', nullptr}, nullptr, "run as the server (the default)", [&](Text) { settings.server.clear(); })
      .flag({0, "loopback"}, "run both sides on this host", settings.loopback)
      .text({'P', nullptr}, "ADAPTER", "adapter to open (dapple; for a client, the server's)",
            settings.adapter)
      .number({'b', nullptr}, "BYTES", "size of each transfer (4M; 1 with -W alone)", settings.size, 1,
              largest_size)
      .number({'B', nullptr}, "COUNT", "number of RDMA writes (1000); give it after -W or -D", settings.burst,
              1, longest_burst)
      .number({'S', nullptr}, "COUNT", "ask for a completion every COUNT writes (10)",
              settings.signal_interval, 1, longest_burst)
      .flag({'u', nullptr}, "only the client writes", settings.one_way)
      .add({'w', nullptr}, nullptr, "writes only, the last with immediate data",
           [&](Text) { settings.test = std::max(settings.test, Test::write_only); })
      .add({'W', nullptr}, nullptr, "write ping-pong, for latency", [&](Text) { choose_ping_pong(); })
      // Stock's cluster test script looks for the words "validate data".
      .add({'D', nullptr}, nullptr, "like -W, but change and validate data in every round",
           [&](Text) {
             choose_ping_pong();
             settings.check_every_write = true;
           })
      .flag({'a', nullptr}, "with -W or -D: sizes around each power of two up to -b", settings.all_sizes)
      .add({'i', nullptr}, "BYTES", "like -a, around each multiple of BYTES",
           [&](Text step) {
             settings.size_step = static_cast<uint32_t>(parse_number(step, 0, largest_size));
             settings.all_sizes = true;
           })
      .add({'p', nullptr}, nullptr, "poll for completions",
           [&](Text) { settings.waiting = std::max(settings.waiting, Waiting::poll); })
      .add({'c', nullptr}, nullptr, "wait for completions on a CNO",
           [&](Text) { settings.waiting = Waiting::notify; })
      .number({'d', nullptr}, "SECONDS", "wait this long before accepting", settings.accept_delay, 0,
              longest_delay)
      .flag({'t', nullptr}, "also print how long reads and set-up calls take", settings.times)
      .flag({'v', nullptr}, "say more", settings.verbose)
      .flag({'U', nullptr}, "the same as --help", usage_wanted);

  const auto operands = options.parse(argc, argv);
  if (!operands) return std::nullopt;
  if (usage_wanted) {
    std::fputs(options.help().c_str(), stdout);
    return std::nullopt;
  }
  if (!operands->empty()) throw UsageError{"unexpected argument '" + operands->front() + "'"};
  check_and_complete(settings);
  return settings;
}

}  // namespace dapple::tool::dtest
