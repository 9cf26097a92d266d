#include <cstdio>

#include "dtest/common/channel.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

// A server that is told to quit stays connected until its tests have ended.
constexpr DAT_TIMEOUT hang_up_patience = 2'000'000;

Reply ask(const Adapter& adapter, const Server& server, const Request& request, const Settings& settings) {
  const Buffer messages{adapter, 3 * message_size};
  const auto message = [&](size_t i) { return messages.bytes(i * message_size, message_size); };
  const auto segment = [&](size_t i) { return messages.local(i * message_size, message_size); };
  write_request(message(0), message(1), request, settings);

  Endpoint control{adapter, adapter.ep_attributes(1, 2)};
  control.post_receive(segment(2));
  server.connect(control, settings.port);
  control.post_send(segment(0));
  control.post_send(segment(1));
  control.await_receive();
  // Stock's server exits if we hang up before it has seen its reply complete.
  if (!control.await_disconnect(hang_up_patience)) control.disconnect();
  return read_reply(message(2));
}

}  // namespace

void run(const Request& test, const Settings& settings) {
  const Server server{resolve(settings.server), settings.qos};
  std::printf("Server Name: %s\nServer Net Address: %s\nDT_cs_Client: Starting Test ...\n",
              settings.server.c_str(), address_text(&server.address).c_str());
  Adapter adapter{settings.adapter};
  if (settings.debug) {
    print_adapter(adapter);
    print_request(test);
  }
  const Reply reply = ask(adapter, server, test, settings);
  if (!reply.refusal.empty()) throw Error{"the server refuses: " + reply.refusal};
  if (const auto* transaction = std::get_if<Transaction>(&test)) run(*transaction, adapter, server, reply);
  if (const auto* performance = std::get_if<Performance>(&test)) run(*performance, adapter, server, reply);
  adapter.close();
  std::puts("DT_cs_Client: ========== End of Work -- Client Exiting");
}

}  // namespace dapple::tool::dapltest
