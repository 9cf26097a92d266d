// The transaction test. Both sides walk the same list of operations, each thread on its own connections.
//
// On every connection the sides swap tables of RDMA targets, client first; then a short message, server
// first; run the iterations; and swap the short message again.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <future>
#include <optional>
#include <string_view>

#include "dtest/common/pattern.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

using Table = std::array<RemoteMemory, Transaction::most_operations>;
constexpr size_t signal_size = 64;
constexpr int control_receives = 3;

// Stock's server compares a request's private data with this.
std::span<const std::byte> password() {
  static constexpr std::string_view text = "DAPL and RDMA rule! Test 4321.";
  return std::as_bytes(std::span{text});
}

// One side's view of the test.
struct Plan {
  [[nodiscard]] bool starts(const Operation& operation) const { return operation.by_server == is_server; }
  [[nodiscard]] bool receives(const Operation& operation) const {
    return operation.transfer == Transfer::send && !starts(operation);
  }
  // Whether the operation's data leaves this side.
  [[nodiscard]] bool supplies(const Operation& operation) const {
    return starts(operation) != (operation.transfer == Transfer::read);
  }
  // How many operations, from the first, carry data that is compared.
  [[nodiscard]] size_t compared() const {
    return test.operations.size() - (test.validate ? Transaction::pause_operations : 0);
  }

  Transaction test;
  bool is_server;
  bool peer_is_stock;
};

class Connection {
 public:
  Connection(const Plan& plan, const Adapter& adapter, uint32_t port);

  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }

  // Accepts if there is no server to connect to. Then swaps the tables.
  void establish(const Server* server);

  // `operation` is an index into the list.
  void start(size_t operation);
  void post_receive(size_t operation) { endpoint_.post_receive(payloads_[operation].segments()); }
  void post_signal_receive() { endpoint_.post_receive(control_.local(incoming_signal, signal_size)); }
  void send_signal() { endpoint_.post_send(control_.local(outgoing_signal, signal_size)); }

  void fill(uint32_t iteration);
  void check(uint32_t iteration);

 private:
  enum : size_t {
    outgoing_table = 0,
    incoming_table = sizeof(Table),
    outgoing_signal = 2 * sizeof(Table),
    incoming_signal = outgoing_signal + signal_size,
    control_size = incoming_signal + signal_size,
  };

  std::span<std::byte> contents(size_t operation, uint32_t iteration);

  const Plan& plan_;
  uint32_t port_;
  Buffer control_;
  std::vector<Payload> payloads_;
  std::vector<std::byte> scratch_;
  Table targets_{};
  Endpoint endpoint_;
  std::optional<Doorway> doorway_;
};

DAT_EP_ATTR endpoint_attributes(const Adapter& adapter, const Transaction& test) {
  const int depth = static_cast<int>(test.operations.size()) + control_receives;
  return attributes_for(adapter, test.operations, depth, depth);
}

Connection::Connection(const Plan& plan, const Adapter& adapter, uint32_t port)
    : plan_{plan},
      port_{port},
      control_{adapter, control_size},
      endpoint_{adapter, endpoint_attributes(adapter, plan.test),
                plan.test.poll ? Waiting::poll : Waiting::sleep} {
  Table own{};
  endpoint_.post_receive(control_.local(incoming_table, sizeof own));
  post_signal_receive();
  for (const Operation& operation : plan.test.operations) {
    const size_t index = payloads_.size();
    const bool rdma_target = operation.transfer != Transfer::send && !plan.starts(operation);
    const Payload& payload = payloads_.emplace_back(adapter, operation, rdma_target);
    if (rdma_target) own.at(index) = payload.remote();
    if (plan.receives(operation)) post_receive(index);
    if (plan.supplies(operation)) continue;
    // Differs from stock's data in every byte, so a transfer that moves nothing is noticed.
    scratch_.assign(operation.bytes(), std::byte{0xee});
    payload.store(scratch_);
  }
  std::memcpy(&control_.bytes()[outgoing_table], own.data(), sizeof own);
  fill(0);
  if (plan.is_server) doorway_.emplace(adapter, port, endpoint_, plan.test.reserved_points);
}

void Connection::establish(const Server* server) {
  const DAT_LMR_TRIPLET table = control_.local(outgoing_table, sizeof(Table));
  if (server) {
    server->connect(endpoint_, port_, password());
    endpoint_.post_send(table);
    endpoint_.await_receive();
  } else {
    doorway_->admit(endpoint_, password());
    endpoint_.await_receive();
    endpoint_.post_send(table);
  }
  endpoint_.await_request();
  std::memcpy(targets_.data(), &control_.bytes()[incoming_table], sizeof targets_);
}

void Connection::start(size_t operation) {
  const Endpoint::Segments segments = payloads_[operation].segments();
  switch (plan_.test.operations[operation].transfer) {
    case Transfer::read: endpoint_.post_read(segments, triplet_of(targets_.at(operation))); break;
    case Transfer::write: endpoint_.post_write(segments, triplet_of(targets_.at(operation))); break;
    case Transfer::send: endpoint_.post_send(segments); break;
  }
}

// Stock moves zeros, or with -V bytes that count the iterations.
std::span<std::byte> Connection::contents(size_t operation, uint32_t iteration) {
  scratch_.resize(plan_.test.operations[operation].bytes());
  if (plan_.peer_is_stock) {
    fill_solid(scratch_, plan_.test.validate ? static_cast<uint8_t>(iteration + 1) : uint8_t{0});
  } else {
    fill_pattern(scratch_, (uint64_t{iteration} << 32) + port_ * Transaction::most_operations + operation);
  }
  return scratch_;
}

void Connection::fill(uint32_t iteration) {
  for (size_t i = 0; i < plan_.compared(); ++i) {
    if (plan_.supplies(plan_.test.operations[i])) payloads_[i].store(contents(i, iteration));
  }
}

void Connection::check(uint32_t iteration) {
  for (size_t i = 0; i < plan_.compared(); ++i) {
    const Operation& operation = plan_.test.operations[i];
    if (plan_.supplies(operation)) continue;
    std::string what = format("operation %zu (%s %s)", i + 1, operation.by_server ? "server" : "client",
                              name_of(operation.transfer));
    if (plan_.test.validate) what += format(" of iteration %u", iteration + 1);
    payloads_[i].compare_with(what, contents(i, iteration));
  }
}

// One thread's connections, which move in step.
class Lane {
 public:
  Lane(const Plan& plan, const Adapter& adapter, uint32_t first_port) : plan_{plan} {
    for (uint32_t i = 0; i < plan.test.endpoints_per_thread; ++i) {
      connections_.push_back(std::make_unique<Connection>(plan, adapter, first_port + i));
    }
  }

  template <class Step>
  void each(const Step& step) {
    for (const auto& connection : connections_) step(*connection);
  }

  // Returns how many microseconds the iterations took.
  double run();

 private:
  void perform(size_t index, bool last_iteration);
  void finish();

  const Plan& plan_;
  std::vector<std::unique_ptr<Connection>> connections_;
};

double Lane::run() {
  const Transaction& test = plan_.test;
  const size_t pause = plan_.compared() + (plan_.is_server ? 1 : 0);
  const Stopwatch watch;
  for (uint32_t iteration = 0; iteration < test.iterations; ++iteration) {
    const bool last = iteration + 1 == test.iterations;
    if (last) each([](Connection& connection) { connection.post_signal_receive(); });
    for (size_t index = 0; index < test.operations.size(); ++index) {
      perform(index, last);
      if (!test.validate || index != pause) continue;
      each([&](Connection& connection) {
        connection.check(iteration);
        connection.fill(iteration + 1);
      });
    }
  }
  if (plan_.is_server) each([](Connection& connection) { connection.send_signal(); });
  each([](Connection& connection) { connection.endpoint().await_receive(); });
  const double elapsed = watch.microseconds();
  finish();
  return elapsed;
}

void Lane::perform(size_t index, bool last_iteration) {
  const Operation& operation = plan_.test.operations[index];
  const auto reap = [](Connection& connection) { connection.endpoint().await_all_requests(); };
  if (plan_.starts(operation)) {
    each([&](Connection& connection) { connection.start(index); });
    if (plan_.is_server || !operation.reap_late) each(reap);
  } else if (plan_.receives(operation)) {
    each([&](Connection& connection) {
      connection.endpoint().await_receive();
      if (!last_iteration) connection.post_receive(index);
    });
    if (operation.reap_late) each(reap);
  }
}

// The peer's closing signal is in, so all its data is too. Each side compares before it sends its last
// message, and our server has one more than stock's, so that the client learns of either side's failure.
void Lane::finish() {
  const bool sends_last = plan_.is_server != plan_.peer_is_stock;
  each([&](Connection& connection) {
    if (!plan_.test.validate) connection.check(0);
    if (plan_.is_server && plan_.peer_is_stock) return;
    connection.endpoint().await_all_requests();
    if (!sends_last) connection.post_signal_receive();
    connection.send_signal();
  });
  each([&](Connection& connection) {
    if (sends_last) {
      connection.endpoint().await_last_request();
    } else if (!plan_.is_server) {
      connection.endpoint().await_receive();
    }
    connection.endpoint().disconnect();
  });
}

class Side final : public ServedTest {
 public:
  Side(Plan plan, const Adapter& adapter, uint32_t first_port) : plan_{std::move(plan)} {
    for (uint32_t i = 0; i < plan_.test.threads; ++i) {
      lanes_.push_back(
          std::make_unique<Lane>(plan_, adapter, first_port + i * plan_.test.endpoints_per_thread));
    }
  }

  void run() override { run_with(nullptr); }

  // Returns the slowest thread's time in microseconds.
  double run_with(const Server* server) {
    const auto each = [this](const auto& step) {
      for (const auto& lane : lanes_) lane->each(step);
    };
    const auto send_signal = [](Connection& connection) {
      connection.send_signal();
      connection.endpoint().await_request();
    };
    each([&](Connection& connection) { connection.establish(server); });
    if (plan_.is_server) each(send_signal);
    each([](Connection& connection) { connection.endpoint().await_receive(); });
    if (!plan_.is_server) each(send_signal);
    if (plan_.is_server) std::puts("Server: Transaction Test Running");

    // A thread that fails drops its connections at once, which ends its counterpart.
    std::vector<std::future<double>> threads;
    threads.reserve(lanes_.size());
    for (std::unique_ptr<Lane>& lane : lanes_) {
      threads.push_back(std::async(std::launch::async, [&lane] {
        const std::unique_ptr<Lane> own = std::move(lane);
        return own->run();
      }));
    }
    double slowest = 0;
    for (std::future<double>& thread : threads) slowest = std::max(slowest, thread.get());
    return slowest;
  }

 private:
  const Plan plan_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

void print_statistics(const Transaction& test, double seconds) {
  const double repeats = static_cast<double>(test.iterations) * test.threads * test.endpoints_per_thread;
  const auto print_volume = [&](const char* title, const auto& counts) {
    double megabytes = 0;
    for (const Operation& operation : test.operations) {
      if (counts(operation)) megabytes += static_cast<double>(operation.bytes()) * repeats / 1e6;
    }
    std::printf("Total %-11s: %10.2f MB - %10.2f MB/Sec\n", title, megabytes, megabytes / seconds);
  };
  std::printf("----- Stats ---- : %u threads, %u EPs\n", test.threads, test.endpoints_per_thread);
  std::printf("Total WQE        : %10.2f WQE/Sec\n",
              static_cast<double>(test.operations.size()) * repeats / seconds);
  std::printf("Total Time       : %10.2f sec\n", seconds);
  print_volume("Send", [](const Operation& op) { return op.transfer == Transfer::send && !op.by_server; });
  print_volume("Recv", [](const Operation& op) { return op.transfer == Transfer::send && op.by_server; });
  print_volume("RDMA Read", [](const Operation& op) { return op.transfer == Transfer::read; });
  print_volume("RDMA Write", [](const Operation& op) { return op.transfer == Transfer::write; });
}

}  // namespace

std::unique_ptr<ServedTest> prepare(const Transaction& test, const Adapter& adapter, uint32_t first_port,
                                    bool peer_is_stock) {
  return std::make_unique<Side>(Plan{test, true, peer_is_stock}, adapter, first_port);
}

void run(const Transaction& test, const Adapter& adapter, const Server& server, const Reply& reply) {
  Side side{{test, false, reply.from_stock}, adapter, reply.first_port};
  print_statistics(test, side.run_with(&server) / 1e6);
}

}  // namespace dapple::tool::dapltest
