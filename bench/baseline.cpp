// What the machine takes to pass data between two processes with no library in between.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <optional>

#include "dtest/common/both_sides.h"
#include "dtest/common/options.h"
#include "dtest/common/pattern.h"
#include "dtest/datperf/plan.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {
namespace {

constexpr const char* tool_name = "bench-baseline";
constexpr const char* usage = R"(Usage: bench-baseline handoff|writev|pipe|socket|stream COUNT CPU CPU
       bench-baseline source|sink COUNT CPU ADDRESS

Prints the median one-way time, in microseconds, of COUNT round trips through one shared cache
line, through process_vm_writev into polled heap memory, through two pipes, or through a polled
TCP socket on loopback. For stream, prints the GB/s of COUNT messages of 1 MiB on such a socket.
source and sink are the two ends of that stream on two hosts, and ADDRESS is the sink's.)";

using Word = std::atomic<uint64_t>;

void spin_until(const Word& word, uint64_t value) {
  while (word.load(std::memory_order_acquire) != value) {
  }
}

// A medium passes the numbers 1, 2, 3 and so on: the odd ones to the server, the even ones back.
class CacheLine {
 public:
  CacheLine() {
    void* page = mmap(nullptr, sizeof(Word), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) throw_errno("mmap");
    word_ = new (page) Word{0};
  }
  void meet(const Channel& channel, Role) { channel.barrier(); }
  void give(uint64_t number) { word_->store(number, std::memory_order_release); }
  void take(uint64_t number) { spin_until(*word_, number); }

 private:
  Word* word_;
};

class CrossMemory {
 public:
  // Fails here, before anyone spins, where the kernel denies the call.
  void meet(const Channel& channel, Role) {
    peer_ = channel.exchange(getpid());
    give(0);
    channel.barrier();
  }
  void give(uint64_t number) {
    const iovec local{&number, sizeof number};
    const iovec remote{word_.get(), sizeof number};  // A fork keeps addresses.
    if (process_vm_writev(peer_, &local, 1, &remote, 1, 0) < 0) throw_errno("process_vm_writev");
  }
  void take(uint64_t number) { spin_until(*word_, number); }

 private:
  std::unique_ptr<Word> word_ = std::make_unique<Word>(0);
  pid_t peer_ = 0;
};

class Pipes {
 public:
  Pipes() {
    for (auto& ends : pipes_) {
      if (pipe(ends.data()) != 0) throw_errno("pipe");
    }
  }
  void meet(const Channel& channel, Role) { channel.barrier(); }
  void give(uint64_t number) {
    if (write(pipes_[number % 2][1], &number, sizeof number) < 0) throw_errno("write");
  }
  void take(uint64_t number) {
    if (read(pipes_[number % 2][0], &number, sizeof number) < 0) throw_errno("read");
  }

 private:
  std::array<std::array<int, 2>, 2> pipes_{};
};

class PolledSocket {
 public:
  PolledSocket() : listener_{std::in_place, 0, loopback} {}
  explicit PolledSocket(Channel connected) : tcp_{std::move(connected)} {}

  void meet(const Channel& channel, Role role) {
    tcp_ = role == Role::server ? listener_->accept() : Channel::connect(loopback, listener_->port());
    channel.barrier();
  }
  void give(uint64_t number) { put(std::as_bytes(std::span{&number, 1})); }
  void take(uint64_t number) {
    uint64_t found = 0;
    get(std::as_writable_bytes(std::span{&found, 1}));
    if (found != number) throw Error{"a wrong number arrived"};
  }

  void put(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      bytes = bytes.subspan(
          moved(send(tcp_->descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
    }
  }
  void get(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      bytes = bytes.subspan(moved(recv(tcp_->descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT)));
    }
  }

 private:
  static constexpr const char* loopback = "127.0.0.1";

  static size_t moved(ssize_t result) {
    if (result > 0) return static_cast<size_t>(result);
    if (result == 0) throw PeerGone{};
    if (errno != EAGAIN && errno != EINTR) throw_errno("socket");
    return 0;
  }

  std::optional<Listener> listener_;
  std::optional<Channel> tcp_;
};

template <class Medium>
int measure(uint64_t count, int client_cpu, int server_cpu) {
  Medium medium;
  const uint64_t warm_up = count / 10;
  const auto server = [&](const Channel& channel) {
    pin_to_cpu(server_cpu);
    medium.meet(channel, Role::server);
    for (uint64_t i = 0; i < warm_up + count; ++i) {
      medium.take(2 * i + 1);
      medium.give(2 * i + 2);
    }
    channel.barrier();
    return 0;
  };
  const auto client = [&](const Channel& channel) {
    pin_to_cpu(client_cpu);
    Laps laps{count};
    medium.meet(channel, Role::client);
    for (uint64_t i = 0; i < warm_up + count; ++i) {
      if (i == warm_up) laps.start();
      medium.give(2 * i + 1);
      if (i > warm_up) laps.lap();
      medium.take(2 * i + 2);
    }
    laps.lap();
    std::printf("%.4f\n", laps.finish(2).median);
    channel.barrier();
    return 0;
  };
  return run_both_sides(tool_name, server, client);
}

// The messages reuse one buffer at each end, as datperf's do. The first pass is the warm-up.
class Stream {
 public:
  explicit Stream(uint64_t count) : passes_{count / 10 + 1, count} { fill_pattern(message_, 0); }

  int sink(PolledSocket& socket) const {
    std::vector<std::byte> place(size);
    for (const uint64_t messages : passes_) {
      for (uint64_t i = 0; i < messages; ++i) socket.get(place);
      socket.give(messages);
    }
    compare("the last message", place, message_);
    socket.give(0);
    return 0;
  }

  int source(PolledSocket& socket) const {
    double seconds = 0;
    for (const uint64_t messages : passes_) {
      const Stopwatch stopwatch;
      for (uint64_t i = 0; i < messages; ++i) socket.put(message_);
      socket.take(messages);
      seconds = stopwatch.seconds();
    }
    socket.take(0);
    std::printf("%.4f\n", static_cast<double>(passes_.back() * size) / seconds / 1e9);
    return 0;
  }

 private:
  static constexpr size_t size = 1 << 20;
  std::array<uint64_t, 2> passes_;
  std::vector<std::byte> message_{size};
};

int measure_stream(uint64_t count, int client_cpu, int server_cpu) {
  PolledSocket socket;
  const auto server = [&](const Channel& channel) {
    pin_to_cpu(server_cpu);
    socket.meet(channel, Role::server);
    return Stream{count}.sink(socket);
  };
  const auto client = [&](const Channel& channel) {
    pin_to_cpu(client_cpu);
    socket.meet(channel, Role::client);
    return Stream{count}.source(socket);
  };
  return run_both_sides(tool_name, server, client);
}

int run_stream_end(bool is_sink, uint64_t count, int cpu, const std::string& address) {
  constexpr uint16_t port = 18531;
  pin_to_cpu(cpu);
  PolledSocket socket{is_sink ? Listener{port, address}.accept() : Channel::connect(address, port)};
  return is_sink ? Stream{count}.sink(socket) : Stream{count}.source(socket);
}

int run(int argc, char** argv) {
  const auto operands = Options{tool_name, usage}.parse(argc, argv);
  if (!operands) return 0;
  if (operands->size() != 4) throw UsageError{"expected four operands"};
  const std::vector<std::string>& words = *operands;
  const size_t kind =
      parse_choice(words[0], {"handoff", "writev", "pipe", "socket", "stream", "source", "sink"});
  const uint64_t count = parse_number(words[1], 1, 100'000'000);
  const std::array media{&measure<CacheLine>, &measure<CrossMemory>, &measure<Pipes>, &measure<PolledSocket>,
                         &measure_stream};
  if (kind >= media.size()) return run_stream_end(words[0] == "sink", count, parse_cpu(words[2]), words[3]);
  return media[kind](count, parse_cpu(words[2]), parse_cpu(words[3]));
}

}  // namespace
}  // namespace dapple::tool

int main(int argc, char** argv) {
  return dapple::tool::run_tool(dapple::tool::tool_name, [&] { return dapple::tool::run(argc, argv); });
}
