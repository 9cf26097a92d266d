// The server takes requests one at a time, and runs each test in a thread of its own.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <future>
#include <list>

#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

constexpr int backlog = 64;
// Tests take the ports after the server's in turn, and start over after this many.
constexpr uint32_t port_range = 1000;

class Dispatcher {
 public:
  Dispatcher(const Adapter& adapter, const Settings& settings)
      : adapter_{adapter},
        settings_{settings},
        requests_{adapter.create_evd(backlog, DAT_EVD_CR_FLAG)},
        point_{adapter.listen(settings.port, requests_.get())} {}

  // Returns how many clients failed.
  unsigned serve_until_quit();

 private:
  void converse(DAT_CR_HANDLE connection);
  Reply start(const Asked& asked);
  void report(const std::exception& error);

  const Adapter& adapter_;
  const Settings& settings_;
  Evd requests_;
  Psp point_;
  uint32_t ports_used_ = 0;
  bool quit_ = false;
  std::atomic<unsigned> failures_ = 0;
  std::list<std::future<void>> running_;  // Destroying one waits for it.
};

unsigned Dispatcher::serve_until_quit() {
  while (!quit_) {
    std::printf("Dapltest: Service Point Ready - %s\n", settings_.adapter.c_str());
    const DAT_EVENT event = expect_event(requests_.get(), DAT_CONNECTION_REQUEST_EVENT, DAT_TIMEOUT_INFINITE);
    running_.remove_if([](const std::future<void>& test) {
      return test.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
    });
    try {
      converse(event.event_data.cr_arrival_event_data.cr_handle);
    } catch (const Error& error) {
      report(error);
    }
  }
  point_.reset();
  running_.clear();
  return failures_;
}

void Dispatcher::converse(DAT_CR_HANDLE connection) {
  const Buffer messages{adapter_, 3 * message_size};
  const auto message = [&](size_t i) { return messages.bytes(i * message_size, message_size); };
  const auto segment = [&](size_t i) { return messages.local(i * message_size, message_size); };

  Endpoint control{adapter_, adapter_.ep_attributes(2, 1)};
  control.post_receive(segment(0));
  control.post_receive(segment(1));
  control.accept(connection);
  control.await_receive(default_timeout);
  control.await_receive(default_timeout);
  Reply reply;
  try {
    reply = start(read_request(message(0), message(1)));
  } catch (const std::exception& error) {
    report(error);
    reply.refusal = error.what();
  }
  write_reply(message(2), reply);
  control.post_send(segment(2));
  control.await_last_request();
  control.disconnect();
}

Reply Dispatcher::start(const Asked& asked) {
  if (settings_.debug) print_request(asked.request);
  if (ports_used_ >= port_range) ports_used_ = 0;
  Reply reply;
  reply.first_port = settings_.port + 1 + ports_used_;
  ports_used_ += connections_of(asked.request);

  std::unique_ptr<ServedTest> test;
  const char* finished = nullptr;
  if (const auto* transaction = std::get_if<Transaction>(&asked.request)) {
    test = prepare(*transaction, adapter_, reply.first_port, asked.from_stock);
    finished = "Server: Transaction Test Finished for this client";
  } else if (const auto* performance = std::get_if<Performance>(&asked.request)) {
    test = prepare(*performance, adapter_, reply.first_port);
    finished = "Server: Finished performance test.  Exiting.";
  } else {
    quit_ = true;
    return reply;
  }
  running_.push_back(std::async(std::launch::async, [this, finished, test = std::move(test)]() mutable {
    try {
      test->run();
      std::puts(finished);
    } catch (const std::exception& error) {
      report(error);
    }
    // Its client learns of a failure from the disconnection.
    test.reset();
  }));
  return reply;
}

void Dispatcher::report(const std::exception& error) {
  std::fprintf(stderr, "dapltest: a client's test failed: %s\n", error.what());
  ++failures_;
}

}  // namespace

void run(const Serve& /*test*/, const Settings& settings) {
  Adapter adapter{settings.adapter};
  if (settings.debug) print_adapter(adapter);
  const unsigned failures = Dispatcher{adapter, settings}.serve_until_quit();
  adapter.close();
  std::printf("DT_cs_Server (%s):  Exiting.\n", settings.adapter.c_str());
  if (failures != 0) throw Error{format("failed tests: %u", failures)};
}

}  // namespace dapple::tool::dapltest
