// Local and remote memory regions.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cstring>

#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

constexpr size_t size = 1000;

DAT_REGION_DESCRIPTION at(void* address) {
  DAT_REGION_DESCRIPTION region{};
  region.for_va = address;
  return region;
}

class Regions : public testing::Test, public Pair {
 protected:
  // Registers on the server's side, into `made`.
  DAT_RETURN create(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                    unsigned rights = all_rights, DAT_VA_TYPE addressing = DAT_VA_TYPE_VA) {
    return dat_lmr_create(server_side.ia, type, region, length, server_side.pz,
                          as<DAT_MEM_PRIV_FLAGS>(rights), addressing, &made.lmr, &made.local_key,
                          &made.remote_key, &registered_size, &registered_address);
  }

  // A write to `remote` arrives in `place`, and a read brings it back.
  void expect_access(const DAT_RMR_TRIPLET& remote, const Buffer& place, Where where = {}) {
    source.fill(++pattern);
    ok(client.write(source, remote, 1), where);
    ok(client.read(sink, remote, 2), where);
    client.expect_request(1, DAT_DTO_SUCCESS, where);
    client.expect_request(2, DAT_DTO_SUCCESS, where);
    require(place.first(size).holds(pattern) && sink.holds(pattern), "the data reaches its place", where);
  }

  // The write is refused, which costs the connection; a new one replaces it.
  void expect_denied(const DAT_RMR_TRIPLET& remote, Where where = {}) {
    source.fill(++pattern);
    ok(client.write(source, remote, 1), where);
    client.expect_request(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    client.expect(DAT_CONNECTION_EVENT_BROKEN, where);
    server.expect_end(where);
    reconnect({}, {}, where);
  }

  Buffer source = client_side.buffer(size);
  Buffer sink = client_side.buffer(size);
  uint64_t pattern = 0;
  Buffer made{server_side.memory(4 * size), 4 * size};
  DAT_VLEN registered_size = 0;
  DAT_VADDR registered_address = 0;
};

TEST_F(Regions, QueryReportsTheRegistration) {
  made = made.slice(13, size);
  const unsigned rights = local_rights | remote_rights;
  ok(create(DAT_MEM_TYPE_VIRTUAL, at(made.data), size, rights));
  const auto address = reinterpret_cast<uintptr_t>(made.data);
  EXPECT_LE(registered_address, address);
  EXPECT_GE(registered_address + registered_size, address + size);

  DAT_LMR_PARAM found{};
  ok(dat_lmr_query(made.lmr, DAT_LMR_FIELD_ALL, &found));
  EXPECT_EQ(found.ia_handle, server_side.ia);
  EXPECT_EQ(found.mem_type, DAT_MEM_TYPE_VIRTUAL);
  EXPECT_EQ(found.region_desc.for_va, made.data);
  EXPECT_EQ(found.length, size);
  EXPECT_EQ(found.pz_handle, server_side.pz);
  EXPECT_EQ(found.mem_priv, rights);
  EXPECT_EQ(found.va_type, DAT_VA_TYPE_VA);
  EXPECT_EQ(found.lmr_context, made.local_key);
  EXPECT_EQ(found.rmr_context, made.remote_key);
  EXPECT_EQ(found.registered_size, registered_size);
  EXPECT_EQ(found.registered_address, registered_address);
  expect_access(made.remote(), made);
}

TEST_F(Regions, BadArgumentsAreRefused) {
  refused(create(DAT_MEM_TYPE_VIRTUAL, at(nullptr), size), DAT_INVALID_PARAMETER);
  refused(create(DAT_MEM_TYPE_VIRTUAL, at(made.data), 0), DAT_INVALID_PARAMETER);
  refused(create(DAT_MEM_TYPE_VIRTUAL, at(made.data), ~DAT_VLEN{0} - 100), DAT_INVALID_PARAMETER);
  refused(create(DAT_MEM_TYPE_VIRTUAL, at(made.data), size, 0x1000), DAT_INVALID_PARAMETER);
  refused(create(DAT_MEM_TYPE_VIRTUAL, at(made.data), size, all_rights, as<DAT_VA_TYPE>(2)),
          DAT_INVALID_PARAMETER);
  const DAT_RETURN code = create(as<DAT_MEM_TYPE>(7), at(made.data), size);
  EXPECT_TRUE(has_type(code, DAT_INVALID_PARAMETER) || has_type(code, DAT_MODEL_NOT_SUPPORTED))
      << code_name(code);
  EXPECT_EQ(made.lmr, DAT_HANDLE_NULL);
  ok(dat_lmr_create(server_side.ia, DAT_MEM_TYPE_VIRTUAL, at(made.data), size, server_side.pz,
                    DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &made.lmr, nullptr, nullptr, nullptr, nullptr));
}

TEST_F(Regions, OverlappingOnesAreIndependent) {
  const Buffer whole = server_side.enroll(made.data, made.size);
  const Buffer same = server_side.enroll(made.data, made.size);
  const Buffer part = server_side.enroll(made.data + 501, size);
  ok(dat_lmr_free(whole.lmr));
  expect_access(same.remote(), same);
  expect_access(part.remote(), part);
  expect_denied(whole.remote());
}

TEST_F(Regions, ManyMayComeAndGo) {
  std::vector<Buffer> regions;
  for (int count = 0; count < scaled(1100, 50); ++count)
    regions.push_back(server_side.enroll(made.data, size));
  expect_access(regions.front().remote(), made);
  expect_access(regions.back().remote(), made);
  for (const Buffer& region : regions) ok(dat_lmr_free(region.lmr));
  expect_access(server_side.enroll(made.data, size).remote(), made);
  expect_denied(regions.back().remote());
}

TEST_F(Regions, OneMadeFromAnotherHasItsOwnZoneAndRights) {
  const Buffer original = server_side.enroll(made.data, size, local_rights, server_side.zone());
  DAT_REGION_DESCRIPTION region{};
  region.for_lmr_handle = original.lmr;
  ok(create(DAT_MEM_TYPE_LMR, region, 1));  // The length is ignored.
  EXPECT_GE(registered_size, size);
  DAT_LMR_PARAM found{};
  ok(dat_lmr_query(made.lmr, DAT_LMR_FIELD_ALL, &found));
  EXPECT_EQ(found.mem_type, DAT_MEM_TYPE_LMR);

  ok(dat_lmr_free(original.lmr));
  expect_access(made.remote(), made);
  refused(create(DAT_MEM_TYPE_LMR, region, size), DAT_INVALID_HANDLE);
}

TEST_F(Regions, SharedVirtualMemoryMustBeShared) {
  char identifier[DAT_LMR_COOKIE_SIZE] = "shared";
  DAT_REGION_DESCRIPTION region{};
  region.for_shared_memory = {made.data, &identifier};
  refused(create(DAT_MEM_TYPE_SHARED_VIRTUAL, region, size), DAT_INVALID_STATE);

  ASSERT_NE(mmap(made.data, made.size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS, -1, 0),
            MAP_FAILED);
  ok(create(DAT_MEM_TYPE_SHARED_VIRTUAL, region, size));
  expect_access(made.remote(), made);
  DAT_LMR_PARAM found{};
  ok(dat_lmr_query(made.lmr, DAT_LMR_FIELD_ALL, &found));
  EXPECT_EQ(found.mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
  EXPECT_EQ(found.region_desc.for_shared_memory.virtual_address, made.data);
  EXPECT_EQ(std::memcmp(found.region_desc.for_shared_memory.shared_memory_id, identifier, sizeof identifier),
            0);

  region.for_shared_memory.shared_memory_id = nullptr;
  refused(create(DAT_MEM_TYPE_SHARED_VIRTUAL, region, size), DAT_INVALID_PARAMETER);
}

TEST_F(Regions, ZeroBasedOnesAreAddressedByOffset) {
  const DAT_RETURN code = create(DAT_MEM_TYPE_VIRTUAL, at(made.data), made.size, all_rights, DAT_VA_TYPE_ZB);
  if (server_side.limits.zb_supported == DAT_FALSE) return refused(code, DAT_MODEL_NOT_SUPPORTED);
  ok(code);
  expect_access({500, size, made.remote_key}, made.from(500));

  DAT_LMR_TRIPLET local{2000, size, made.local_key};
  ok(dat_ep_post_recv(server.handle, 1, &local, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
  ok(client.send(source, 1));
  client.expect_request(1);
  server.expect_receive(1, size);
  EXPECT_TRUE(made.slice(2000, size).holds(pattern));

  for (const DAT_SEG_LENGTH length : {8U, 900U}) {
    sink.clear();
    local.segment_length = length;
    ok(client.receive(sink, 2));
    ok(dat_ep_post_send(server.handle, 1, &local, cookie(2), DAT_COMPLETION_DEFAULT_FLAG));
    client.expect_receive(2, length);
    EXPECT_TRUE(sink.first(length).holds(pattern));
  }
  expect_denied(made.remote());
}

TEST_F(Regions, SyncChecksItsSegments) {
  const Buffer here = server_side.buffer(size);
  const Buffer elsewhere = server_side.buffer(size, all_rights, server_side.zone());
  for (const auto sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
    std::array segments{here.from(10).local(), elsewhere.local()};
    ok(sync(server_side.ia, segments.data(), 2));
    ok(sync(server_side.ia, nullptr, 0));
    segments[1].segment_length += 1;
    refused(sync(server_side.ia, segments.data(), 2), DAT_INVALID_PARAMETER);
    segments[0].lmr_context ^= 0x5A5A00U;
    refused(sync(server_side.ia, segments.data(), 1), DAT_INVALID_PARAMETER);
  }
}

TEST_F(Regions, NothingTouchesMemoryOnceItsRegionIsFreed) {
  const auto length = static_cast<size_t>(scaled(300'000, 30'000));
  const Buffer flood = client_side.filled(length, 1);
  uint8_t* const memory = server_side.memory(length);
  for (int round = 0; round < scaled(20, 2); ++round) {
    const Buffer target = server_side.enroll(memory, length);
    Thread writer{[&] {
      DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
      while (status == DAT_DTO_SUCCESS) {
        ok(client.write(flood, target.remote(), 1));
        status = status_of(next_event(client.requests));
      }
      EXPECT_EQ(status_name(status), "REMOTE_ACCESS");
    }};
    eventually([&] { return target.byte(0) != 0; });
    ok(dat_lmr_free(target.lmr));
    target.clear();
    writer.join();
    ASSERT_TRUE(target.is_clear());
    reconnect();
  }
}

class Windows : public Regions {
 protected:
  DAT_RMR_TRIPLET bind(DAT_RMR_HANDLE handle, const Buffer& range, unsigned rights = remote_rights,
                       Where where = {}) const {
    const DAT_RMR_TRIPLET remote = server.bind(handle, range, rights, 9, 0, where);
    const DAT_EVENT event = server.expect_request(9, DAT_DTO_SUCCESS, where);
    require(event.event_number == DAT_RMR_BIND_COMPLETION_EVENT &&
                event.event_data.rmr_completion_event_data.rmr_handle == handle,
            "a bind completes with its own kind of event", where);
    return remote;
  }

  DAT_RETURN try_bind(DAT_RMR_HANDLE handle, const Buffer& range, unsigned rights, unsigned flags = 0) const {
    const DAT_LMR_TRIPLET triplet = range.local();
    DAT_RMR_CONTEXT context = 0;
    return dat_rmr_bind(handle, range.lmr, &triplet, as<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA,
                        server.handle, cookie(9), as<DAT_COMPLETION_FLAGS>(flags), &context);
  }

  // Null if the device has no such windows.
  DAT_RMR_HANDLE endpoint_scoped_rmr() const {
    DAT_RMR_HANDLE handle = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_rmr_create_for_ep(server_side.pz, &handle);
    refused(code, server_side.provider.rmr_scope_supported == DAT_RMR_SCOPE_PZ ? DAT_MODEL_NOT_SUPPORTED
                                                                               : DAT_SUCCESS);
    return handle;
  }

  DAT_RETURN send_invalidating(DAT_RMR_CONTEXT context, DAT_BOOLEAN invalidate = DAT_TRUE) const {
    DAT_LMR_TRIPLET segment = source.local();
    return dat_ep_post_send_with_invalidate(client.handle, 1, &segment, cookie(3),
                                            DAT_COMPLETION_DEFAULT_FLAG, invalidate, context);
  }

  Buffer arena = server_side.buffer(4 * size, local_rights);  // A window needs no remote right on its region.
  Buffer window = arena.slice(size + 1, size);
  DAT_RMR_HANDLE rmr = server_side.rmr();
};

TEST_F(Windows, BindGrantsExactlyItsRangeAndRights) {
  DAT_RMR_TRIPLET remote = bind(rmr, window);
  expect_access(remote, window);
  DAT_RMR_PARAM found{};
  ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &found));
  EXPECT_EQ(found.ia_handle, server_side.ia);
  EXPECT_EQ(found.pz_handle, server_side.pz);
  EXPECT_EQ(found.lmr_triplet.virtual_address, remote.virtual_address);
  EXPECT_EQ(found.lmr_triplet.segment_length, size);
  EXPECT_EQ(found.lmr_triplet.lmr_context, arena.local_key);
  EXPECT_EQ(found.mem_priv, remote_rights);
  EXPECT_EQ(found.rmr_context, remote.rmr_context);
  EXPECT_EQ(found.rmr_scope, DAT_RMR_SCOPE_PZ);
  EXPECT_EQ(found.va_type, DAT_VA_TYPE_VA);

  remote.virtual_address += 1;
  expect_denied(remote);
  remote.virtual_address -= 2;
  expect_denied(remote);
  EXPECT_TRUE(arena.first(size + 1).is_clear());
  EXPECT_TRUE(arena.from(2 * size + 1).is_clear());

  window.clear();
  expect_denied(bind(rmr, window, DAT_MEM_PRIV_REMOTE_READ_FLAG));
  EXPECT_TRUE(window.is_clear());
}

TEST_F(Windows, ContextMayTravelInTheVeryNextSend) {
  const Buffer notice = server_side.buffer(8);
  for (int round = 0; round < scaled(300, 4); ++round) {  // More binds than an eight-bit key has values.
    const Buffer place = arena.slot(static_cast<size_t>(round) % 4, size);
    ok(client.receive(sink, 1));
    notice.set_word(server.bind(rmr, place, remote_rights, 1, DAT_COMPLETION_SUPPRESS_FLAG).rmr_context);
    ok(server.send(notice, 2));
    client.expect_receive(1, 8);
    expect_access({place.remote().virtual_address, size, static_cast<DAT_RMR_CONTEXT>(sink.word())}, place);
    server.expect_request(2);
  }
}

TEST_F(Windows, BindTakesItsTurnInTheQueue) {
  ok(server.send(Buffer{}, 1));
  const DAT_RMR_TRIPLET remote = server.bind(rmr, window, remote_rights, 2);
  ok(server.write(window.first(8), sink.remote(), 3));
  expect_quiet(server.requests);
  ok(client.receive(Buffer{}, 1));
  for (uint64_t id = 1; id <= 3; ++id) server.expect_request(id);
  expect_access(remote, window);
}

TEST_F(Windows, RebindUnbindAndFreeEndTheOldContext) {
  const DAT_RMR_TRIPLET first = bind(rmr, window);
  const DAT_RMR_TRIPLET second = bind(rmr, window);
  EXPECT_NE(first.rmr_context, second.rmr_context);
  expect_denied(first);
  EXPECT_EQ(dat_lmr_free(arena.lmr), DAT_RETURN{DAT_INVALID_STATE});
  bind(rmr, window.first(0));
  expect_denied(second);

  const DAT_RMR_TRIPLET third = bind(rmr, window);
  ok(dat_rmr_free(rmr));
  expect_denied(third);
  EXPECT_TRUE(arena.is_clear());
  ok(dat_lmr_free(arena.lmr));
}

TEST_F(Windows, UnbindingReleasesTheRegion) {
  const Buffer other = server_side.buffer(size);
  bind(rmr, window);
  bind(rmr, other);
  ok(dat_lmr_free(arena.lmr));
  refused(dat_lmr_free(other.lmr), DAT_INVALID_STATE);
  bind(rmr, other.first(0));
  ok(dat_lmr_free(other.lmr));
}

// The first bind waits behind a send, and so takes effect after the second.
TEST_F(Windows, BindThatWasOvertakenOnAnotherEndpointLeavesNoAccessToAFreedRegion) {
  const Endpoint slow_client = client;
  const Endpoint slow_server = server;
  ok(slow_server.send(Buffer{}, 1));
  const DAT_RMR_TRIPLET overtaken = slow_server.bind(rmr, window, remote_rights, 2);
  reconnect();
  const Buffer other = server_side.buffer(size);
  bind(rmr, other);
  ok(slow_client.receive(Buffer{}, 1));
  slow_server.expect_request(1);
  slow_server.expect_request(2);

  const DAT_RETURN code = dat_lmr_free(arena.lmr);
  if (code != DAT_SUCCESS) {
    refused(code, DAT_INVALID_STATE);
    bind(rmr, other.first(0));
    ok(dat_lmr_free(arena.lmr));
  }
  expect_denied(overtaken);
  EXPECT_TRUE(arena.is_clear());
}

TEST_F(Windows, FlushedBindHoldsNothing) {
  ok(server.send(Buffer{}, 1));
  const DAT_RMR_TRIPLET remote = server.bind(rmr, window, remote_rights, 2);
  ok(server.disconnect());
  server.expect_request(1, DAT_DTO_ERR_FLUSHED);
  server.expect_request(2, DAT_DTO_ERR_FLUSHED);
  ok(dat_lmr_free(arena.lmr));
  reconnect();
  expect_denied(remote);
}

// The reads are more than any connection holds, so their answers stall once this process has stopped.
DAPPLE_ROLE(reader_that_stops) {
  Side side;
  const Endpoint endpoint = connect_to(parent, side);
  const auto remote = parent.get<DAT_RMR_TRIPLET>();
  const Buffer sink = side.buffer(remote.segment_length);
  for (uint64_t id = 0; id < 4; ++id) ok(endpoint.read(sink, remote, id));
  parent.notify();
  parent.await_close();
}

// Ending the old binding may end the connection, and so flush the bind that is under way.
TEST_F(Windows, RebindBesideAStalledReadLeavesNoAccessToAFreedRegion) {
  Peer reader{"reader_that_stops"};
  server = accept_from(reader, server_side);
  reader.put(bind(rmr, server_side.buffer(static_cast<size_t>(scaled(32 << 20, 1 << 20)))));
  reader.await();
  reader.stop();
  expect_empty(server.requests);

  const DAT_RMR_TRIPLET rebound = server.bind(rmr, window, remote_rights, 2);
  if (status_of(next_event(server.requests)) == DAT_DTO_SUCCESS) {
    refused(dat_lmr_free(arena.lmr), DAT_INVALID_STATE);
    ok(dat_rmr_free(rmr));
  }
  ok(dat_lmr_free(arena.lmr));
  reconnect();
  expect_denied(rebound);
  EXPECT_TRUE(arena.is_clear());
}

TEST_F(Windows, RmrMayBeFreedWithItsBindPending) {
  ok(server.send(Buffer{}, 1));
  const DAT_RMR_TRIPLET remote = server.bind(rmr, window, remote_rights, 2);
  ok(dat_rmr_free(rmr));
  ok(client.receive(Buffer{}, 1));
  server.expect_request(1);
  // The bind either comes to nothing, or fails and takes the connection with it.
  const DAT_EVENT bound = expect_event(server.requests, DAT_RMR_BIND_COMPLETION_EVENT);
  EXPECT_EQ(cookie_of(bound), 2U);
  if (status_of(bound) == DAT_DTO_SUCCESS) {
    expect_quiet(server.connection);
  } else {
    EXPECT_EQ(status_name(status_of(bound)), "RMR_OPERATION_FAILED");
    server.expect(DAT_CONNECTION_EVENT_BROKEN);
  }
  reconnect();
  expect_denied(remote);
  ok(dat_lmr_free(arena.lmr));
}

TEST_F(Windows, ZoneScopeServesEveryConnectionOfTheZone) {
  const DAT_RMR_TRIPLET remote = bind(rmr, window);
  ok(dat_ep_free(server.handle));
  reconnect();
  expect_access(remote, window);
  reconnect({}, {.pz = server_side.zone()});
  expect_denied(remote);
}

TEST_F(Windows, EndpointScopeServesOnlyTheBindingConnection) {
  DAT_RMR_HANDLE scoped = endpoint_scoped_rmr();
  if (scoped == DAT_HANDLE_NULL) return;
  const DAT_RMR_TRIPLET remote = bind(scoped, window);
  expect_access(remote, window);
  DAT_RMR_PARAM found{};
  ok(dat_rmr_query(scoped, DAT_RMR_FIELD_ALL, &found));
  EXPECT_EQ(found.rmr_scope, DAT_RMR_SCOPE_EP);

  const DAT_RMR_TRIPLET rebound = bind(scoped, arena.first(size));
  expect_access(rebound, arena);
  reconnect();
  expect_denied(rebound);
}

TEST_F(Windows, BadBindsAreRefusedAndQueueNothing) {
  Buffer overhanging = arena;
  overhanging.size += 1;
  refused(try_bind(rmr, overhanging, remote_rights), DAT_INVALID_PARAMETER);
  overhanging.data = reinterpret_cast<uint8_t*>(~uintptr_t{0} - 10);
  refused(try_bind(rmr, overhanging, remote_rights), DAT_INVALID_PARAMETER);
  refused(try_bind(rmr, window, 0x1000), DAT_INVALID_PARAMETER);
  refused(try_bind(rmr, window, remote_rights, 0x100), DAT_INVALID_PARAMETER);

  DAT_PZ_HANDLE other_zone = server_side.zone();
  const Buffer elsewhere = server_side.buffer(size, all_rights, other_zone);
  DAT_RMR_HANDLE foreign = DAT_HANDLE_NULL;
  ok(dat_rmr_create(other_zone, &foreign));
  refused(try_bind(rmr, elsewhere, remote_rights), DAT_PROTECTION_VIOLATION);
  refused(try_bind(foreign, window, remote_rights), DAT_PROTECTION_VIOLATION);
  refused(try_bind(foreign, elsewhere, remote_rights), DAT_PROTECTION_VIOLATION);
  refused(
      try_bind(rmr, server_side.buffer(size, DAT_MEM_PRIV_LOCAL_READ_FLAG), DAT_MEM_PRIV_REMOTE_WRITE_FLAG),
      DAT_PRIVILEGES_VIOLATION);
  expect_healthy();

  for (DAT_COUNT count = server.query().ep_attr.max_request_dtos; count > 0; --count)
    ok(server.send(Buffer{}, 0));
  refused(try_bind(rmr, window, remote_rights), DAT_INSUFFICIENT_RESOURCES);
  ok(dat_lmr_free(arena.lmr));
}

TEST_F(Windows, ZeroBasedWindowIsAddressedByOffset) {
  // Verbs has zero-based windows only of the endpoint's kind.
  DAT_RMR_HANDLE scoped = endpoint_scoped_rmr();
  if (scoped == DAT_HANDLE_NULL) return;
  const DAT_LMR_TRIPLET range = arena.from(size).local();
  DAT_RMR_CONTEXT context = 0;
  const DAT_RETURN code =
      dat_rmr_bind(scoped, arena.lmr, &range, as<DAT_MEM_PRIV_FLAGS>(remote_rights), DAT_VA_TYPE_ZB,
                   server.handle, cookie(1), DAT_COMPLETION_DEFAULT_FLAG, &context);
  if (server_side.limits.zb_supported == DAT_FALSE) return refused(code, DAT_MODEL_NOT_SUPPORTED);
  ok(code);
  server.expect_request(1);
  expect_access({8, size, context}, arena.from(size + 8));
}

TEST_F(Windows, SendWithInvalidateEndsTheContext) {
  DAT_RMR_HANDLE scoped = endpoint_scoped_rmr();
  if (scoped == DAT_HANDLE_NULL) return refused(send_invalidating(0), DAT_MODEL_NOT_SUPPORTED);
  DAT_RMR_TRIPLET remote = bind(scoped, window);
  const Buffer landing = server_side.buffer(size);
  const auto exchange = [&](DAT_BOOLEAN invalidate) {
    ok(server.receive(landing, 3));
    ok(send_invalidating(remote.rmr_context, invalidate));
    client.expect_request(3);
    return server.expect_receive(3, size).event_data.dto_completion_event_data;
  };
  EXPECT_EQ(exchange(DAT_FALSE).operation, DAT_DTO_RECEIVE);
  expect_access(remote, window);

  const DAT_DTO_COMPLETION_EVENT_DATA received = exchange(DAT_TRUE);
  EXPECT_EQ(received.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
  EXPECT_EQ(received.rmr_context, remote.rmr_context);
  EXPECT_TRUE(landing.holds(pattern));

  remote = bind(scoped, window);  // It can be used again.
  expect_access(remote, window);
  exchange(DAT_TRUE);
  ok(dat_lmr_free(arena.lmr));
  expect_denied(remote);
}

TEST_F(Windows, InvalidatingAnUnknownContextBreaksTheConnection) {
  if (endpoint_scoped_rmr() == DAT_HANDLE_NULL) return;
  ok(server.receive(arena, 1));
  ok(send_invalidating(arena.remote_key ^ 0x5A5A00U));
  EXPECT_NE(status_of(next_event(server.receives)), DAT_DTO_SUCCESS);  // Soft-RoCE gives no other sign.
  client.expect_end();
  server.expect_end();
}

TEST_F(Windows, ReadMayFillAWindow) {
  source.fill(5);
  const DAT_RMR_TRIPLET from = source.remote();
  const DAT_RMR_TRIPLET into = bind(rmr, window);
  ok(dat_ep_post_rdma_read_to_rmr(server.handle, &into, cookie(1), &from, DAT_COMPLETION_DEFAULT_FLAG));
  const DAT_DTO_COMPLETION_EVENT_DATA done = server.expect_request(1).event_data.dto_completion_event_data;
  EXPECT_EQ(done.operation, DAT_DTO_RDMA_READ);
  EXPECT_EQ(done.transfered_length, size);
  EXPECT_TRUE(window.holds(5));

  // The sink needs remote write. The refusal may come from the call or as a completion.
  window.clear();
  const DAT_RMR_TRIPLET read_only = bind(rmr, window, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  const DAT_RETURN code =
      dat_ep_post_rdma_read_to_rmr(server.handle, &read_only, cookie(2), &from, DAT_COMPLETION_DEFAULT_FLAG);
  if (code == DAT_SUCCESS) {
    server.expect_request(2, DAT_DTO_ERR_LOCAL_PROTECTION);
  } else {
    refused(code, DAT_PRIVILEGES_VIOLATION);
  }
  EXPECT_TRUE(window.is_clear());
}

}  // namespace
}  // namespace dapple::test
