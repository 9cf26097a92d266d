// The performance test. The server sends where its memory is, and then only waits for a closing message.
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "dtest/common/pattern.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dapltest/performance_report.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

constexpr size_t message_length = sizeof(RemoteMemory);

class Target final : public ServedTest {
 public:
  Target(const Performance& test, const Adapter& adapter, uint32_t port)
      : payload_{adapter, test.operation, true},
        messages_{adapter, 2 * message_length},
        endpoint_{adapter, attributes_for(adapter, {&test.operation, 1}, 1, 1)},
        doorway_{adapter, port, endpoint_} {
    const RemoteMemory memory = payload_.remote();
    std::memcpy(messages_.bytes().data(), &memory, sizeof memory);
    endpoint_.post_receive(messages_.local(message_length, message_length));
  }

  void run() override {
    doorway_.admit(endpoint_);
    endpoint_.post_send(messages_.local(0, message_length));
    endpoint_.await_request();
    endpoint_.await_receive();
    // The client hangs up, because stock's fails if its closing message is flushed.
    if (!endpoint_.await_disconnect(default_timeout)) endpoint_.disconnect();
  }

 private:
  Payload payload_;
  Buffer messages_;
  Endpoint endpoint_;
  Doorway doorway_;
};

struct CpuTicks {
  double idle = 0;
  double all = 0;
};

// Zero where /proc is missing.
CpuTicks cpu_ticks() {
  constexpr int idle_column = 3;
  constexpr int columns = 7;
  std::array<char, 256> line{};
  const Owned<FILE*, std::fclose> file{std::fopen("/proc/stat", "re")};
  CpuTicks ticks;
  if (!file || !std::fgets(line.data(), line.size(), file.get())) return ticks;
  char* next = line.data() + std::strlen("cpu");
  for (int column = 0; column < columns; ++column) {
    const double value = std::strtod(next, &next);
    if (column == idle_column) ticks.idle = value;
    ticks.all += value;
  }
  return ticks;
}

// Times calls, and sorts them by whether this thread was switched out.
class CallTimer {
 public:
  template <class Call>
  void time(CallTimes& times, const Call& call) {
    // No shorter call can have been switched out and back, and asking costs as much as a fast call.
    constexpr double shortest_switch = 1;
    const Stopwatch watch;
    call();
    const double duration = watch.microseconds();
    const uint64_t before = switches_;
    if (duration >= shortest_switch) switches_ = switches_so_far();
    (switches_ == before ? times.undisturbed : times.disturbed).add(duration);
    times.context_switches += switches_ - before;
  }

 private:
  static uint64_t switches_so_far() {
    rusage usage{};
    if (getrusage(RUSAGE_THREAD, &usage) != 0) throw_errno("getrusage");
    return static_cast<uint64_t>(usage.ru_nvcsw + usage.ru_nivcsw);
  }

  uint64_t switches_ = switches_so_far();
};

uint32_t pipeline_for(const Performance& test, const DAT_IA_ATTR& limits) {
  DAT_COUNT limit = std::min(limits.max_dto_per_ep, limits.max_evd_qlen);
  if (test.operation.transfer == Transfer::read) limit = std::min(limit, limits.max_rdma_read_per_ep_out);
  return std::min({test.iterations, test.pipeline, static_cast<uint32_t>(std::max(limit, 1))});
}

class Initiator {
 public:
  Initiator(const Performance& test, const Adapter& adapter)
      : test_{test},
        pipeline_{pipeline_for(test, adapter.attributes)},
        source_{adapter, test.operation, false},
        sink_{adapter, test.operation, false},
        message_{adapter, message_length},
        endpoint_{adapter, attributes_for(adapter, {&test.operation, 1}, 1, static_cast<int>(pipeline_)),
                  test.poll ? Waiting::poll : Waiting::sleep} {}

  PerformanceReport run(const Server& server, uint32_t port);

 private:
  void start(Transfer transfer);
  void complete(Transfer transfer) {
    start(transfer);
    endpoint_.await_request();
  }
  void measure_throughput(PerformanceReport& report);
  void measure_latency(PerformanceReport& report);

  const Performance& test_;
  uint32_t pipeline_;
  Payload source_;
  Payload sink_;
  Buffer message_;
  Endpoint endpoint_;
  RemoteMemory target_{};
};

PerformanceReport Initiator::run(const Server& server, uint32_t port) {
  std::vector<std::byte> data(test_.operation.bytes());
  sink_.store(data);
  fill_pattern(data, port);
  source_.store(data);

  endpoint_.post_receive(message_.local());
  server.connect(endpoint_, port);
  endpoint_.await_receive();
  std::memcpy(&target_, message_.bytes().data(), sizeof target_);

  // One untimed transfer the other way takes the data there and back, whatever the server is.
  const bool reading = test_.operation.transfer == Transfer::read;
  if (reading) complete(Transfer::write);
  PerformanceReport report;
  report.pipeline = pipeline_;
  measure_throughput(report);
  measure_latency(report);
  if (!reading) complete(Transfer::read);
  sink_.compare_with("what was written and read back", data);

  endpoint_.post_send(message_.local());
  endpoint_.await_last_request();
  endpoint_.disconnect();
  return report;
}

void Initiator::start(Transfer transfer) {
  if (transfer == Transfer::read) {
    endpoint_.post_read(sink_.segments(), triplet_of(target_));
  } else {
    endpoint_.post_write(source_.segments(), triplet_of(target_));
  }
}

void Initiator::measure_throughput(PerformanceReport& report) {
  const CpuTicks before = cpu_ticks();
  CallTimer timer;
  const Stopwatch watch;
  for (uint32_t posted = 0, reaped = 0; reaped < test_.iterations; ++reaped) {
    for (; posted < test_.iterations && posted - reaped < pipeline_; ++posted) {
      timer.time(report.posts, [this] { start(test_.operation.transfer); });
    }
    timer.time(report.reaps, [this] { endpoint_.await_request(); });
  }
  report.seconds = watch.microseconds() / 1e6;
  const CpuTicks after = cpu_ticks();
  if (after.all > before.all)
    report.busy_percent = 100 * (1 - (after.idle - before.idle) / (after.all - before.all));
}

void Initiator::measure_latency(PerformanceReport& report) {
  for (uint32_t i = 0; i < test_.iterations; ++i) {
    const Stopwatch watch;
    start(test_.operation.transfer);
    while (!endpoint_.poll_request()) {
    }
    report.latency.add(watch.microseconds());
  }
}

}  // namespace

std::unique_ptr<ServedTest> prepare(const Performance& test, const Adapter& adapter, uint32_t port) {
  return std::make_unique<Target>(test, adapter, port);
}

void run(const Performance& test, const Adapter& adapter, const Server& server, const Reply& reply) {
  Initiator{test, adapter}.run(server, reply.first_port).print(test);
}

}  // namespace dapple::tool::dapltest
