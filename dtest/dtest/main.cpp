// dtest: one connection, every kind of transfer, and a verdict. It speaks the original tool's protocol.
#include <cinttypes>
#include <cstdio>

#include "dtest/common/both_sides.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dtest/greeting.h"
#include "dtest/dtest/setup_times.h"
#include "dtest/dtest/tests.h"

namespace dapple::tool::dtest {
namespace {

constexpr DAT_CONN_QUAL well_known_qualifier = 45248;
constexpr std::chrono::seconds greeting_timeout{30};

// Opens the adapter, lets `connect` establish the session, runs the test and closes everything.
void run_side(const Settings& settings, const std::string& adapter_name, Role role,
              const std::function<void(Session&)>& connect) {
  const std::vector<SetupTime> times =
      settings.times ? measure_setup(adapter_name, settings) : std::vector<SetupTime>{};
  Adapter adapter{adapter_name};
  say(" Local Address " + address_text(adapter.attributes.ia_address_ptr));
  double connect_time = 0;
  {
    Session session{settings, adapter, role};
    const Stopwatch watch;
    connect(session);
    connect_time = watch.microseconds();
    say(" CONNECTED!");
    if (settings.verbose)
      say(session.peer_is_stock() ? " The peer is stock's dtest" : " The peer is Dapple's dtest");
    (settings.test == Test::write_ping_pong ? run_write_ping_pong : run_transfers)(session);
  }
  adapter.close();

  if (!settings.times) return;
  double total = 0;
  for (const auto& [call, microseconds] : times) {
    say(format(": %-11s%10.2f usec", (call + ':').c_str(), microseconds));
    total += microseconds;
  }
  if (role == Role::client) say(format(": connect:   %10.2f usec", connect_time));
  say(format(": TOTAL:     %10.2f usec", total));
}

// With a channel to its parent it uses no fixed port or qualifier, so loopback runs never collide.
void serve(const Settings& settings, const Channel* parent) {
  const std::string name = settings.adapter.empty() ? default_adapter : settings.adapter;
  say(" Running as server - " + name + " v2");
  run_side(settings, name, Role::server, [&](Session& session) {
    const Adapter& adapter = session.adapter;
    const Evd requests = adapter.create_evd(1, DAT_EVD_CR_FLAG);
    DAT_CONN_QUAL qualifier = well_known_qualifier;
    const Psp psp = parent ? adapter.listen_anywhere(qualifier, requests.get())
                           : adapter.listen(qualifier, requests.get());
    const Greeting greeting{adapter.address(), name};
    if (parent) {
      send_greeting(*parent, greeting);
      parent->send(qualifier);
    } else {
      const Listener listener{greeting_port};
      say(" Server is waiting for client connection to send server info");
      send_greeting(listener.accept(), greeting);
    }
    session.accept(requests.get());
  });
}

void visit(const Settings& settings, const Greeting& greeting, DAT_CONN_QUAL qualifier) {
  const std::string name = settings.adapter.empty() ? greeting.adapter : settings.adapter;
  say(" Running as " + name + " client v2");
  say(format(" Server Net Address: %s port %" PRIx64, address_text(&greeting.address).c_str(),
             static_cast<uint64_t>(qualifier)));
  run_side(settings, name, Role::client,
           [&](Session& session) { session.connect(greeting.address, qualifier); });
}

int run_loopback(const Settings& settings) {
  return run_both_sides(
      "dtest",
      [&](const Channel& parent) {
        if (!settings.verbose && !std::freopen("/dev/null", "w", stdout)) throw_errno("/dev/null");
        serve(settings, &parent);
        return 0;
      },
      [&](const Channel& child) {
        const Greeting greeting = receive_greeting(child);
        const auto qualifier = child.receive<DAT_CONN_QUAL>();
        visit(settings, greeting, qualifier);
        return 0;
      });
}

int run(const Settings& settings) {
  if (settings.loopback) return run_loopback(settings);
  if (settings.server.empty()) {
    serve(settings, nullptr);
  } else {
    const Channel channel = Channel::connect(settings.server, greeting_port);
    channel.set_timeout(greeting_timeout);
    visit(settings, receive_greeting(channel), well_known_qualifier);
  }
  return 0;
}

}  // namespace
}  // namespace dapple::tool::dtest

int main(int argc, char** argv) {
  using namespace dapple::tool;
  // Scripts wait for the server's lines.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return run_tool("dtest", [&] {
    const auto settings = dtest::parse_settings(argc, argv);
    if (!settings) return 0;
    const int status = run_tool("dtest", [&] { return dtest::run(*settings); });
    dtest::say(status == 0 ? ": DAPL Test Complete. PASSED" : ": DAPL Test Complete. FAILED");
    return status;
  });
}
