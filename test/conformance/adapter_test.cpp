// Opening, querying and closing adapters; zones; and the calls that take no handle.
#include <gtest/gtest.h>

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

#include <deque>
#include <set>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

char* name() { return const_cast<char*>(adapter_name()); }

TEST(Adapter, OpenChecksItsArguments) {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  std::string unknown = "no-such-adapter";
  refused(dat_ia_open(unknown.data(), 8, &async, &ia), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
  refused(dat_ia_openv(name(), 8, &async, &ia, 3, 0, DAT_FALSE), DAT_PROVIDER_NOT_FOUND);
  unknown.assign(5000, 'x');
  refused(dat_ia_open(unknown.data(), 8, &async, &ia), DAT_INVALID_PARAMETER);
  for (const DAT_COUNT length : {0, -1}) bad_argument(dat_ia_open(name(), length, &async, &ia), 2);
  EXPECT_EQ(async, DAT_HANDLE_NULL);
  EXPECT_EQ(ia, DAT_HANDLE_NULL);

  ok(dat_ia_openv(name(), 8, &async, &ia, 2, 0, DAT_TRUE));
  bad_argument(dat_ia_close(ia, as<DAT_CLOSE_FLAGS>(2)), 2);
  ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  refused(dat_evd_free(async), DAT_INVALID_HANDLE);
}

TEST(Adapter, AsyncEvdMayBeSharedOrLeftOut) {
  const Side first;
  DAT_EVD_HANDLE async = first.async;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  ok(dat_ia_open(name(), 0, &async, &ia));
  DAT_EVD_HANDLE found = DAT_HANDLE_NULL;
  ok(dat_ia_query(ia, &found, 0, nullptr, 0, nullptr));
  EXPECT_EQ(found, first.async);
  ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  expect_empty(first.async);
  refused(dat_evd_free(first.async), DAT_INVALID_STATE);

  async = DAT_EVD_ASYNC_EXISTS;
  ok(dat_ia_open(name(), 0, &async, &ia));
  EXPECT_TRUE(async == DAT_EVD_ASYNC_EXISTS || async == DAT_EVD_OUT_OF_SCOPE);
  ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));

  for (DAT_HANDLE wrong : {first.pz, first.evd(DAT_EVD_DTO_FLAG), reinterpret_cast<DAT_HANDLE>(0xDEAD0)}) {
    refused(dat_ia_open(name(), 8, &wrong, &ia), DAT_INVALID_HANDLE);
  }
}

TEST(Adapter, BorrowerSurvivesTheOwnerOfItsAsyncEvd) {
  Side owner;
  DAT_EVD_HANDLE async = owner.async;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  ok(dat_ia_open(name(), 0, &async, &ia));
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  ok(dat_pz_create(ia, &pz));
  DAT_SRQ_ATTR attributes{8, 1, 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  ok(dat_srq_create(ia, pz, &attributes, &srq));
  ok(dat_srq_set_lw(srq, 1));
  EXPECT_EQ(next_event(owner.async).event_data.asynch_error_event_data.dat_handle, srq);

  ok(owner.close());
  ok(dat_srq_set_lw(srq, 1));
  ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

TEST(Adapter, QueryIsComplete) {
  const Side side;
  const DAT_IA_ATTR& limits = side.limits;
  EXPECT_STRNE(limits.adapter_name, "");
  EXPECT_STRNE(limits.vendor_name, "");
  for (const DAT_COUNT limit :
       {limits.max_eps, limits.max_evds, limits.max_evd_qlen, limits.max_lmrs, limits.max_pzs,
        limits.max_rmrs, limits.max_srqs, limits.max_ep_per_srq, limits.max_recv_per_srq,
        limits.max_iov_segments_per_dto, limits.max_iov_segments_per_rdma_read,
        limits.max_iov_segments_per_rdma_write, limits.max_rdma_read_in, limits.max_rdma_read_out,
        limits.max_rdma_read_per_ep_in, limits.max_rdma_read_per_ep_out}) {
    EXPECT_GE(limit, 4);
  }
  EXPECT_GE(limits.max_dto_per_ep, 76);  // Open MPI's credits.
  for (const DAT_SEG_LENGTH size :
       {limits.max_message_size, limits.max_rdma_size, limits.max_lmr_block_size}) {
    EXPECT_GE(size, 8U << 20U);
  }

  const DAT_PROVIDER_ATTR& provider = side.provider;
  EXPECT_STREQ(provider.provider_name, adapter_name());
  EXPECT_EQ(provider.dapl_version_major, 2U);
  EXPECT_EQ(provider.dapl_version_minor, 0U);
  EXPECT_EQ(provider.iov_ownership_on_return, DAT_IOV_CONSUMER);
  EXPECT_EQ(provider.lmr_mem_types_supported & 3, DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL);
  EXPECT_EQ(provider.completion_flags_supported & 0xF, 0xF);
  ASSERT_GT(provider.optimal_buffer_alignment, 0U);
  EXPECT_EQ(DAT_OPTIMAL_ALIGNMENT % provider.optimal_buffer_alignment, 0U);
  EXPECT_EQ(provider.srq_supported, DAT_TRUE);
  for (const DAT_COUNT mask :
       {provider.srq_watermarks_supported, provider.srq_info_supported, provider.ep_recv_info_supported}) {
    EXPECT_NE(mask, 0);
  }
  for (const DAT_BOOLEAN flag : {provider.supports_multipath, provider.ha_supported, provider.lmr_sync_req}) {
    EXPECT_EQ(flag, DAT_FALSE);
  }

  DAT_IA_ATTR again{};
  ok(dat_ia_query(side.ia, nullptr, DAT_IA_FIELD_ALL, &again, 0, nullptr));
  refused(dat_ia_query(side.ia, nullptr, ~DAT_IA_ATTR_MASK{0}, &again, 0, nullptr), DAT_INVALID_PARAMETER);
  DAT_EVD_PARAM async{};
  ok(dat_evd_query(side.async, DAT_EVD_FIELD_ALL, &async));
  EXPECT_NE(async.evd_flags & DAT_EVD_ASYNC_FLAG, 0);
  EXPECT_GE(async.evd_qlen, 64);
  DAT_PZ_PARAM zone{};
  ok(dat_pz_query(side.pz, DAT_PZ_FIELD_ALL, &zone));
  EXPECT_EQ(zone.ia_handle, side.ia);
}

TEST(Adapter, GracefulCloseWaitsForEveryObjectButCnosAndSharedQueues) {
  Side side;
  const auto expect_held_by = [&](DAT_HANDLE object, DAT_RETURN (*release)(DAT_HANDLE)) {
    refused(side.close(DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE);
    ok(release(object));
  };
  side.cno();
  side.srq(8);
  expect_held_by(side.pz, dat_pz_free);  // A shared queue does not pin its zone.
  expect_held_by(side.evd(DAT_EVD_DTO_FLAG), dat_evd_free);
  const EndpointOptions bare{.pz = nullptr, .receives = nullptr, .requests = nullptr, .connection = nullptr};
  expect_held_by(side.endpoint(bare).handle, dat_ep_free);
  ok(side.close(DAT_CLOSE_GRACEFUL_FLAG));
}

TEST(Adapter, UnansweredRequestDoesNotBlockAGracefulClose) {
  TwoSides sides;
  const Listener listener = sides.server_side.listen();
  const Endpoint client = sides.client_side.endpoint();
  ok(client.connect(listener.address));
  (void)listener.next_request();
  ok(dat_psp_free(listener.handle));
  ok(dat_evd_free(listener.evd));
  ok(dat_pz_free(sides.server_side.pz));
  ok(sides.server_side.close(DAT_CLOSE_GRACEFUL_FLAG));
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST(Adapter, EachUserPinsItsZone) {
  Side side;
  const auto expect_pinned_by = [&](DAT_HANDLE object, DAT_RETURN (*release)(DAT_HANDLE)) {
    refused(dat_pz_free(side.pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
    ok(release(object));
  };
  expect_pinned_by(side.endpoint().handle, dat_ep_free);
  expect_pinned_by(side.buffer(64).lmr, dat_lmr_free);
  expect_pinned_by(side.rmr(), dat_rmr_free);
  ok(dat_pz_free(side.pz));
}

TEST(Adapter, ThreadsMayOpenAndCreateAtOnce) {
  Side shared;
  const Listener listener = shared.listen();
  const int count = scaled(10, 1);
  std::deque<Thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < count; ++round) {
        Side own;
        const Endpoint active = own.endpoint();
        const Endpoint passive = shared.endpoint();
        connect(active, shared, passive);
        expect_delivery(own, active, shared, passive);
        ok(dat_ep_free(passive.handle));
        ok(dat_evd_free(passive.receives));
      }
    });
  }
  threads.clear();
  expect_empty(listener.evd);
}

TEST(Strerror, NamesEveryTypeAndSubtype) {
  std::set<std::string> names;
  const auto expect_name = [&](DAT_RETURN code, bool of_subtype) {
    const char* type = nullptr;
    const char* subtype = nullptr;
    ok(dat_strerror(code, &type, &subtype));
    ASSERT_TRUE(type != nullptr && subtype != nullptr);
    EXPECT_TRUE(names.insert(of_subtype ? subtype : type).second) << std::hex << code;
  };
  expect_name(DAT_SUCCESS, false);
  expect_name(DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED, false);
  for (DAT_RETURN type = DAT_ABORT; type <= DAT_COMM_NOT_SUPPORTED; type += 0x10000) {
    expect_name(DAT_CLASS_ERROR | type, false);
  }
  for (DAT_RETURN subtype = 1; subtype <= DAT_THREAD_SAFETY_NOT_FOUND; ++subtype) {
    expect_name(DAT_CLASS_ERROR | DAT_INVALID_STATE | subtype, true);
  }

  const char* text = nullptr;
  ok(dat_strerror(DAT_QUEUE_EMPTY, &text, nullptr));
  EXPECT_STREQ(text, "DAT_QUEUE_EMPTY");
  refused(dat_strerror(DAT_CLASS_ERROR | 0x0FFF0000, &text, &text), DAT_INVALID_PARAMETER);
  refused(dat_strerror(DAT_CLASS_ERROR | DAT_ABORT | 0xFFF, &text, &text), DAT_INVALID_PARAMETER);
}

TEST(Registry, RelationOfAdaptersIsUnknownWithoutHighAvailability) {
  DAT_HA_RELATIONSHIP relation = DAT_HA_TRUE;
  ok(dat_registry_providers_related(name(), name(), &relation));
  EXPECT_EQ(relation, DAT_HA_UNKNOWN);
}

TEST(Registry, ListingFillsAShortArrayAndCountsForAnEmptyOne) {
  DAT_COUNT count = 0;
  refused(dat_registry_list_providers(0, &count, nullptr), DAT_INVALID_PARAMETER);
  DAT_PROVIDER_INFO first{};
  DAT_PROVIDER_INFO* list = &first;
  DAT_COUNT filled = -1;
  ok(dat_registry_list_providers(1, &filled, &list));
  EXPECT_EQ(filled, std::min(count, 1));
  EXPECT_EQ(first.ia_name[0] != '\0', count > 0);
}

}  // namespace
}  // namespace dapple::test
