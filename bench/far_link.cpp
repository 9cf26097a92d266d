// A link with delay and loss between two network namespaces, for kernels that lack netem.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <span>

#include "dtest/common/both_sides.h"
#include "dtest/common/options.h"

namespace dapple::tool {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* tool_name = "bench-far-link";
constexpr const char* usage = R"(Usage: bench-far-link [OPTION]... SERVER-COMMAND CLIENT-COMMAND

Runs two shell commands, each in a network namespace of its own, and carries packets of up to 9000
bytes between them. In each the interface is far0; the server is 192.0.2.1 and the client 192.0.2.2.
The commands get only the processor time that the link leaves. An ordinary user needs unshare -r,
and access to /dev/net/tun.)";

constexpr int mtu = 9000;
constexpr int queue_length = 2048;

// Moves this process into a new namespace, and returns the wire's end of that namespace's interface.
Socket enter_new_network(const char* address, const char* peer) {
  if (unshare(CLONE_NEWNET) != 0) throw_errno("unshare");
  Socket wire{open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
  if (!wire) throw_errno("/dev/net/tun");
  const Socket control{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq request{.ifr_ifrn = {"far0"}, .ifr_ifru = {}};
  const auto set = [&](const Socket& through, unsigned long what, const auto& value) {
    std::memcpy(&request.ifr_ifru, &value, sizeof value);
    if (ioctl(through.get(), what, &request) != 0) throw_errno("cannot set up far0");
  };
  set(wire, TUNSETIFF, short{IFF_TUN | IFF_NO_PI});
  set(control, SIOCSIFADDR, resolve(address));
  set(control, SIOCSIFDSTADDR, resolve(peer));
  set(control, SIOCSIFMTU, mtu);
  set(control, SIOCSIFTXQLEN, queue_length);
  set(control, SIOCSIFFLAGS, short{IFF_UP});
  return wire;
}

// A command, whose end shows as a hang-up on `lifeline`.
struct Host {
  Socket wire;
  Channel lifeline;
  Child command;
};

Host start_host(const char* address, const char* peer, const std::string& command) {
  Socket wire = enter_new_network(address, peer);
  auto ends = Channel::pair();
  Child child{tool_name, [&]() -> int {
                const sched_param no_priority{};
                if (sched_setscheduler(0, SCHED_IDLE, &no_priority) != 0) throw_errno("sched_setscheduler");
                fcntl(ends.second.descriptor(), F_SETFD, 0);
                execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
                throw_errno("/bin/sh");
              }};
  return {std::move(wire), std::move(ends.first), std::move(child)};
}

struct Conditions {
  unsigned delay_microseconds = 0;
  unsigned loss_percent = 0;
  unsigned megabits_per_second = 100'000;
};

// The packets on their way in one direction. Every run loses the same ones.
class Lane {
 public:
  Lane(const Host& from, const Host& to, const Conditions& conditions)
      : from_{from.wire.get()},
        to_{to.wire.get()},
        delay_{conditions.delay_microseconds},
        megabits_per_second_{conditions.megabits_per_second},
        is_lost_{conditions.loss_percent / 100.0} {}

  [[nodiscard]] pollfd entrance() const { return {has_room() ? from_ : -1, POLLIN, 0}; }
  [[nodiscard]] Clock::time_point next_arrival() const {
    return left_ == entered_ ? Clock::time_point::max() : packets_[left_ % queue_length].arrival;
  }

  // Moves a few packets in and out.
  void advance() {
    constexpr int few = 16;
    for (int moved = 0; moved < few && has_room(); ++moved) {
      Packet& packet = packets_[entered_ % queue_length];
      const ssize_t length = read(from_, packet.bytes.data(), packet.bytes.size());
      if (length < 0) break;
      packet.length = static_cast<size_t>(length);
      const std::chrono::nanoseconds time_on_wire{length * 8000 / megabits_per_second_};
      wire_free_at_ = std::max(wire_free_at_, Clock::now()) + time_on_wire;
      packet.arrival = wire_free_at_ + delay_;
      if (!is_lost_(random_)) ++entered_;
    }
    for (int moved = 0; moved < few && next_arrival() <= Clock::now(); ++moved) {
      const Packet& packet = packets_[left_++ % queue_length];
      if (write(to_, packet.bytes.data(), packet.length) < 0) throw_errno("far0");
    }
  }

 private:
  struct Packet {
    Clock::time_point arrival;
    size_t length;
    std::array<std::byte, mtu> bytes;
  };

  [[nodiscard]] bool has_room() const { return entered_ - left_ < queue_length; }

  int from_;
  int to_;
  std::chrono::microseconds delay_;
  unsigned megabits_per_second_;
  Clock::time_point wire_free_at_;
  std::bernoulli_distribution is_lost_;
  std::mt19937 random_{static_cast<unsigned>(from_)};
  std::vector<Packet> packets_{queue_length};
  size_t entered_ = 0;
  size_t left_ = 0;
};

void carry_until_both_end(const Host& server, const Host& client, Lane up, Lane down) {
  using namespace std::chrono_literals;
  prctl(PR_SET_TIMERSLACK, 1);
  std::array<pollfd, 4> watched{{{server.lifeline.descriptor(), 0, 0}, {client.lifeline.descriptor(), 0, 0}}};
  while (watched[0].fd >= 0 || watched[1].fd >= 0) {
    watched[2] = up.entrance();
    watched[3] = down.entrance();
    const auto pause = std::min(up.next_arrival(), down.next_arrival()) - Clock::now();
    const timespec timeout{0, std::clamp<std::chrono::nanoseconds>(pause, 0ms, 100ms).count()};
    if (ppoll(watched.data(), watched.size(), &timeout, nullptr) < 0 && errno != EINTR) throw_errno("ppoll");
    for (pollfd& lifeline : std::span{watched}.first(2)) {
      if (lifeline.revents != 0) lifeline.fd = -1;
    }
    up.advance();
    down.advance();
  }
}

int run(int argc, char** argv) {
  Conditions link;
  Options options{tool_name, usage};
  options.number({0, "delay"}, "US", "microseconds each way (0)", link.delay_microseconds)
      .number({0, "loss"}, "PERCENT", "of the packets each way (0)", link.loss_percent, 0, 100)
      .number({0, "rate"}, "MBIT", "megabits a second each way (100000)", link.megabits_per_second, 1);
  const auto commands = options.parse(argc, argv);
  if (!commands) return 0;
  if (commands->size() != 2) throw UsageError{"expected two commands"};
  Host server = start_host("192.0.2.1", "192.0.2.2", commands->front());
  Host client = start_host("192.0.2.2", "192.0.2.1", commands->back());
  carry_until_both_end(server, client, {client, server, link}, {server, client, link});
  return std::max(client.command.wait(), server.command.wait());
}

}  // namespace
}  // namespace dapple::tool

int main(int argc, char** argv) {
  return dapple::tool::run_tool(dapple::tool::tool_name, [&] { return dapple::tool::run(argc, argv); });
}
