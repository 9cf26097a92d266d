// The ways in which bytes travel: directly or staged.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "test/shm/process.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

constexpr size_t mebibyte = 1 << 20;

// Both processes run this at once. Each writes to the other, reads that back, and sends.
void trade(const Channel& other, Side& side, const Endpoint& endpoint) {
  for (const size_t size : {mebibyte + 3, size_t{8}, size_t{5000}, mebibyte}) {
    const Buffer source = side.filled(size, size);
    const Buffer target = side.buffer(size);
    const Buffer echo = side.buffer(size);
    const Buffer sink = side.buffer(size);
    ok(endpoint.receive(sink, 1));
    other.put(target.remote());
    const auto theirs = other.get<DAT_RMR_TRIPLET>();

    ok(endpoint.write(source, theirs, 1));
    ok(endpoint.read(echo, theirs, 2));
    ok(endpoint.send(source, 3));
    EXPECT_EQ(status_of(poll_event(endpoint.receives)), DAT_DTO_SUCCESS);
    for (const uint64_t id : {1U, 2U, 3U}) endpoint.expect_request(id);
    EXPECT_TRUE(target.holds(size) && echo.holds(size) && sink.holds(size)) << size;
  }
  other.notify();
  other.await();
}

DAPPLE_ROLE(denied_from_the_start) {
  deny_direct_copies();
  const CapturedLog log;
  Side side;
  EXPECT_EQ(side.named_attribute("DAPPLE_SHM_COPY"), "staged");
  trade(parent, side, connect_to(parent, side));
  EXPECT_TRUE(log.contains("reached by staged copies"));
}

DAPPLE_ROLE(denied_later) {
  const CapturedLog log;
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  trade(parent, side, endpoint);
  deny_direct_copies();
  trade(parent, side, endpoint);
  EXPECT_EQ(log.contains("can no longer be reached"), log.contains("is reached by direct copies"));
}

TEST(DeniedCopies, AreStagedFromTheStart) {
  Peer peer{"denied_from_the_start"};
  Side side;
  trade(peer, side, accept_from(peer, side));
  peer.expect_success();
}

TEST(DeniedCopies, AreStagedFromTheMiddleOfAConnection) {
  Peer peer{"denied_later"};
  Side side;
  const Endpoint endpoint = accept_from(peer, side);
  trade(peer, side, endpoint);
  trade(peer, side, endpoint);
  peer.expect_success();
}

// The receiver polls, so a message is staged or placed according to whether it has a processor. It clears the
// last byte as soon as it sees it.
void send_large_messages_to_a_poller(const std::function<void()>& after_connecting) {
  Pair pair;
  after_connecting();
  constexpr size_t margin = 4096;
  const Buffer sources = pair.client_side.buffer(2 * mebibyte);
  const Buffer sinks = pair.server_side.buffer(2 * mebibyte);
  Random random{seed()};
  for (int round = 0; round < rounds(24, 2000); ++round) {
    // Every other tail straddles a page boundary, or just misses one.
    const size_t length = (size_t{128} << 10) + (round % 8 == 0 ? 0 : random.below(mebibyte / 2));
    const size_t start =
        margin + (round % 2 == 0 ? random.below(64) : margin - length % margin + random.below(10));
    const Buffer source = sources.slice(random.below(64), length);
    const Buffer sink = sinks.slice(start, length);
    source.fill(length);
    ok(pair.server.receive(sinks.from(start), 1));
    for (int polls = 0; polls < 100; ++polls) expect_empty(pair.server.receives);

    Thread sender{[&] {
      ok(pair.client.send(source, 1));
      pair.client.expect_request(1);
    }};
    DAT_EVENT event{};
    bool completed = false;
    for (const Deadline deadline; sink.byte(length - 1) == 0;) {
      ASSERT_FALSE(completed || deadline.passed()) << length;
      completed = dat_evd_dequeue(pair.server.receives, &event) == DAT_SUCCESS;
    }
    ASSERT_TRUE(sink.first(length - 8).holds(length)) << length;
    sink.set_byte(length - 1, 0);
    if (!completed) event = next_event(pair.server.receives);
    sender.join();

    ASSERT_EQ(event.event_data.dto_completion_event_data.transfered_length, length);
    ASSERT_TRUE(sink.first(length - 1).holds(length)) << length;
    ASSERT_TRUE(sinks.first(start).is_clear() && sinks.slice(start + length - 1, margin).is_clear())
        << length;
    sink.clear();
  }
}

TEST(LargeSends, OfOddSizesArriveWholeWithTheirTailLastAndOnce) {
  send_large_messages_to_a_poller([] {});
}

DAPPLE_ROLE(denied_while_sending) { send_large_messages_to_a_poller(deny_direct_copies); }

TEST(LargeSends, StartAgainIfTheirCopyIsDenied) { Peer{"denied_while_sending"}.expect_success(); }

// Of the segments of this process's connections.
size_t resident_ring_bytes() {
  const auto page_size = static_cast<size_t>(getpagesize());
  size_t total = 0;
  for (const std::string& line : mappings_with("dapple-connection")) {
    const uintptr_t start = std::stoull(line, nullptr, 16);
    const size_t length = std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - start;
    std::vector<unsigned char> pages(length / page_size);
    EXPECT_EQ(mincore(reinterpret_cast<void*>(start), length, pages.data()), 0);
    total += page_size * static_cast<size_t>(std::ranges::count(pages, 1));
  }
  return total;
}

TEST(BulkRing, GivesItsPagesBackWhenIdleAndWorksAfterwards) {
  const ScopedVariable path{"DAPPLE_SHM_COPY", "staged"};
  Pair pair;
  const Buffer source = pair.client_side.buffer(mebibyte);
  const Buffer sink = pair.server_side.buffer(mebibyte);
  const auto transfer = [&](uint64_t pattern) {
    source.fill(pattern);
    ok(pair.server.receive(sink, pattern));
    ok(pair.client.send(source, pattern));
    pair.server.expect_receive(pattern, mebibyte);
    pair.client.expect_request(pattern);
    EXPECT_TRUE(sink.holds(pattern));
  };
  const size_t before = resident_ring_bytes();
  ASSERT_GT(before, 0U);
  transfer(1);
  eventually([&] { return resident_ring_bytes() <= before + (size_t{32} << 10); });
  transfer(2);
}

TEST(Threads, OnSeparateEndpointsDoNotDisturbEachOther) {
  TwoSides sides;
  const auto work = [&](uint64_t own_seed) {
    const Endpoint client = sides.client_side.endpoint();
    const Endpoint server = sides.server_side.endpoint();
    connect(client, sides.server_side, server);
    constexpr size_t largest = 200'000;
    const Buffer source = sides.client_side.buffer(largest);
    uint8_t* memory = sides.server_side.memory(2 * largest);
    Random random{own_seed};
    for (int round = 0; round < rounds(300, 100'000); ++round) {
      const size_t length = 1 + random.below(round % 16 == 0 ? largest : 100);
      const uint64_t pattern = random.next();
      const Buffer region = sides.server_side.enroll(memory, 2 * largest);
      source.first(length).fill(pattern);
      ok(server.receive(region.first(length), 1));
      ok(client.write(source.first(length), region.from(largest).remote(), 1, DAT_COMPLETION_SUPPRESS_FLAG));
      ok(client.send(source.first(length), 2));
      server.expect_receive(1, length);
      client.expect_request(2);
      require(region.first(length).holds(pattern) && region.slice(largest, length).holds(pattern),
              "each thread gets its own data");
      ok(dat_lmr_free(region.lmr));
    }
  };
  const Thread other{[&] { work(seed() + 1); }};
  work(seed());
}

}  // namespace
}  // namespace dapple::test
