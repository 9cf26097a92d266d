#include "dtest/datperf/session.h"

#include <algorithm>
#include <cinttypes>
#include <future>

#include "dtest/datperf/eager.h"
#include "dtest/datperf/traffic.h"

namespace dapple::tool {
namespace {

void greet(const Channel& channel) {
  const Greeting mine;
  channel.set_timeout(std::chrono::seconds{10});
  const Greeting theirs = channel.exchange(mine);
  channel.set_timeout({});
  if (theirs.tool != mine.tool) throw Error{"the other side is not datperf"};
  if (theirs.version != mine.version) {
    throw Error{format("the other side speaks version %u of the protocol, and this one %u", theirs.version,
                       mine.version)};
  }
}

// How many messages get a buffer each, so that every byte of them can be compared afterwards.
uint64_t separate_messages(const Sweep& sweep, uint64_t size) {
  constexpr uint64_t budget = 4 << 20;
  const uint64_t most = sweep.iterations == 0 ? 1024 : std::min<uint64_t>(sweep.iterations, 1024);
  return std::clamp<uint64_t>(budget / size, 1, most);
}

void check_limits(const Sweep& sweep, const DAT_IA_ATTR& limits) {
  if (static_cast<int>(sweep.setup.window) > limits.max_dto_per_ep) {
    throw Error{format("the adapter allows a window of at most %d", limits.max_dto_per_ep)};
  }
  const uint64_t size = *std::max_element(sweep.sizes.begin(), sweep.sizes.end());
  for (const Operation operation : sweep.operations) {
    const uint64_t limit = operation == Operation::send ? limits.max_message_size : limits.max_rdma_size;
    if (size > limit) {
      throw Error{format("the adapter allows a %s of at most %" PRIu64 " bytes", name_of(operation), limit)};
    }
  }
}

class Client {
 public:
  Client(const Sweep& sweep, const Peer& peer) : sweep_{sweep}, peer_{peer} {}

  void measure(Batch batch, Result& result) {
    batch.count = separate_messages(sweep_, batch.size);
    batch.stride = batch.size;
    run(batch);

    batch.stride = 0;
    batch.count = warm_up(batch);
    const Timing timing = run(batch);
    if (batch.measure == Measure::latency) {
      result.latency = timing.latency;
    } else {
      const double rate = static_cast<double>(batch.count) / timing.seconds;
      result.bandwidth = {batch.count, rate * static_cast<double>(batch.size) / 1e6, rate};
    }
  }

  void finish() const {
    peer_.channel.send(Batch{});
    peer_.channel.barrier();
  }

 private:
  Timing run(Batch batch) {
    batch.seed = ++batches_;
    peer_.channel.send(batch);
    return run_batch(peer_, batch);
  }

  // Runs for about a tenth of the measurement, and returns how many iterations that should have.
  uint64_t warm_up(Batch batch) {
    if (sweep_.iterations != 0) {
      batch.count = sweep_.iterations / 10 + 1;
      run(batch);
      return sweep_.iterations;
    }
    const double wanted = sweep_.milliseconds / 1e3;
    double best_rate = 0;
    for (batch.count = 4;; batch.count *= 4) {
      const auto count = static_cast<double>(batch.count);
      best_rate = std::max(best_rate, count / run(batch).seconds);
      // A run that lost its processor says little, so the best rate decides, and not the first run alone.
      const bool long_enough =
          count / best_rate >= wanted / 20 && (batch.count >= 64 || count / best_rate >= wanted);
      if (long_enough || batch.count > most_iterations / 4) {
        return std::clamp<uint64_t>(static_cast<uint64_t>(best_rate * wanted), 4, most_iterations);
      }
    }
  }

  const Sweep& sweep_;
  const Peer& peer_;
  uint64_t batches_ = 0;
};

bool is_sound(const Setup& setup) {
  return setup.buffer_size > 0 && setup.buffer_size <= largest_size && setup.window > 0 &&
         setup.window <= largest_window && setup.idle <= most_idle && setup.busy > 0 &&
         setup.busy <= most_busy && setup.completions <= Completions::cno;
}

bool is_sound(const Batch& batch, const Setup& setup) {
  if (is_eager(batch.operation) &&
      (!EagerWrites::allows(batch.size) || EagerWrites::ring_size(batch.size) > setup.buffer_size)) {
    return false;
  }
  return batch.operation <= Operation::eager_spin && batch.measure <= Measure::bandwidth && batch.size > 0 &&
         batch.size <= largest_size && batch.count <= most_iterations &&
         (batch.stride == 0 || batch.stride == batch.size) && batch.extent() <= setup.buffer_size;
}

// Runs `measurements` in the thread that the setup asks for. Before a takeover, each of this thread's round
// trips makes at least four calls on the EVD.
void in_measuring_thread(const Peer& peer, const std::function<void()>& measurements) {
  if (peer.setup.takeover == 0) return measurements();
  run_batch(peer, {.size = std::min<uint64_t>(peer.setup.buffer_size, 8), .count = 1024});
  std::async(std::launch::async, measurements).get();
}

void measure_all(const Peer& peer, const Sweep& sweep, const Observer& observer) {
  Client client{sweep, peer};
  const size_t total = sweep.operations.size() * sweep.sizes.size() * sweep.measures.size();
  size_t done = 0;
  for (const Operation operation : sweep.operations) {
    for (const uint64_t size : sweep.sizes) {
      Result result{operation, size, {}, {}};
      for (const Measure measure : sweep.measures) {
        const Batch batch{.operation = operation, .measure = measure, .size = size};
        observer.starting(batch, done++, total);
        client.measure(batch, result);
      }
      observer.finished(result);
    }
  }
  client.finish();
}

void follow(const Peer& peer) {
  for (auto batch = peer.channel.receive<Batch>(); batch.count != 0; batch = peer.channel.receive<Batch>()) {
    if (!is_sound(batch, peer.setup)) throw Error{"the client asked for a run that is out of range"};
    run_batch(peer, batch);
  }
  peer.channel.barrier();
}

}  // namespace

void run_client(const Channel& channel, const Sweep& sweep, const Observer& observer) {
  Setup setup = sweep.setup;
  const bool needs_rings = std::any_of(sweep.operations.begin(), sweep.operations.end(), is_eager);
  for (const uint64_t size : sweep.sizes) {
    setup.buffer_size = std::max({setup.buffer_size, size * separate_messages(sweep, size),
                                  needs_rings ? EagerWrites::ring_size(size) : 0});
  }
  greet(channel);
  const Adapter adapter{sweep.adapter};
  check_limits(sweep, adapter.attributes);
  channel.send(setup);
  const Peer peer{adapter, Role::client, setup, channel};
  in_measuring_thread(peer, [&] { measure_all(peer, sweep, observer); });
}

void run_server(const Channel& channel, const std::string& adapter_name) {
  greet(channel);
  const auto setup = channel.receive<Setup>();
  if (!is_sound(setup)) throw Error{"the client sent settings that are out of range"};
  const Adapter adapter{adapter_name};
  const Peer peer{adapter, Role::server, setup, channel};
  in_measuring_thread(peer, [&] { follow(peer); });
}

}  // namespace dapple::tool
