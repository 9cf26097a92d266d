// Processes that lock their memory, cap their address space, have small stacks or live long.
#include <dat2/dat_registry.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <climits>
#include <iostream>
#include <memory>

#include "test/conformance/api_table.h"
#include "test/support/environment.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

// A sanitizer's own memory and frames would swamp the library's.
#ifndef DAPPLE_TEST_SANITIZED

namespace dapple::test {
namespace {

constexpr size_t mebibyte = size_t{1} << 20U;

size_t own_memory(const char* field) { return std::stoul(status_field("self", field)) * 1024; }

enum class Confinement { locked_before, locked_after, capped_before };

// Tells its parent how much an adapter and a connection cost it, or zero if it may not lock memory.
DAPPLE_ROLE(confined) {
  const auto confinement = parent.get<Confinement>();
  const auto lock_all = [] { return mlockall(MCL_CURRENT | MCL_FUTURE) == 0; };
  const bool is_capped = confinement == Confinement::capped_before;
  if (is_capped) {
    // As batch systems set them.
    const rlimit space{own_memory("VmSize") + 1536 * mebibyte, RLIM_INFINITY};
    require(setrlimit(RLIMIT_AS, &space) == 0, "the address space can be capped");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * mebibyte);
    require(pthread_setattr_default_np(&attributes) == 0, "stacks can be made large");
  } else {
    void* const trial = mmap(nullptr, 256 * mebibyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const bool may_lock = lock_all();
    munmap(trial, 256 * mebibyte);
    if (!may_lock) return parent.put(size_t{0});
  }
  const char* const measure = is_capped ? "VmSize" : "VmRSS";
  const size_t before = own_memory(measure);
  parent.put(before);
  if (confinement == Confinement::locked_after) munlockall();
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  parent.await();
  ok(endpoint.send(side.filled(100, 1), 1));
  endpoint.expect_request(1);
  if (confinement == Confinement::locked_after) require(lock_all(), "memory can be locked");
  parent.put(own_memory(measure) - before);
}

void expect_cost_within(size_t mebibytes, Confinement confinement) {
  // The C library would reserve 64 MiB for each thread that allocates.
  Peer peer{"confined", {.environment = {"MALLOC_ARENA_MAX=1"}}};
  peer.put(confinement);
  if (peer.get<size_t>() == 0) GTEST_SKIP() << "this user may not lock 256 MiB of memory";
  Side side;
  const Endpoint endpoint = accept_from(peer, side);
  ok(endpoint.receive(side.buffer(100), 1));
  peer.notify();
  endpoint.expect_receive(1, 100);
  const auto cost = peer.get<size_t>();
  testing::Test::RecordProperty("KiB", static_cast<int>(cost / 1024));
  EXPECT_LE(cost, mebibytes * mebibyte);
  peer.expect_success();
}

TEST(Confined, MemoryIsLockedBeforeTheOpen) { expect_cost_within(128, Confinement::locked_before); }
TEST(Confined, MemoryIsLockedAfterTheOpen) { expect_cost_within(128, Confinement::locked_after); }
TEST(Confined, AddressSpaceIsCapped) { expect_cost_within(128, Confinement::capped_before); }
TEST(SharedMemoryOnly, ConfinedProcessLocksOnlyWhatItUses) {
  expect_cost_within(12, Confinement::locked_before);
}

TEST(SharedMemoryOnly, ConfinedProcessMapsOnlyTheBoardsInUse) {
  expect_cost_within(40, Confinement::capped_before);
}

// Makes 64 objects for each one that it keeps.
void expect_memory_to_follow(int kept, const std::function<DAT_HANDLE()>& make,
                             DAT_RETURN (*free)(DAT_HANDLE)) {
  constexpr size_t resting_handles = 17 * mebibyte;
  constexpr size_t recognised = 1U << 20U;
  const auto count = 64 * static_cast<size_t>(kept);
  std::vector<DAT_HANDLE> living(static_cast<size_t>(kept));
  std::vector<DAT_HANDLE> freed(std::min(count, recognised));
  // The kernel drops and maps the pages of programs as it pleases.
  const auto data = [] { return own_memory("RssAnon") + own_memory("RssShmem"); };
  const size_t before = data();
  for (size_t index = 0; index < count; ++index) {
    DAT_HANDLE made = make();
    (index % 64 == 0 ? living[index / 64] : freed[index % freed.size()]) = made;
    if (index % 64 != 0) ok(free(made));
  }
  EXPECT_LE(data(), before + resting_handles + living.size() * 1024);
  DAT_HANDLE_TYPE type{};
  for (DAT_HANDLE stale : freed) {
    require(has_type(dat_get_handle_type(stale, &type), DAT_INVALID_HANDLE), "a freed handle is recognised");
  }
  for (DAT_HANDLE handle : living) {
    require(DAT_HANDLE_TO_PROVIDER(handle)->ia_close_func != nullptr,
            "a handle leads to its provider's table");
    ok(free(handle));
  }
}

TEST(Confined, MemoryFollowsTheObjectsThatLive) {
  const Side side;
  // Nor does it follow the most that have ever lived.
  std::vector<DAT_HANDLE> crowd(static_cast<size_t>(rounds(300'000, 1'000'000)));
  for (DAT_HANDLE& member : crowd) member = side.cno();
  for (DAT_HANDLE member : crowd) ok(dat_cno_free(member));
  malloc_trim(0);
  expect_memory_to_follow(
      rounds(10'000, 300'000), [&] { return side.cno(); }, dat_cno_free);
}

TEST(Confined, MemoryFollowsTheRegionsThatLive) {
  Side side;
  uint8_t* const page = side.memory(4096);
  expect_memory_to_follow(
      rounds(500, 40'000), [&] { return side.enroll(page, 4096).lmr; }, dat_lmr_free);
}

void on_smallest_stack(const std::function<void()>& body) {
  pthread_attr_t usual;
  pthread_attr_t smallest;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&smallest);
  // One frame of libfabric's tcp provider takes 12 KiB.
  const size_t for_libfabric = std::string_view{adapter_name()} == "dapple-fabric" ? 16384 : 0;
  pthread_attr_setstacksize(&smallest, static_cast<size_t>(PTHREAD_STACK_MIN) + for_libfabric);
  pthread_attr_setguardsize(&smallest, mebibyte);  // So that a large frame cannot step over it.
  require(pthread_setattr_default_np(&smallest) == 0, "stacks can be made small");
  Thread{body}.join();
  pthread_setattr_default_np(&usual);
}

// It is a new process, so the libraries are loaded and started on that stack too.
DAPPLE_ROLE(small_stack) {
  std::unique_ptr<Pair> pair;
  on_smallest_stack([&] {
    pair = std::make_unique<Pair>();
    for (const size_t size : {size_t{8}, size_t{5000}, size_t{300'000}}) {
      const Buffer near = pair->client_side.buffer(size);
      const Buffer far = pair->server_side.buffer(size);
      ok(pair->server.receive(far, 1));
      ok(pair->client.send(near, 1));
      ok(pair->client.write(near, far.remote(), 2));
      ok(pair->client.read(near, far.remote(), 3));
      pair->server.expect_receive(1, size);
      for (uint64_t id = 1; id <= 3; ++id) pair->client.expect_request(id);
    }
  });

  // A failure goes deeper: it is logged, and unwinds.
  for (const Function& function : api_functions()) {
    std::cerr << function.name << std::endl;  // Shown if the process dies.
    Call call{function, *pair};
    on_smallest_stack([&] {
      DAT_RETURN code = DAT_SUCCESS;
      {
        const DescriptorLimit none{0};
        code = call.run();
      }
      if (has_type(code, DAT_INSUFFICIENT_RESOURCES)) code = call.run();
      if (!has_type(code, DAT_MODEL_NOT_SUPPORTED)) ok(code);
    });
  }
  on_smallest_stack([&] {
    ok(pair->client.write(pair->client_side.buffer(8), DAT_RMR_TRIPLET{8, 8, 1}, 1));
    pair->client.expect_end();
    pair.reset();
  });
}

TEST(Confined, EveryCallFitsInTheSmallestStack) {
  const CapturedLog log;
  Peer{"small_stack"}.expect_success();
}

}  // namespace
}  // namespace dapple::test

#endif
