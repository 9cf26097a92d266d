#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <vector>

#include "dtest/common/pattern.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dtest/tests.h"

namespace dapple::tool::dtest {
namespace {

// The data of successive rounds under -D. Every fifth round is irregular.
constexpr std::array<uint8_t, 4> solid_values{0x00, 0xff, 0x55, 0xaa};
constexpr uint32_t spins_between_checks = 4096;

// The sizes that stock goes through, in its order.
std::vector<uint32_t> sizes_for(const Settings& settings) {
  if (!settings.all_sizes) return {settings.size};
  const uint32_t step = settings.size_step;
  const uint32_t last = step == 0 ? std::bit_ceil(settings.size) : settings.size;
  std::vector<uint32_t> sizes;
  for (uint32_t size = std::max(step, 1U); size <= last; size += step == 0 ? size : step) {
    if (size > 4) sizes.push_back(size - 1);
    sizes.push_back(size);
    if (size > 1 && size < settings.size) sizes.push_back(size + 1);
  }
  return sizes;
}

// The last byte of every write is the low byte of its round's number, which counts from 1 for each size.
class PingPong {
 public:
  explicit PingPong(Session& session);

  void run();

 private:
  double run_size(uint32_t size, uint32_t next_size);
  void write(uint32_t size, uint32_t round);
  void await_write(uint32_t size, uint32_t round);
  void check_write(uint32_t size, uint32_t round);
  static bool fill_round(std::span<std::byte> bytes, uint32_t round);

  Session& session_;
  const Settings& settings_;
  const std::vector<uint32_t> sizes_;
  Buffer source_;
  Buffer landing_;
  std::vector<std::byte> peer_source_;  // What the peer's source should hold.
  DAT_RMR_TRIPLET remote_{};
};

PingPong::PingPong(Session& session)
    : session_{session},
      settings_{session.settings},
      sizes_{sizes_for(settings_)},
      source_{session.adapter, std::ranges::max(sizes_)},
      landing_{session.adapter, source_.bytes().size()},
      peer_source_(source_.bytes().size(), std::byte{'b'}) {
  fill_solid(landing_.bytes(), 0);
  fill_pattern(source_.bytes(), static_cast<uint64_t>(session.role));
  if (!session.peer_is_stock()) fill_pattern(peer_source_, static_cast<uint64_t>(session.peer()));
}

void PingPong::run() {
  session_.announce(landing_);
  remote_ = session_.await_announcement();
  say(format(" RDMA WRITE PINGPONG %s DATA CHECK", settings_.check_every_write ? "with" : "without"));
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const double elapsed = run_size(sizes_[i], i + 1 < sizes_.size() ? sizes_[i + 1] : 0);
    say_ping_pong("RDMA write", settings_.burst, sizes_[i], elapsed);
  }
  session_.finish();
}

double PingPong::run_size(uint32_t size, uint32_t next_size) {
  const Stopwatch watch;
  for (uint32_t round = 1; round <= settings_.burst; ++round) {
    const bool last = round == settings_.burst;
    if (!session_.is_server()) write(size, round);
    await_write(size, round);
    if (last || settings_.check_every_write) check_write(size, round);
    if (session_.is_server() && settings_.check_every_write) {
      std::ranges::copy(landing_.bytes(0, size), source_.bytes().begin());
    }
    // What the next size finds in its last byte must not pass for its first round.
    if (last && next_size != 0) landing_.bytes()[next_size - 1] = std::byte{0};
    if (session_.is_server()) write(size, round);
  }
  return watch.microseconds();
}

// Returns whether the round's data is one that stock would send too.
bool PingPong::fill_round(std::span<std::byte> bytes, uint32_t round) {
  const size_t kind = (round - 1) % (solid_values.size() + 1);
  if (kind == solid_values.size()) {
    fill_pattern(bytes, round);
    return false;
  }
  fill_solid(bytes, solid_values[kind]);
  return true;
}

void PingPong::write(uint32_t size, uint32_t round) {
  Endpoint& endpoint = session_.endpoint();
  // The peer has answered the previous write, so this does not wait long.
  endpoint.await_all_requests();
  if (settings_.check_every_write && !session_.is_server()) fill_round(source_.bytes(0, size), round);
  source_.bytes()[size - 1] = static_cast<std::byte>(round);
  const bool signalled = round % settings_.signal_interval == 0 || round == settings_.burst;
  endpoint.post_write(std::array{source_.local(0, size)}, remote_, Endpoint::Signal{signalled});
}

void PingPong::await_write(uint32_t size, uint32_t round) {
  // Pairs with the provider's promise to store the last byte last.
  const std::atomic_ref last{landing_.bytes()[size - 1]};
  for (uint32_t spins = 1; last.load(std::memory_order_acquire) != static_cast<std::byte>(round); ++spins) {
    if (spins % spins_between_checks != 0) continue;
    if (!session_.endpoint().connected()) {
      throw Error{format("the connection ended in round %u; the other side may say why", round)};
    }
    sched_yield();
  }
}

void PingPong::check_write(uint32_t size, uint32_t round) {
  std::span wanted = std::span{peer_source_}.first(size);
  if (settings_.check_every_write) {
    // Stock's client draws its irregular data at random, and checks the echo itself.
    if (!fill_round(wanted, round) && session_.peer_is_stock() && session_.is_server()) return;
  }
  wanted.back() = static_cast<std::byte>(round);
  // Stock sets no byte beyond -b, which the last power of two may exceed.
  if (!settings_.check_every_write && session_.peer_is_stock())
    wanted = wanted.first(std::min(size, settings_.size));
  compare(format("the RDMA write of round %u", round), landing_.bytes(), wanted);
}

}  // namespace

void run_write_ping_pong(Session& session) { PingPong{session}.run(); }

}  // namespace dapple::tool::dtest
