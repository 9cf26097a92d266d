// One adapter lives through rounds of random conversations with other processes, in several threads at once.
// The peers are stopped and killed, and allocations and system calls fail on both sides.
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <list>
#include <memory>

#include "test/conformance/footprint.h"
#include "test/soak/conversation.h"
#include "test/soak/failing_calls.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test::soak {
namespace {

using Clock = std::chrono::steady_clock;

enum class Weather { calm, stops, kills, shortage };
constexpr uint64_t weathers = 4;

struct Round {
  uint64_t seed;
  Weather weather;
};

// Its own allocations never fail.
class Worker : public Thread {
 public:
  explicit Worker(std::function<void()> body)
      : Thread{[body = std::move(body)] {
          Shortage::shelter_this_thread(true);
          body();
        }} {}
};

// Holds one conversation after another. Each one's memory is watched until the next has ended.
class Lane {
 public:
  explicit Lane(const Side& side) : side_{side} {}

  void call(const Address& address, uint64_t seed) {
    hold(seed, true, [&](Conversation& conversation) { conversation.connect(address); });
  }

  void answer(DAT_CR_HANDLE request) {
    DAT_CR_PARAM parameters{};
    ok(insist([&] { return dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters); }));
    const Greeting greeting = greeting_in(parameters.private_data, parameters.private_data_size);
    hold(greeting.seed, false, [&](Conversation& conversation) { conversation.accept(request, greeting); });
  }

  Tally finish() {
    if (previous_) previous_->expect_memory_untouched();
    return tally_;
  }

 private:
  void hold(uint64_t seed, bool is_active, const std::function<void(Conversation&)>& begin) {
    auto conversation = std::make_unique<Conversation>(side_, seed, is_active);
    try {
      begin(*conversation);
      tally_ += conversation->finish();
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{std::string{error.what()} + "\nat the " + conversation->describe_state()};
    }
    finish();
    previous_ = std::move(conversation);
  }

  const Side& side_;
  std::unique_ptr<Conversation> previous_;
  Tally tally_;
};

// All that one process does with another in a round: one thread calls it, and one answers its calls.
class Meeting {
 public:
  Meeting(const Side& side, const Channel& other) : side_{side}, listener_{side.listen()} {
    other.put(listener_.address);
    address_ = other.get<Address>();
  }

  void start(uint64_t seed) {
    caller_.emplace([this, seed] {
      Random random{seed};
      for (int left = rounds(4, 12); left > 0 && !is_over_; --left) calls_.call(address_, random.next());
    });
    answerer_.emplace([this] {
      DAT_EVENT event{};
      DAT_COUNT more = 0;
      while (!is_over_) {
        if (insist([&] { return dat_evd_wait(listener_.evd, moment, 1, &event, &more); }) == DAT_SUCCESS)
          answers_.answer(event.event_data.cr_arrival_event_data.cr_handle);
      }
    });
  }

  [[nodiscard]] bool is_calling() const { return !caller_->finished(); }
  void finish_calling() { caller_->join(); }
  void call_off() { is_over_ = true; }

  // Once the other process has finished calling, or is dead.
  Tally finish() {
    call_off();
    caller_.reset();
    answerer_.reset();
    ok(dat_psp_free(listener_.handle));
    for (DAT_EVENT event{}; dat_evd_dequeue(listener_.evd, &event) == DAT_SUCCESS;)
      ok(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, nullptr));
    ok(dat_evd_free(listener_.evd));
    return calls_.finish() += answers_.finish();
  }

  ~Meeting() { call_off(); }
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

 private:
  const Side& side_;
  Listener listener_;
  Address address_;
  Lane calls_{side_};
  Lane answers_{side_};
  std::atomic<bool> is_over_{false};
  std::optional<Worker> caller_;
  std::optional<Worker> answerer_;
};

void prepare_process() {
  Shortage::shelter_this_thread(true);
  if (is_own_transport()) let_system_calls_fail();
}

std::optional<Shortage> shortage_for(const Round& round) {
  if (round.weather != Weather::shortage) return std::nullopt;
  return std::optional<Shortage>{std::in_place, 10U << Random{round.seed}.below(6), round.seed};
}

DAPPLE_ROLE(soak_peer) {
  prepare_process();
  const auto round = parent.get<Round>();
  Side side;
  Meeting meeting{side, parent};
  {
    const std::optional<Shortage> shortage = shortage_for(round);
    meeting.start(round.seed);
    meeting.finish_calling();
    parent.notify();
    parent.await();
  }
  parent.put(meeting.finish());
  ok(dat_pz_free(side.pz));
  ok(side.close(DAT_CLOSE_GRACEFUL_FLAG));
}

// Plays a round with one new process. Returns the tally of both.
Tally meet_a_peer(const Side& side, const Round& round) {
  Random random{round.seed};
  Peer peer{"soak_peer"};
  peer.put(Round{random.next(), round.weather});
  Meeting meeting{side, peer};
  meeting.start(random.next());
  if (round.weather == Weather::kills) {
    usleep(random.below(1000U << random.below(8)));
    if (random.below(2) == 0 && kill(peer.pid(), SIGSTOP) == 0) usleep(random.below(10'000));
    meeting.call_off();
    peer.kill();
    return meeting.finish();
  }
  for (; round.weather == Weather::stops && meeting.is_calling(); usleep(random.below(5000))) {
    kill(peer.pid(), SIGSTOP);
    usleep(random.below(5000));
    peer.resume();
  }
  meeting.finish_calling();
  peer.await();
  peer.notify();
  Tally tally = meeting.finish();
  tally += peer.get<Tally>();
  peer.expect_success();
  return tally;
}

Tally play(const Side& side, uint64_t seed) {
  const Round round{seed, static_cast<Weather>(seed % weathers)};
  const auto start = Clock::now();
  const std::optional<Shortage> shortage = shortage_for(round);
  Tally first;
  Tally second;
  {
    // The second peer is never killed, and must not notice what happens to the first.
    const Weather spared = round.weather == Weather::kills ? Weather::calm : round.weather;
    const Worker one{[&] { first = meet_a_peer(side, {2 * seed, round.weather}); }};
    const Worker two{[&] { second = meet_a_peer(side, {2 * seed + 1, spared}); }};
  }
  // A handshake times out if the whole host stands still for this long.
  if (!shortage && Clock::now() - start < std::chrono::seconds{25}) {
    EXPECT_EQ(second.cut_short + (round.weather == Weather::kills ? 0 : first.cut_short), 0U)
        << "connections ended without a reason";
  }
  return first += second;
}

bool has_failed() { return testing::Test::HasFailure(); }

void play_rounds(const Side& side) {
  uint64_t next = seed();
  Tally tally;
  const auto play_each_weather = [&] {
    for (const uint64_t end = next + weathers; next != end && !has_failed(); ++next) {
      tally += play(side, next);
      if (has_failed()) std::cout << "That round is the first with DAPPLE_TEST_SEED=" << next << std::endl;
    }
    // Each broken connection leaves one, and the EVD would grow.
    for (DAT_EVENT event{}; dat_evd_dequeue(side.async, &event) == DAT_SUCCESS;) {
    }
    malloc_trim(0);
  };

  // The first rounds let the adapter's tables grow.
  const auto start = Clock::now();
  const size_t idle_descriptors = Footprint::now().descriptors;
  play_each_weather();
  Footprint before = Footprint::now();
  if (std::string_view{adapter_name()} == "dapple-fabric") {
    // libfabric closes its sockets to a dead peer in its own time, and touches its pools bit by bit.
    before.descriptors = idle_descriptors;
    before.resident_bytes += before.heap_bytes;
  }
  do {
    play_each_weather();
  } while (!has_failed() && Clock::now() - start < soak_time());

  const Footprint after = Footprint::now();
  std::cout << next - seed() << " rounds in " << (Clock::now() - start) / std::chrono::seconds{1}
            << " s: " << tally.conversations << " ends of connections, " << tally.whole << " of them whole, "
            << tally.completions << " completions, " << tally.bytes / 1'000'000 << " MB, "
            << Shortage::strikes_so_far() << " calls failed here\nbefore: " << before.describe()
            << "\nafter:  " << after.describe() << std::endl;
  if (has_failed()) return;
  EXPECT_GT(tally.whole, 0U);
  before.blocks += 16;  // An adapter forgets the peers that have gone a few at a time.
  expect_memory_as(before);
}

TEST(Soak, NothingIsLostRepeatedReorderedOrLeaked) {
  alarm(0);  // Every wait has a deadline of its own.
  prepare_process();
  mallopt(M_ARENA_MAX, 1);  // Each arena keeps memory and mappings of its own.
  play(Side{}, 0);          // The libraries and the scripts make whatever they keep.
  const Footprint before = Footprint::now();
  play_rounds(Side{});
  if (!has_failed()) expect_footprint(before);
}

}  // namespace
}  // namespace dapple::test::soak
