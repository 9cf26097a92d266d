// Memory that drivers treat in their own ways. `datinfo --qualify` tries the other such cases.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>

#include "test/support/peer.h"
#include "test/verbs/environment.h"
#include "test/verbs/loop.h"

namespace dapple::test {
namespace {

// The mappings that a forked child will lack.
std::string kept_from_children() {
  std::ifstream maps{"/proc/self/smaps"};
  std::string found;
  std::string mapping;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(':') > line.find(' ')) mapping = line;
    if (line.starts_with("VmFlags:") && line.find(" dc") != std::string::npos) found += mapping + '\n';
  }
  return found;
}

DAPPLE_ROLE(staging_with_fork_safety) {
  Loop loop{cma};
  loop.deliver();
  const std::string kept = kept_from_children();
  EXPECT_NE(kept, "");
  EXPECT_FALSE(mentions(kept, "[heap]"));
}

TEST(SoftRoce, StagingKeepsNoHeapPageFromAForkedChild) {
  const Setting safe{"RDMAV_FORK_SAFE", "1"};
  const Setting row{"DAPPLE_HCA", "rdmavt"};
  Peer{"staging_with_fork_safety"}.expect_success();
}

TEST(SoftRoce, ReadOnlyMemoryRefusesOnlyWindowsOfEndpointScope) {
  Loop loop{cma};
  uint8_t* const page = loop.side.memory(4096);
  ASSERT_EQ(mprotect(page, 4096, PROT_READ), 0);
  const Buffer fixed = loop.side.enroll(page, 4096, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  ok(dat_rmr_create_for_ep(loop.side.pz, &rmr));
  const DAT_LMR_TRIPLET range = fixed.local();
  DAT_RMR_CONTEXT key = 0;
  refused(dat_rmr_bind(rmr, fixed.lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
                       loop.server.handle, cookie(1), DAT_COMPLETION_DEFAULT_FLAG, &key),
          DAT_MODEL_NOT_SUPPORTED);
  loop.server.bind(loop.side.rmr(), fixed, DAT_MEM_PRIV_REMOTE_READ_FLAG, 2);
  loop.server.expect_request(2);
}

class ZeroBased : public testing::TestWithParam<const char*> {
 protected:
  ZeroBased() {
    DAT_REGION_DESCRIPTION region{};
    region.for_va = numbered.data;
    ok(dat_lmr_create(loop.side.ia, DAT_MEM_TYPE_VIRTUAL, region, numbered.size, loop.side.pz,
                      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, &numbered.lmr, &numbered.local_key, nullptr,
                      nullptr, nullptr));
  }

  [[nodiscard]] Buffer at_offset(uintptr_t offset) const {
    Buffer part = numbered.first(8);
    part.data = reinterpret_cast<uint8_t*>(offset);
    return part;
  }

  Setting row{"DAPPLE_HCA", GetParam()};
  Loop loop{cma};
  Buffer numbered{loop.side.memory(4096), 4096};
  Buffer landing = loop.side.buffer(8);
};

TEST_P(ZeroBased, SmallSendsAreStillCopiedDuringThePost) {
  const Buffer unregistered{loop.side.memory(8), 8};
  unregistered.fill(1);
  numbered.slice(24, 8).fill(2);
  ok(loop.client.send(unregistered, 1));
  ok(loop.client.send(at_offset(24), 2));
  unregistered.clear();
  numbered.clear();
  for (uint64_t id = 1; id <= 2; ++id) {
    ok(loop.server.receive(landing, id));
    loop.server.expect_receive(id, 8);
    EXPECT_TRUE(landing.holds(id));
    loop.client.expect_request(id);
  }
}

TEST_P(ZeroBased, AnOffsetOutOfBoundsIsAProtectionError) {
  ok(loop.server.receive(landing, 1));
  ok(loop.client.send(at_offset(4090), 1));
  loop.client.expect_request(1, DAT_DTO_ERR_LOCAL_PROTECTION);
}

TEST_P(ZeroBased, AnOffsetInAFreedRegionIsAProtectionError) {
  ok(dat_lmr_free(numbered.lmr));
  ok(loop.server.receive(landing, 1));
  ok(loop.client.send(at_offset(8), 1));
  loop.client.expect_request(1, DAT_DTO_ERR_LOCAL_PROTECTION);
}

INSTANTIATE_TEST_SUITE_P(SoftRoce, ZeroBased, testing::Values("rxe", "rdmavt"),
                         [](const auto& test) { return std::string{test.param}; });

}  // namespace
}  // namespace dapple::test
