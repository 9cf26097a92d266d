// Memory from dapple_mem_alloc, which peers map.
#include <dapple/mem.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "providers/shm/restartable.h"
#include "test/shm/process.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

constexpr size_t block_size = 256 << 10;

class Block {
 public:
  Block() { ok(dapple_mem_alloc(block_size, &memory_)); }
  ~Block() { refused(dapple_mem_free(memory_), DAT_SUCCESS); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  [[nodiscard]] Buffer enroll(const Side& side, size_t offset = 0, size_t size = block_size,
                              unsigned rights = all_rights) const {
    return side.enroll(static_cast<uint8_t*>(memory_) + offset, size, rights);
  }

 private:
  void* memory_ = nullptr;
};

size_t mapped_blocks() { return mappings_with("memfd:dapple-memory").size(); }

// The first access asks for the block, and the answer comes later.
void map_block(const Endpoint& endpoint, const Buffer& scratch, DAT_RMR_TRIPLET target) {
  const size_t before = mapped_blocks();
  eventually([&] {
    ok(endpoint.read(scratch.first(8), target, 0));
    endpoint.expect_request(0);
    return mapped_blocks() > before;
  });
}

class Mappable : public testing::Test {
 protected:
  void SetUp() override {
    if (!shm::restartable::available()) GTEST_SKIP() << "mapping needs restartable sequences on x86-64";
  }

  Block block;
  Pair pair;
  const Buffer whole = block.enroll(pair.server_side);
  const Buffer local = pair.client_side.buffer(2 * block_size);
};

TEST_F(Mappable, EverySizeAndAlignmentMovesExactlyItsBytes) {
  const Buffer inner = block.enroll(pair.server_side, 4099, block_size - 4099);
  map_block(pair.client, local, inner.remote());
  for (const size_t length : {1U, 2U, 7U, 8U, 9U, 15U, 16U, 17U, 63U, 64U, 65U, 4097U, 100'003U}) {
    for (size_t offset = 0; offset < 9; ++offset) {
      const Buffer target = inner.slice(offset, length);
      const Buffer echo = local.slice(block_size + offset, length);
      local.first(length).fill(length + offset);
      ok(pair.client.write(local.first(length), target.remote(), 1));
      ok(pair.client.read(echo, target.remote(), 2));
      pair.client.expect_request(1);
      pair.client.expect_request(2);
      ASSERT_TRUE(target.holds(length + offset) && echo.holds(length + offset)) << length << " at " << offset;
      target.clear();
      ASSERT_TRUE(whole.first(length + 8192).is_clear()) << length << " at " << offset;
    }
  }
}

TEST_F(Mappable, RdmaMakesNoSystemCallOnceMapped) {
  const auto traffic_to = [&](const Buffer& target) {
    return makes_system_call([&] {
      for (int round = 0; round < 10; ++round) {
        ok(pair.client.write(local.first(4096), target.remote(), 1));
        ok(pair.client.read(local.first(4096), target.remote(), 2));
        ok(pair.client.fetch_add(local.first(8), target.remote(), 1, 3));
        for (const uint64_t id : {1U, 2U, 3U}) pair.client.expect_request(id);
      }
    });
  };
  const std::optional<bool> ordinary = traffic_to(pair.server_side.buffer(4096));
  if (!ordinary) GTEST_SKIP() << "this kernel cannot report system calls to their caller";
  EXPECT_TRUE(*ordinary);
  map_block(pair.client, local, whole.remote());
  // A round may meet the progress thread at a lock.
  eventually([&] { return traffic_to(whole) == false; });
}

// One aligned word has a path of its own, once its source has been used and the queue's lock is biased.
TEST_F(Mappable, SingleWordsObeyTheSameRules) {
  const Buffer word = local.first(8);
  const auto warm_up = [&] {
    pair.reconnect();
    map_block(pair.client, local, whole.remote());
    word.set_word(0);
    for (int count = 0; count < 1100; ++count) {
      ok(pair.client.write(word, whole.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG));
    }
    word.set_word(7);
  };
  const Buffer freed = block.enroll(pair.server_side);
  ok(dat_lmr_free(freed.lmr));
  DAT_RMR_TRIPLET beyond = block.enroll(pair.server_side, 0, 4096).remote();
  beyond.virtual_address += 4096;
  for (const DAT_RMR_TRIPLET& target :
       {freed.remote(), beyond, block.enroll(pair.server_side, 0, 8, local_rights).remote(),
        pair.server_side.enroll(whole.data, 8, all_rights, pair.server_side.zone()).remote()}) {
    warm_up();
    ok(pair.client.write(word, target, 1));
    pair.client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS);
    ASSERT_TRUE(whole.first(8192).is_clear());
  }

  warm_up();
  ok(pair.client.write(word, whole.remote(), 1));
  EXPECT_EQ(pair.client.expect_request(1).event_data.dto_completion_event_data.operation, DAT_DTO_RDMA_WRITE);
  EXPECT_EQ(whole.word(), 7U);

  // The send is complete while it is still in the ring, and must not land on top of the later write.
  ok(pair.server.receive(whole, 2));
  for (int polls = 0; polls < 100; ++polls) expect_empty(pair.server.receives);
  ok(pair.client.send(local.slice(8, 8), 2));
  ok(pair.client.write(word, whole.remote(), 3));
  pair.server.expect_receive(2, 8);
  pair.client.expect_request(2);
  pair.client.expect_request(3);
  EXPECT_EQ(whole.word(), 7U);
}

TEST_F(Mappable, KeysBoundsAndRightsHold) {
  const auto expect_refusal = [&](const std::function<DAT_RETURN()>& post, Where where = {}) {
    pair.reconnect();
    map_block(pair.client, local, whole.remote());
    local.first(4097).fill(1);
    ok(post(), where);
    pair.client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    require(whole.is_clear() && local.first(4097).holds(1), "nothing moves", where);
    pair.client.expect_end(where);
    pair.server.expect_end(where);
  };
  const auto page_with = [&](unsigned rights) { return block.enroll(pair.server_side, 4096, 4096, rights); };
  const Buffer page = page_with(all_rights);
  const Buffer word = local.first(8);

  expect_refusal([&] { return pair.client.write(local.first(4097), page.remote(), 1); });
  expect_refusal([&] { return pair.client.read(local.first(4097), page.remote(), 1); });
  expect_refusal([&] {
    return pair.client.write(word, {whole.remote().virtual_address, 8, page.remote_key}, 1);
  });
  expect_refusal(
      [&] { return pair.client.write(word, page_with(DAT_MEM_PRIV_REMOTE_READ_FLAG).remote(), 1); });
  expect_refusal([&] { return pair.client.read(word, page_with(local_rights).remote(), 1); });
  expect_refusal(
      [&] { return pair.client.fetch_add(word, page_with(DAT_MEM_PRIV_ALL_FLAG).remote(), 1, 1); });
  expect_refusal([&] {
    const Buffer foreign = pair.server_side.enroll(whole.data, 8, all_rights, pair.server_side.zone());
    return pair.client.write(word, foreign.remote(), 1);
  });
  expect_refusal([&] {
    ok(dat_lmr_free(page.lmr));
    return pair.client.write(word, page.remote(), 1);
  });
}

DAPPLE_ROLE(block_owner) {
  const Block block;
  Side side;
  connect_to(parent, side);
  const Buffer whole = block.enroll(side);
  parent.put(whole.remote());
  parent.await_close();
  EXPECT_EQ(whole.word(), 7U);
  EXPECT_TRUE(whole.from(8).holds(1, 8));
}

TEST_F(Mappable, TargetNeedNotRun) {
  Peer peer{"block_owner"};
  const Endpoint endpoint = accept_from(peer, pair.client_side);
  const auto target = peer.get<DAT_RMR_TRIPLET>();
  map_block(endpoint, local, target);
  peer.stop();

  local.fill(1);
  const uint64_t first_word = local.word();
  ok(endpoint.write(local.first(block_size), target, 1));
  ok(endpoint.compare_swap(local.slot(0, 8), target, first_word, 5, 2));
  ok(endpoint.fetch_add(local.slot(1, 8), target, 2, 3));
  ok(endpoint.read(local.slot(2, 8), target, 4));
  for (const uint64_t id : {1U, 2U, 3U, 4U}) endpoint.expect_request(id);
  EXPECT_EQ(local.word(0), first_word);
  EXPECT_EQ(local.word(8), 5U);
  EXPECT_EQ(local.word(16), 7U);
  peer.resume();
  peer.expect_success();
}

// On each new connection it writes until that fails.
DAPPLE_ROLE(relentless_writer) {
  Side side;
  const Buffer source = side.filled(block_size, 1);
  const Buffer scratch = side.buffer(8);
  while (parent.get<bool>()) {
    const Endpoint endpoint = connect_to(parent, side);
    const auto target = parent.get<DAT_RMR_TRIPLET>();
    map_block(endpoint, scratch, target);
    do {
      ok(endpoint.write(source, target, 1));
    } while (status_of(next_event(endpoint.requests)) == DAT_DTO_SUCCESS);
    endpoint.expect_end();
    parent.notify();
  }
}

// The writer spends nearly all its time inside a copy, so that is where it is stopped.
TEST_F(Mappable, NothingLandsAfterAFreeOrADisconnectEvenFromAStoppedWriter) {
  Peer peer{"relentless_writer"};
  for (int round = 0; round < std::max(rounds(12, 1000), 4); ++round) {
    const bool stopped = round % 4 < 3;
    peer.put(true);
    const Endpoint endpoint = accept_from(peer, pair.server_side);
    const Buffer region = block.enroll(pair.server_side);
    peer.put(region.remote());
    eventually([&] { return region.byte(block_size - 1) != 0; });

    if (stopped) peer.stop();
    ok(round % 2 == 0 ? endpoint.disconnect() : dat_lmr_free(region.lmr));
    region.clear();
    peer.resume();
    peer.await();
    ASSERT_TRUE(region.is_clear()) << "round " << round;
  }
  peer.put(false);
  peer.expect_success();
}

constexpr uint64_t additions = 1000;

// It tells the parent the sum of the old values that it saw.
DAPPLE_ROLE(adder) {
  Side side;
  const Buffer old = side.buffer(8);
  const Endpoint endpoint = connect_to(parent, side);
  const auto counter = parent.get<DAT_RMR_TRIPLET>();
  if (parent.get<bool>()) map_block(endpoint, old, counter);
  parent.notify();
  parent.await();
  uint64_t sum = 0;
  for (uint64_t done = 0; done < additions; ++done) {
    ok(endpoint.fetch_add(old, counter, 1, 1));
    endpoint.expect_request(1);
    sum += old.word();
  }
  EXPECT_EQ(mapped_blocks(), shm::restartable::available() ? 1U : 0U);
  parent.put(sum);
}

TEST_F(Mappable, AtomicsOfMappedAndUnmappedPeersAndOfTheOwnerExcludeEachOther) {
  Peer mapped{"adder"};
  Peer unmapped{"adder", {.environment = {"GLIBC_TUNABLES=glibc.pthread.rseq=0"}}};
  for (const Peer* peer : {&mapped, &unmapped}) {
    accept_from(*peer, pair.server_side);
    peer->put(whole.remote());
    peer->put(peer == &mapped);
    peer->await();
  }
  std::atomic<bool> enough{false};
  uint64_t own_count = 0;
  uint64_t own_sum = 0;
  Thread owner{[&] {
    for (const Deadline deadline; !enough && !deadline.passed(); ++own_count) {
      own_sum += __atomic_fetch_add(reinterpret_cast<uint64_t*>(whole.data), 1, __ATOMIC_RELAXED);
      if (own_count % 256 == 0) sched_yield();
    }
  }};
  unmapped.notify();
  mapped.notify();
  const uint64_t peers_sum = mapped.get<uint64_t>() + unmapped.get<uint64_t>();
  enough = true;
  owner.join();

  // Each value was seen exactly once.
  const uint64_t total = own_count + 2 * additions;
  EXPECT_EQ(whole.word(), total);
  EXPECT_EQ(own_sum + peers_sum, total * (total - 1) / 2);
  mapped.expect_success();
  unmapped.expect_success();
}

// The same address comes back with each new block.
TEST_F(Mappable, FreedBlocksAreNeitherWrittenNorKeptForEver) {
  constexpr uint64_t blocks = 400;
  for (uint64_t round = 1; round <= blocks; ++round) {
    const Block fresh;
    const Buffer target = fresh.enroll(pair.server_side);
    ASSERT_TRUE(target.first(64).is_clear());
    local.first(64).fill(round);
    // The block is usually mapped between the two writes.
    for (int writes = 0; writes < 2; ++writes) {
      target.first(64).clear();
      ok(pair.client.write(local.first(64), target.remote(), 1));
      ok(pair.client.fetch_add(local.slice(64, 8), target.from(64).remote(), 1, 2));
      pair.client.expect_request(1);
      pair.client.expect_request(2);
      ASSERT_TRUE(target.first(64).holds(round));
    }
    ASSERT_EQ(target.word(64), 2U);
    ok(dat_lmr_free(target.lmr));
  }
  EXPECT_LT(mapped_blocks(), 300U);
}

TEST_F(Mappable, FreeingReleasesThePagesThatAPeerStillMaps) {
  const std::vector<std::string> before = mappings_with("memfd:dapple-memory");
  {
    const Block fresh;
    const Buffer target = fresh.enroll(pair.server_side);
    map_block(pair.client, local, target.remote());
    target.fill(1);
    ok(dat_lmr_free(target.lmr));
  }
  for (const std::string& line : mappings_with("memfd:dapple-memory")) {
    if (line == before.at(0)) continue;
    std::array<unsigned char, block_size / 4096> resident{};
    ASSERT_EQ(mincore(reinterpret_cast<void*>(std::stoul(line, nullptr, 16)), block_size, resident.data()),
              0);
    EXPECT_EQ(resident, decltype(resident){});
  }
}

}  // namespace
}  // namespace dapple::test
