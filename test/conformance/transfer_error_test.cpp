// Posts that are refused, and transfers that fail and break their connection.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>

#include "test/support/side.h"

namespace dapple::test {
namespace {

// Above the size that is copied at the post, where no context is checked.
constexpr size_t extent = 1000;

class TransferErrors : public testing::Test, public Pair {
 protected:
  // Posts the faulty request, as number 1, and checks what both sides then see. It leaves a new connection.
  void expect_fatal(const std::function<DAT_RETURN()>& post, DAT_DTO_COMPLETION_STATUS status,
                    Where where = {}) {
    ok(client.receive(Buffer{}, 5), where);
    ok(server.receive(landing, 6), where);
    ok(client.write(source.first(8), landing.remote(), 0), where);
    client.expect_request(0, DAT_DTO_SUCCESS, where);
    ok(post(), where);
    ok(client.write(source, bystander.remote(), 2, DAT_COMPLETION_SUPPRESS_FLAG), where);

    client.expect_request(1, status, where);
    client.expect_request(2, DAT_DTO_ERR_FLUSHED, where);
    client.expect(DAT_CONNECTION_EVENT_BROKEN, where);
    client.expect_failed_receive(5, DAT_DTO_ERR_FLUSHED, where);
    server.expect_end(where);
    server.expect_failed_receive(6, DAT_DTO_ERR_FLUSHED, where);
    require(bystander.is_clear(), "work behind a failure is not carried out", where);
    expect_nothing_more(where);
  }

  void expect_nothing_more(Where where = {}) {
    for (const Endpoint& endpoint : {client, server}) {
      for (DAT_EVD_HANDLE evd : {endpoint.connection, endpoint.requests, endpoint.receives})
        expect_empty(evd, where);
      ok(dat_ep_reset(endpoint.handle), where);
    }
    connect(client, listener, server, where);
  }

  void expect_no_access(const DAT_RMR_TRIPLET& remote, Where where = {}) {
    expect_fatal([&] { return client.write(source, remote, 1); }, DAT_DTO_ERR_REMOTE_ACCESS, where);
    expect_fatal([&] { return client.read(sink, remote, 1); }, DAT_DTO_ERR_REMOTE_ACCESS, where);
  }

  void expect_bad_local(const Buffer& bad, Where where = {}) {
    const DAT_RMR_TRIPLET remote = bystander.remote();
    expect_fatal([&] { return client.send(bad, 1); }, DAT_DTO_ERR_LOCAL_PROTECTION, where);
    expect_fatal([&] { return client.write(bad, remote, 1); }, DAT_DTO_ERR_LOCAL_PROTECTION, where);
    expect_fatal([&] { return client.read(bad, remote, 1); }, DAT_DTO_ERR_LOCAL_PROTECTION, where);
  }

  // The receive, already posted as number 1, cannot take a message of `length` bytes.
  void expect_bad_receive(size_t length, DAT_DTO_COMPLETION_STATUS status, Where where = {}) {
    ok(server.receive(bystander, 2), where);
    ok(client.send(source.first(length), 1), where);
    server.expect_failed_receive(1, status, where);
    server.expect_failed_receive(2, DAT_DTO_ERR_FLUSHED, where);
    server.expect(DAT_CONNECTION_EVENT_BROKEN, where);
    client.expect_request(1, DAT_DTO_ERR_REMOTE_RESPONDER, where);
    client.expect(DAT_CONNECTION_EVENT_BROKEN, where);
    expect_nothing_more(where);
  }

  Listener listener = server_side.listen();
  Buffer source = client_side.filled(extent, 1);
  Buffer sink = client_side.buffer(extent);
  Buffer landing = server_side.buffer(extent);
  Buffer bystander = server_side.buffer(extent);
};

TEST_F(TransferErrors, MessageExceedsItsReceive) {
  const Buffer arena = server_side.buffer(2 * extent);
  for (const size_t length : {size_t{1}, size_t{16}, extent}) {
    SCOPED_TRACE(length);
    ok(server.receive(arena.first(length - 1), 1));
    expect_bad_receive(length, DAT_DTO_ERR_LOCAL_LENGTH);
    EXPECT_TRUE(arena.from(length - 1).is_clear());
  }
}

TEST_F(TransferErrors, ReceiveWithABadContextRangeZoneOrRight) {
  const Buffer arena = server_side.buffer(3 * extent);
  Buffer unknown = arena.first(extent);
  unknown.local_key ^= 0x5A5A00U;
  Buffer overhanging = server_side.enroll(arena.data, extent - 1);
  overhanging.size = extent;
  for (const Buffer& bad :
       {unknown, overhanging, server_side.enroll(arena.data, extent, all_rights, server_side.zone()),
        server_side.enroll(arena.data, extent, DAT_MEM_PRIV_LOCAL_READ_FLAG)}) {
    ok(server.receive(bad, 1));
    expect_bad_receive(extent, DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_TRUE(arena.is_clear());
  }
}

TEST_F(TransferErrors, ReceiveWhoseRegionWasFreedAfterPosting) {
  for (const size_t length : {size_t{8}, extent}) {
    const Buffer freed = server_side.buffer(extent);
    ok(server.receive(freed, 1));
    ok(dat_lmr_free(freed.lmr));
    expect_empty(server.receives);
    expect_bad_receive(length, DAT_DTO_ERR_LOCAL_PROTECTION);
    EXPECT_TRUE(freed.is_clear());
  }
}

TEST_F(TransferErrors, SendWhoseRegionWasFreedAfterPosting) {
  const Buffer freed = client_side.filled(extent, 2);
  ok(client.send(Buffer{}, 0));
  ok(client.send(freed, 1, DAT_COMPLETION_BARRIER_FENCE_FLAG));
  ok(dat_lmr_free(freed.lmr));
  freed.fill(3);
  ok(server.receive(Buffer{}, 0));
  ok(server.receive(landing, 1));

  // An adapter may have fetched the data already, but it must not look again.
  const DAT_EVENT first = next_event(client.requests);
  const DAT_EVENT second = next_event(client.requests);
  EXPECT_EQ(cookie_of(first), 0U);
  EXPECT_EQ(cookie_of(second), 1U);
  if (status_of(second) == DAT_DTO_SUCCESS) {
    server.expect_receive(0, 0);
    server.expect_receive(1, extent);
    EXPECT_TRUE(landing.holds(2));
  } else {
    EXPECT_TRUE(status_of(first) == DAT_DTO_ERR_LOCAL_PROTECTION ||
                status_of(second) == DAT_DTO_ERR_LOCAL_PROTECTION)
        << describe(first) << "; " << describe(second);
    client.expect(DAT_CONNECTION_EVENT_BROKEN);
    server.expect_end();
    EXPECT_FALSE(landing.holds(3));
  }
}

TEST_F(TransferErrors, UnknownLocalContext) {
  Buffer bad = sink;
  bad.local_key ^= 0x5A5A00U;
  expect_bad_local(bad);
}

TEST_F(TransferErrors, StaleLocalContext) {
  const Buffer freed = client_side.buffer(extent);
  ok(dat_lmr_free(freed.lmr));
  client_side.enroll(freed.data, extent);  // A new registration must not revive the old context.
  expect_bad_local(freed);
}

TEST_F(TransferErrors, LocalSegmentOutsideItsRegion) {
  const Buffer arena = client_side.buffer(3 * extent);
  Buffer bad = client_side.enroll(arena.data + extent, extent);
  bad.data += 1;
  expect_bad_local(bad);
  bad.data -= 2;
  expect_fatal([&] { return client.send(bad, 1); }, DAT_DTO_ERR_LOCAL_PROTECTION);
  bad.data = reinterpret_cast<uint8_t*>(~uintptr_t{0} - 10);  // Address plus length wraps.
  expect_fatal([&] { return client.send(bad, 1); }, DAT_DTO_ERR_LOCAL_PROTECTION);
}

TEST_F(TransferErrors, LocalRegionOfAnotherZone) {
  expect_bad_local(client_side.buffer(extent, all_rights, client_side.zone()));
}

TEST_F(TransferErrors, ReadNeedsLocalWriteButSendNeedsNoRight) {
  const Buffer write_only = client_side.buffer(extent, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  ok(server.receive(landing, 1));
  ok(client.send(write_only, 1));
  client.expect_request(1);
  server.expect_receive(1, extent);

  const Buffer read_only = client_side.buffer(extent, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  const Buffer target = server_side.filled(extent, 2);
  expect_fatal([&] { return client.read(read_only, target.remote(), 1); }, DAT_DTO_ERR_LOCAL_PROTECTION);
  EXPECT_TRUE(read_only.is_clear());
}

TEST_F(TransferErrors, WrongRemoteKey) {
  const Buffer target = server_side.buffer(extent);
  DAT_RMR_TRIPLET remote = target.remote();
  remote.rmr_context ^= 0x5A5A00U;
  expect_no_access(remote);
  for (const DAT_RMR_CONTEXT key : {0U, ~0U}) {
    remote.rmr_context = key;
    expect_fatal([&] { return client.write(source.first(8), remote, 1); }, DAT_DTO_ERR_REMOTE_ACCESS);
  }
  EXPECT_TRUE(target.is_clear());
}

TEST_F(TransferErrors, StaleRemoteKey) {
  const Buffer target = server_side.buffer(extent);
  ok(client.read(sink, target.remote(), 1));
  client.expect_request(1);
  ok(dat_lmr_free(target.lmr));
  server_side.enroll(target.data, extent);
  expect_no_access(target.remote());
  EXPECT_TRUE(target.is_clear());
}

TEST_F(TransferErrors, RemoteKeyOfAnotherZone) {
  const Buffer target = server_side.buffer(extent, all_rights, server_side.zone());
  expect_no_access(target.remote());
  EXPECT_TRUE(target.is_clear());
}

TEST_F(TransferErrors, RemoteAccessOutOfBounds) {
  const Buffer arena = server_side.buffer(3 * extent);
  DAT_RMR_TRIPLET remote = server_side.enroll(arena.data + extent, extent).remote();
  remote.virtual_address += 1;
  expect_no_access(remote);
  for (const DAT_VADDR address : {remote.virtual_address - 2, ~DAT_VADDR{0} - 10}) {
    remote.virtual_address = address;
    expect_fatal([&] { return client.write(source, remote, 1); }, DAT_DTO_ERR_REMOTE_ACCESS);
  }
  EXPECT_TRUE(arena.first(extent).is_clear());
  EXPECT_TRUE(arena.from(2 * extent).is_clear());
}

TEST_F(TransferErrors, RemoteAccessWithoutTheRight) {
  const Buffer closed = server_side.buffer(extent, local_rights);
  const Buffer readable = server_side.buffer(extent, local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG);
  const Buffer writable = server_side.buffer(extent, local_rights | DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  writable.fill(2);
  expect_no_access(closed.remote());
  expect_fatal([&] { return client.write(source, readable.remote(), 1); }, DAT_DTO_ERR_REMOTE_ACCESS);
  expect_fatal([&] { return client.read(sink, writable.remote(), 1); }, DAT_DTO_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(closed.is_clear());
  EXPECT_TRUE(readable.is_clear());
  EXPECT_TRUE(sink.is_clear());
}

TEST_F(TransferErrors, AtomicsNeedTheirOwnRight) {
  const Buffer target = server_side.buffer(8, DAT_MEM_PRIV_ALL_FLAG);
  expect_fatal([&] { return client.fetch_add(sink.first(8), target.remote(), 1, 1); },
               DAT_DTO_ERR_REMOTE_ACCESS);
  expect_fatal([&] { return client.compare_swap(sink.first(8), target.remote(), 0, 1, 1); },
               DAT_DTO_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(target.is_clear());
}

TEST_F(TransferErrors, SuppressedFailureIsReportedAndBlamedOnTheCulprit) {
  DAT_RMR_TRIPLET wrong = bystander.remote();
  wrong.rmr_context ^= 0x5A5A00U;
  ok(client.write(source, landing.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG));
  ok(client.write(source, wrong, 1, DAT_COMPLETION_SUPPRESS_FLAG));
  client.expect(DAT_CONNECTION_EVENT_BROKEN);  // Without a look at the request EVD.
  client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS);
  EXPECT_TRUE(landing.holds(1));
}

TEST_F(TransferErrors, FailureLeavesOtherConnectionsAlone) {
  const Endpoint other_client =
      client_side.endpoint({.receives = client.receives, .requests = client.requests});
  const Endpoint other_server =
      server_side.endpoint({.receives = server.receives, .requests = server.requests});
  connect(other_client, listener, other_server);
  expect_no_access({});
  expect_delivery(client_side, other_client, server_side, other_server);
}

// An adapter keeps the pages pinned, so the access succeeds; a copying transport finds them gone.
TEST_F(TransferErrors, MemoryUnmappedWhileRegisteredHarmsNobody) {
  const auto vanished = [](Side& side) {
    const Buffer buffer = side.buffer(4096);
    // Keeps the addresses, so that nothing else can be mapped there meanwhile.
    require(mmap(buffer.data, 4096, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
            "the pages can be taken away");
    return buffer;
  };
  const Buffer remote = vanished(server_side);
  const Buffer local = vanished(client_side).first(extent);
  const std::array<std::function<DAT_RETURN()>, 7> posts{
      [&] { return client.write(source, remote.remote(), 1); },
      [&] { return client.read(sink, remote.remote(), 1); },
      [&] { return client.fetch_add(sink.first(8), remote.remote(), 1, 1); },
      [&] { return server.receive(remote, 1) | client.send(source, 1); },
      [&] { return server.receive(remote, 1) | client.send(source.first(8), 1); },
      [&] { return client.write(local, landing.remote(), 1); },
      [&] { return client.read(local, landing.remote(), 1); }};
  for (const auto& post : posts) {
    ok(post());
    const DAT_EVENT event = next_event(client.requests);
    EXPECT_EQ(cookie_of(event), 1U);
    if (status_of(event) != DAT_DTO_SUCCESS) client.expect_end();
    reconnect();
  }
  expect_healthy();
  ok(dat_lmr_free(remote.lmr));
  ok(dat_lmr_free(local.lmr));
}

using RefusedPosts = TransferErrors;

TEST_F(RefusedPosts, BadCountsAndFlagsQueueNothing) {
  const DAT_RMR_TRIPLET remote = landing.remote();
  using Post = std::function<DAT_RETURN(DAT_COUNT, DAT_LMR_TRIPLET*, DAT_COMPLETION_FLAGS)>;
  DAT_EP_HANDLE ep = client.handle;
  const std::array<Post, 6> posts{
      [&](auto count, auto* list, auto flags) { return dat_ep_post_recv(ep, count, list, {}, flags); },
      [&](auto count, auto* list, auto flags) { return dat_ep_post_send(ep, count, list, {}, flags); },
      [&](auto count, auto* list, auto flags) {
        return dat_ep_post_send_with_invalidate(ep, count, list, {}, flags, DAT_FALSE, 0);
      },
      [&](auto count, auto* list, auto flags) {
        return dat_ep_post_rdma_write(ep, count, list, {}, &remote, flags);
      },
      [&](auto count, auto* list, auto flags) {
        return dat_ep_post_rdma_read(ep, count, list, {}, &remote, flags);
      },
      [&](auto count, auto* list, auto flags) {
        return dat_ib_post_rdma_write_immed(ep, count, list, cookie(0), &remote, 0, flags);
      }};
  const DAT_COUNT too_many = client_side.limits.max_iov_segments_per_dto + 1;
  std::vector<DAT_LMR_TRIPLET> segments(static_cast<size_t>(too_many), sink.first(1).local());
  for (const Post& post : posts) {
    SCOPED_TRACE(&post - posts.data());
    for (const DAT_COUNT count : {-1, INT32_MIN, too_many, INT32_MAX}) {
      refused(post(count, segments.data(), DAT_COMPLETION_DEFAULT_FLAG), DAT_INVALID_PARAMETER);
    }
    refused(post(1, nullptr, DAT_COMPLETION_DEFAULT_FLAG), DAT_INVALID_PARAMETER);
    refused(post(1, segments.data(), as<DAT_COMPLETION_FLAGS>(0x100)), DAT_INVALID_PARAMETER);
  }
  expect_healthy();
}

TEST_F(RefusedPosts, TotalLengthMustFitACompletion) {
  std::array<DAT_LMR_TRIPLET, 2> segments{source.local(), source.local()};
  segments[0].segment_length = segments[1].segment_length = 0x8000'0040;
  const DAT_RMR_TRIPLET remote = landing.remote();
  for (const DAT_RETURN code :
       {dat_ep_post_send(client.handle, 2, segments.data(), {}, DAT_COMPLETION_DEFAULT_FLAG),
        dat_ep_post_rdma_write(client.handle, 2, segments.data(), {}, &remote, DAT_COMPLETION_DEFAULT_FLAG),
        dat_ep_post_rdma_read(client.handle, 2, segments.data(), {}, &remote, DAT_COMPLETION_DEFAULT_FLAG)}) {
    EXPECT_TRUE(has_type(code, DAT_LENGTH_ERROR) || has_type(code, DAT_INVALID_PARAMETER)) << code_name(code);
  }
  expect_healthy();
}

TEST_F(RefusedPosts, FullQueuesLoseNothing) {
  const DAT_EP_ATTR granted = client.query().ep_attr;
  const auto requests = static_cast<uint64_t>(granted.max_request_dtos);
  const auto receives = static_cast<uint64_t>(granted.max_recv_dtos);
  for (uint64_t id = 0; id < requests; ++id) ok(client.send(source.first(8), id));
  for (uint64_t id = 0; id < receives; ++id) ok(client.receive(sink, id));
  refused(client.send(source, 999), DAT_INSUFFICIENT_RESOURCES);
  refused(client.write(source, landing.remote(), 999), DAT_INSUFFICIENT_RESOURCES);
  refused(client.read(sink, landing.remote(), 999), DAT_INSUFFICIENT_RESOURCES);
  refused(client.receive(sink, 999), DAT_INSUFFICIENT_RESOURCES);

  for (uint64_t id = 0; id < requests; ++id) {
    ok(server.receive(landing, id));
    server.expect_receive(id, 8);
    client.expect_request(id);
  }
  for (uint64_t id = 0; id < receives; ++id) {
    ok(server.send(Buffer{}, id));
    server.expect_request(id);
    client.expect_receive(id, 0);
  }
  expect_healthy();
}

}  // namespace
}  // namespace dapple::test
