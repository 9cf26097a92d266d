// Segments and events.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "test/dat12/fixture.h"
#include "test/dat12/newer_side.h"

namespace dapple::test12 {
namespace {

template <class Condition>
void eventually(Condition&& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds{patience};
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"the wait timed out"};
    std::this_thread::yield();
  }
}

TEST_F(Connected, ASendGathersAndScatters) {
  std::array into{server.local(0, 3), server.local(10, 20)};
  std::array from{client.holding(0, "ab"), client.holding(20, "cde"), client.holding(40, "f")};
  ok(dat_ep_post_recv(server.ep, 2, into.data(), cookie(0x1122334455667788), plain));
  ok(dat_ep_post_send(client.ep, 3, from.data(), cookie(2), plain));
  client.expect_completion(client.requests, 2, 6);

  Output<DAT_EVENT> event;
  eventually([&] { return dat_evd_dequeue(server.receives, event.get()) != DAT_QUEUE_EMPTY; });
  EXPECT_EQ(event->event_number, DAT_DTO_COMPLETION_EVENT);
  EXPECT_EQ(event->evd_handle, server.receives);
  EXPECT_EQ(event->event_data.dto_completion_event_data.user_cookie.as_64, 0x1122334455667788U);
  EXPECT_EQ(event->event_data.dto_completion_event_data.transfered_length, 6U);
  EXPECT_EQ(server.memory.substr(0, 14), "abc.......def.");
}

TEST_F(Connected, AnEmptyListMayBeNull) {
  ok(dat_ep_post_recv(server.ep, 0, nullptr, cookie(1), plain));
  ok(dat_ep_post_send(client.ep, 0, nullptr, cookie(2), plain));
  server.expect_completion(server.receives, 1, 0);
}

TEST_F(Connected, RdmaWritesAndReads) {
  DAT_LMR_TRIPLET from = client.holding(0, "there and back");
  DAT_LMR_TRIPLET into = client.local(100, 14);
  const DAT_RMR_TRIPLET target = server.remote(50, 14);
  ok(dat_ep_post_rdma_write(client.ep, 1, &from, cookie(1), &target, plain));
  ok(dat_ep_post_rdma_read(client.ep, 1, &into, cookie(2), &target, plain));
  client.expect_completion(client.requests, 1, 14);
  client.expect_completion(client.requests, 2, 14);
  EXPECT_EQ(client.memory.substr(99, 16), ".there and back.");
}

TEST_F(Connected, ALengthThatDoesNotFitIsRefusedNotTruncated) {
  const DAT_VLEN too_long = (DAT_VLEN{1} << 32) + 8;
  std::array segments{client.local(0, 8), client.local(0, too_long)};
  const DAT_RMR_TRIPLET target = server.remote(0, 16);
  const DAT_RMR_TRIPLET huge_target = server.remote(0, too_long);
  const DAT_RETURN bad_list = error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
  EXPECT_EQ(dat_ep_post_send(client.ep, 2, segments.data(), cookie(1), plain), bad_list);
  EXPECT_EQ(dat_ep_post_recv(client.ep, 2, segments.data(), cookie(1), plain), bad_list);
  for (const auto post : {dat_ep_post_rdma_write, dat_ep_post_rdma_read}) {
    EXPECT_EQ(post(client.ep, 2, segments.data(), cookie(1), &target, plain), bad_list);
    EXPECT_EQ(post(client.ep, 1, segments.data(), cookie(1), &huge_target, plain),
              error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
    EXPECT_EQ(post(client.ep, 1, segments.data(), cookie(1), nullptr, plain),
              error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));
  }
  for (const DAT_COUNT count : {-1, 33, INT32_MAX}) {
    EXPECT_EQ(DAT_GET_TYPE(dat_ep_post_send(client.ep, count, segments.data(), cookie(1), plain)),
              DAT_INVALID_PARAMETER);
  }
  server.receive(server.local(0, 16), 2);
  client.send(client.local(0, 3), 3);
  client.expect_completion(client.requests, 3, 3);
  server.expect_completion(server.receives, 2, 3);
}

TEST_F(Connected, AWindowIsBoundByItsSegmentAlone) {
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  ok(dat_rmr_create(server.pz, &rmr));
  const DAT_LMR_TRIPLET window = server.local(64, 32);
  DAT_RMR_TRIPLET target = server.remote(64, 6);
  ok(dat_rmr_bind(rmr, &window, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, server.ep, cookie(9), plain,
                  &target.rmr_context));
  const auto bound =
      expect_event(server.requests, DAT_RMR_BIND_COMPLETION_EVENT).event_data.rmr_completion_event_data;
  EXPECT_EQ(bound.rmr_handle, rmr);
  EXPECT_EQ(bound.user_cookie.as_64, 9U);
  EXPECT_EQ(bound.status, DAT_RMR_BIND_SUCCESS);

  Output<DAT_RMR_PARAM> param;
  ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, server.ia);
  EXPECT_EQ(param->pz_handle, server.pz);
  EXPECT_EQ(param->lmr_triplet.lmr_context, window.lmr_context);
  EXPECT_EQ(param->lmr_triplet.virtual_address, window.virtual_address);
  EXPECT_EQ(param->lmr_triplet.segment_length, 32U);
  EXPECT_EQ(param->mem_priv, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  EXPECT_EQ(param->rmr_context, target.rmr_context);

  DAT_LMR_TRIPLET from = client.holding(0, "window");
  server.receive(server.local(0, 8), 2);
  ok(dat_ep_post_rdma_write(client.ep, 1, &from, cookie(1), &target, plain));
  client.send(client.local(0, 1), 3);
  server.expect_completion(server.receives, 2, 1);
  EXPECT_EQ(server.memory.substr(64, 6), "window");
}

TEST_F(Connected, DisconnectingFlushes) {
  client.receive(client.local(0, 8), 7);
  ok(dat_ep_disconnect(client.ep, DAT_CLOSE_ABRUPT_FLAG));
  const auto flushed =
      expect_event(client.receives, DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
  EXPECT_EQ(flushed.ep_handle, client.ep);
  EXPECT_EQ(flushed.user_cookie.as_64, 7U);
  EXPECT_EQ(flushed.status, DAT_DTO_ERR_FLUSHED);
  EXPECT_EQ(expect_event(client.connection, DAT_CONNECTION_EVENT_DISCONNECTED)
                .event_data.connect_event_data.ep_handle,
            client.ep);
}

TEST(Events, ARequestIsRejectedAndThenAccepted) {
  Side client;
  Side server;
  server.listen();
  client.connect(server.address, server.qualifier, "knock");
  const auto arrival =
      expect_event(server.arrivals, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  EXPECT_EQ(arrival.sp_handle.psp_handle, server.psp);
  EXPECT_EQ(arrival.conn_qual, server.qualifier);
  EXPECT_EQ(arrival.local_ia_address_ptr->sa_family, AF_INET);
  Output<DAT_CR_PARAM> request;
  ok(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, request.get()));
  EXPECT_STREQ(static_cast<char*>(request->private_data), "knock");
  ok(dat_cr_reject(arrival.cr_handle));
  expect_event(client.connection, DAT_CONNECTION_EVENT_PEER_REJECTED);

  ok(dat_ep_reset(client.ep));
  client.connect(server.address, server.qualifier);
  std::string welcome = "welcome";
  ok(dat_cr_accept(server.next_request(), server.ep, 7, welcome.data()));
  const auto accepted =
      expect_event(client.connection, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data;
  EXPECT_EQ(accepted.ep_handle, client.ep);
  ASSERT_GE(accepted.private_data_size, 7);
  EXPECT_EQ(static_cast<char*>(accepted.private_data), welcome);
}

TEST(Events, ASoftwareEventCarriesItsPointer) {
  Side side;
  DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG);
  DAT_EVENT event{};
  event.event_number = DAT_SOFTWARE_EVENT;
  event.event_data.software_event_data.pointer = &side;
  ok(dat_evd_post_se(evd, &event));
  EXPECT_EQ(dat_evd_dequeue(evd, nullptr), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  EXPECT_EQ(expect_event(evd, DAT_SOFTWARE_EVENT).event_data.software_event_data.pointer, &side);
}

TEST(Events, ASharedQueueReceivesAndReportsItsWatermark) {
  Side client;
  Side server;
  DAT_SRQ_ATTR attributes{.max_recv_dtos = 8, .max_recv_iov = 2, .low_watermark = 0};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  ok(dat_srq_create(server.ia, server.pz, &attributes, &srq));
  DAT_EP_PARAM endpoint{};
  ok(dat_ep_query(server.ep, DAT_EP_FIELD_ALL, &endpoint));
  ok(dat_ep_create_with_srq(server.ia, server.pz, server.receives, server.requests, server.connection, srq,
                            &endpoint.ep_attr, &server.ep));
  ok(dat_ep_query(server.ep, DAT_EP_FIELD_SRQ_HANDLE, &endpoint));
  EXPECT_EQ(endpoint.srq_handle, srq);

  std::array into{server.local(0, 2), server.local(4, 4)};
  ok(dat_srq_post_recv(srq, 2, into.data(), cookie(5)));
  ok(dat_srq_set_lw(srq, 1));
  Output<DAT_SRQ_PARAM> param;
  ok(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, param.get()));
  EXPECT_EQ(param->srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_EQ(param->pz_handle, server.pz);
  EXPECT_EQ(param->outstanding_dto_count, 1);

  connect(client, server);
  client.send(client.holding(0, "shared"), 1);
  server.expect_completion(server.receives, 5, 6);
  EXPECT_EQ(server.memory.substr(0, 8), "sh..ared");
  Output<DAT_EVENT> event;
  eventually([&] { return dat_evd_dequeue(server.async, event.get()) == DAT_SUCCESS; });
  EXPECT_EQ(event->event_number & 0xFFF00, DAT_ASYNC_ERROR_EVD_OVERFLOW & 0xFFF00);
  EXPECT_EQ(event->event_data.asynch_error_event_data.dat_handle, srq);
  EXPECT_EQ(event->event_data.asynch_error_event_data.reason, DAT_SRQ_LOW_WATERMARK_EVENT);
  EXPECT_EQ(dat_srq_free(srq), error(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
}

// The sanitizers lose track of a stack that asynchronous cancellation unwinds.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(Events, AWaitSurvivesCancellation) {
  Side side;
  const auto wait = [](void* evd) -> void* {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    DAT_EVENT event;
    DAT_COUNT remaining = 0;
    dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining);
    return nullptr;
  };
  pthread_t waiter{};
  ASSERT_EQ(pthread_create(&waiter, nullptr, wait, side.arrivals), 0);
  DAT_EVENT event;
  eventually([&] { return DAT_GET_TYPE(dat_evd_dequeue(side.arrivals, &event)) == DAT_INVALID_STATE; });
  pthread_cancel(waiter);
  void* result = nullptr;
  pthread_join(waiter, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  ok(dat_evd_free(side.arrivals));
}
#endif

Invitation invite(Side& host) {
  host.listen();
  host.receive(host.local(0, 16), 1);
  host.receive(host.local(16, 16), 2);
  return {host.address, host.qualifier, host.at(32), host.rmr_context};
}

void entertain(Side& host) {
  ok(dat_cr_accept(host.next_request(), host.ep, 0, nullptr));
  expect_event(host.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
  host.expect_completion(host.receives, 1, 8);
  // The write with immediate data must not show as an extension's event.
  host.expect_completion(host.receives, 2, 0);
  EXPECT_EQ(host.memory.substr(0, 40), "from 2.0........................written.");
  host.send(host.holding(64, "from 1.2"), 3);
  expect_event(host.connection, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST(BothVersions, TalkWithinOneProcess) {
  Side host;
  const std::jthread guest{
      [invitation = invite(host)] { EXPECT_TRUE(visit_as_newer(adapter_name(), invitation)); }};
  entertain(host);
}

TEST(BothVersions, TalkBetweenProcesses) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const pid_t guest = fork();
  if (guest == 0) {
    alarm(120);
    Invitation invitation{};
    const bool invited = read(ends[0], &invitation, sizeof invitation) == sizeof invitation;
    _exit(invited && visit_as_newer(adapter_name(), invitation) ? 0 : 1);
  }
  Side host;
  const Invitation invitation = invite(host);
  EXPECT_EQ(write(ends[1], &invitation, sizeof invitation), static_cast<ssize_t>(sizeof invitation));
  for (const int end : ends) close(end);
  entertain(host);
  int status = -1;
  waitpid(guest, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace dapple::test12
