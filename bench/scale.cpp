// How the default adapter's costs grow with the number of processes, connections and regions.
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "dtest/common/both_sides.h"
#include "dtest/common/dat.h"
#include "dtest/common/options.h"
#include "dtest/datperf/timing.h"

namespace dapple::tool {
namespace {

constexpr const char* tool_name = "bench-scale";
constexpr const char* usage = R"(Usage: bench-scale [OPTION]... TEST COUNT

Each test prints one line of figures.
  all-to-all PROCESSES  ms to connect them fully, ms for an exchange of 1 KiB between all pairs, and
                        resident KiB for one connection
  connections COUNT     us to make one; then, once each has carried a message both ways, resident KiB
                        and descriptors for one on the costlier side
  regions COUNT         us to register one, resident bytes for one, and us to free one
  registration COUNT    us to register and free one region, COUNT times over)";

struct Settings {
  size_t count = 0;
  size_t size = 4096;
  unsigned exchanges = 10;
  bool poll = false;
  size_t hosts = 0;

  [[nodiscard]] double each(double total) const { return total / static_cast<double>(count); }
};

struct Usage {
  double resident_bytes = 0;
  double descriptors = 0;
};

Usage usage_now() {
  Usage now;
  const Owned<FILE*, fclose> memory{std::fopen("/proc/self/smaps_rollup", "re")};
  const Owned<DIR*, closedir> open_files{opendir("/proc/self/fd")};
  if (!memory || !open_files) throw_errno("/proc/self");
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), memory.get());) {
    if (std::string_view{line.data()}.starts_with("Rss:"))
      now.resident_bytes = 1024 * std::strtod(&line[4], nullptr);
  }
  while (readdir(open_files.get())) ++now.descriptors;
  return now;
}

Usage growth_since(const Usage& before) {
  const Usage now = usage_now();
  return {now.resident_bytes - before.resident_bytes, now.descriptors - before.descriptors};
}

struct Meeting {
  sockaddr_in6 address{};
  DAT_CONN_QUAL qualifier = 0;
};

// A process with many endpoints, which have default attributes and share their EVDs.
class Node {
 public:
  Node(size_t peers, size_t message_size)
      : message_size_{message_size},
        memory_(2 * peers * message_size),
        region_{adapter_, memory_},
        completions_{adapter_.create_evd(static_cast<int>(2 * peers), DAT_EVD_DTO_FLAG)},
        connections_{adapter_.create_evd(static_cast<int>(peers), DAT_EVD_CONNECTION_FLAG)},
        requests_{adapter_.create_evd(static_cast<int>(peers), DAT_EVD_CR_FLAG)},
        meeting_{adapter_.address()},
        listener_{adapter_.listen_anywhere(meeting_.qualifier, requests_.get())} {
    raise_descriptor_limit();
  }

  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] const Meeting& meeting() const { return meeting_; }
  void connect(const Meeting& peer) { start_connect(add_endpoint(), &peer.address, peer.qualifier); }
  void accept() { accept_next(requests_.get(), add_endpoint()); }
  void await_established() { expect_event(connections_.get(), DAT_CONNECTION_EVENT_ESTABLISHED); }

  // Sends `mark` to every peer, and takes the same from each.
  void exchange(std::byte mark, bool poll) {
    const size_t half = memory_.size() / 2;
    std::fill_n(memory_.data(), half, mark);
    for (size_t i = 0; i < endpoints_.size(); ++i) {
      DAT_LMR_TRIPLET sink = region_.local(half + i * message_size_, message_size_);
      check(dat_ep_post_recv(endpoints_[i].get(), 1, &sink, {}, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_recv");
    }
    for (size_t i = 0; i < endpoints_.size(); ++i) {
      DAT_LMR_TRIPLET source = region_.local(i * message_size_, message_size_);
      check(dat_ep_post_send(endpoints_[i].get(), 1, &source, {}, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_send");
    }
    for (size_t i = 0; i < 2 * endpoints_.size(); ++i) {
      check_event(poll ? spin() : next_event(completions_.get()), DAT_DTO_COMPLETION_EVENT);
    }
    if (!std::equal(memory_.data(), &memory_[half], &memory_[half])) throw Error{"wrong data"};
  }

 private:
  DAT_EP_HANDLE add_endpoint() {
    return endpoints_
        .emplace_back(adapter_.create_ep(completions_.get(), completions_.get(), connections_.get()))
        .get();
  }

  DAT_EVENT spin() {
    DAT_EVENT event{};
    DAT_RETURN code = DAT_SUCCESS;
    while (is(code = dat_evd_dequeue(completions_.get(), &event), DAT_QUEUE_EMPTY)) {
    }
    check(code, "dat_evd_dequeue");
    return event;
  }

  size_t message_size_;
  Adapter adapter_{default_adapter};
  std::vector<std::byte> memory_;
  Region region_;
  Evd completions_, connections_, requests_;
  Meeting meeting_;
  Psp listener_;
  std::vector<Ep> endpoints_;
};

void move_to_host(size_t number) {
  const std::string path = "/run/netns/" + std::to_string(number);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0 || setns(file, CLONE_NEWNET) != 0) throw_errno(path);
  close(file);
}

// Connects to the ranks below its own and accepts those above. The parent starts and times each phase.
int rank_main(const Settings& settings, size_t rank, const Channel& parent) {
  const auto end_phase = [&parent] {
    parent.send('.');
    static_cast<void>(parent.receive<char>());
  };
  if (settings.hosts != 0) move_to_host(rank % settings.hosts);
  Node node{settings.count - 1, 1024};
  const Usage before = usage_now();
  parent.send(node.meeting());
  std::vector<Meeting> ranks(settings.count);
  parent.read(ranks.data(), ranks.size() * sizeof(Meeting));
  for (size_t other = 0; other < rank; ++other) node.connect(ranks[other]);
  for (size_t other = rank + 1; other < settings.count; ++other) node.accept();
  for (size_t other = 1; other < settings.count; ++other) node.await_established();
  end_phase();
  for (unsigned i = 1; i <= settings.exchanges; ++i) node.exchange(static_cast<std::byte>(i), settings.poll);
  end_phase();
  parent.send(growth_since(before));
  static_cast<void>(parent.receive<char>());
  return 0;
}

int all_to_all(const Settings& settings) {
  if (settings.count < 2) throw UsageError{"all-to-all takes at least two processes"};
  std::vector<Channel> channels;
  std::vector<Child> children;
  for (size_t rank = 0; rank < settings.count; ++rank) {
    auto ends = Channel::pair();
    children.emplace_back(tool_name, [&] { return rank_main(settings, rank, ends.second); });
    channels.push_back(std::move(ends.first));
  }
  std::vector<Meeting> ranks;
  ranks.reserve(channels.size());
  for (const Channel& channel : channels) ranks.emplace_back(channel.receive<Meeting>());

  const auto phase = [&channels](const void* start, size_t size) {
    const Stopwatch stopwatch;
    for (const Channel& channel : channels) channel.write(start, size);
    for (const Channel& channel : channels) static_cast<void>(channel.receive<char>());
    return stopwatch.seconds() * 1e3;
  };
  const double connecting = phase(ranks.data(), ranks.size() * sizeof(Meeting));
  const double exchanging = phase(".", 1);
  double resident_bytes = 0;
  for (const Channel& channel : channels) {
    channel.send('.');
    resident_bytes += channel.receive<Usage>().resident_bytes;
  }
  for (const Channel& channel : channels) channel.send('.');
  for (Child& child : children) {
    if (child.wait() != 0) return 1;
  }
  std::printf("%.1f %.2f %.1f\n", connecting, exchanging / settings.exchanges,
              settings.each(resident_bytes / 1024) / static_cast<double>(settings.count - 1));
  return 0;
}

int connections(const Settings& settings) {
  const auto side = [&settings](const Channel& channel, bool client) {
    Node node{settings.count, 8};
    const Meeting peer = channel.exchange(node.meeting());
    const Usage before = usage_now();
    const Stopwatch stopwatch;
    for (size_t i = 0; i < settings.count; ++i) {
      client ? node.connect(peer) : node.accept();
      node.await_established();
    }
    const double seconds = stopwatch.seconds();
    node.exchange(std::byte{1}, false);
    channel.barrier();
    const Usage mine = growth_since(before);
    const Usage theirs = channel.exchange(mine);
    if (client) {
      std::printf("%.1f %.1f %.2f\n", settings.each(seconds * 1e6),
                  settings.each(std::max(mine.resident_bytes, theirs.resident_bytes) / 1024),
                  settings.each(std::max(mine.descriptors, theirs.descriptors)));
    }
    return 0;
  };
  return run_both_sides(
      tool_name, [&](const Channel& channel) { return side(channel, false); },
      [&](const Channel& channel) { return side(channel, true); });
}

// Never touched, so it adds nothing to the resident size.
std::span<std::byte> reserve(size_t size) {
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw_errno("mmap");
  return {static_cast<std::byte*>(memory), size};
}

int regions(const Settings& settings) {
  const Adapter adapter{default_adapter};
  const std::span<std::byte> memory = reserve(settings.count * settings.size);
  std::vector<Region> held(settings.count);
  const Usage before = usage_now();
  const Stopwatch registering;
  for (size_t i = 0; i < held.size(); ++i)
    held[i] = {adapter, memory.subspan(i * settings.size, settings.size)};
  const double to_register = registering.seconds();
  const Usage growth = growth_since(before);
  const Stopwatch freeing;
  for (Region& region : held) check(dat_lmr_free(region.lmr.release()), "dat_lmr_free");
  std::printf("%.3f %.0f %.3f\n", settings.each(to_register * 1e6), settings.each(growth.resident_bytes),
              settings.each(freeing.microseconds()));
  return 0;
}

// The process has a live connection, as one that registers memory would.
int registration(const Settings& settings) {
  Node node{2, 8};
  node.connect(node.meeting());
  node.accept();
  node.await_established();
  node.await_established();
  const std::span<std::byte> memory = reserve(settings.size);
  const Stopwatch stopwatch;
  for (size_t i = 0; i < settings.count; ++i) {
    check(dat_lmr_free(Region{node.adapter(), memory}.lmr.release()), "dat_lmr_free");
  }
  std::printf("%.3f\n", settings.each(stopwatch.microseconds()));
  return 0;
}

int run(int argc, char** argv) {
  Settings settings;
  Options options{tool_name, usage};
  options.number({0, "size"}, "BYTES", "of a region (4K)", settings.size, 1, size_t{1} << 36)
      .number({0, "exchanges"}, "N", "that all-to-all averages over (10)", settings.exchanges, 1)
      .number({0, "hosts"}, "N", "all-to-all spreads over the network namespaces /run/netns/0 and on",
              settings.hosts, 1)
      .flag({0, "poll"}, "all-to-all spins on dat_evd_dequeue instead of waiting", settings.poll);
  const auto operands = options.parse(argc, argv);
  if (!operands) return 0;
  if (operands->size() != 2) throw UsageError{"expected a test and a count"};
  settings.count = parse_number(operands->back(), 1, 10'000'000);
  const std::array tests{all_to_all, connections, regions, registration};
  return tests[parse_choice(operands->front(), {"all-to-all", "connections", "regions", "registration"})](
      settings);
}

}  // namespace
}  // namespace dapple::tool

int main(int argc, char** argv) {
  return dapple::tool::run_tool(dapple::tool::tool_name, [&] { return dapple::tool::run(argc, argv); });
}
