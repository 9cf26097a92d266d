// The eleven things that Open MPI, MVAPICH2 and NetPIPE rely on beyond the specification.
#include <gtest/gtest.h>
#include <ifaddrs.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

constexpr std::array<size_t, 6> mpi_sizes{8, 48, 64, 1000, 8192, 150'000};
constexpr size_t mpi_largest = mpi_sizes.back();

// Spins like a client, with no DAT call, though it lets others run on a crowded host.
void spin_until(const std::function<bool()>& condition, Where where = {}) {
  const Deadline deadline;
  for (unsigned turns = 1; !condition(); ++turns) {
    if (turns % 1024 != 0) continue;
    require(!deadline.passed(), "the data lands", where);
    sched_yield();
  }
}

// For each size that it is told, sends that many bytes or, given a target, writes them.
struct Order {
  size_t size = 0;
  uint64_t pattern = 0;
  DAT_RMR_TRIPLET target{};
};

DAPPLE_ROLE(obedient_sender) {
  Side side;
  const Buffer source = side.buffer(mpi_largest);
  const Endpoint endpoint = connect_to(parent, side);
  for (auto order = parent.get<Order>(); order.size != 0; order = parent.get<Order>()) {
    source.first(order.size).fill(order.pattern);
    ok(order.target.segment_length == 0 ? endpoint.send(source.first(order.size), 1)
                                        : endpoint.write(source.first(order.size), order.target, 1));
    parent.await();  // The sender makes no call either until the data has landed.
    endpoint.expect_request(1);
  }
}

TEST(ClientRule1, WritesAndSendsLandWhileTheReceiverMakesNoCall) {
  Peer peer{"obedient_sender"};
  Side side;
  const Buffer sink = side.buffer(mpi_largest);
  const Endpoint endpoint = accept_from(peer, side);
  uint64_t pattern = 0;
  const auto expect_landing = [&](size_t size, const DAT_RMR_TRIPLET& target) {
    peer.put(Order{size, ++pattern, target});
    spin_until([&] { return sink.byte(size - 1) != 0; });
    EXPECT_TRUE(sink.first(size).holds(pattern)) << size;
    sink.first(size).clear();
    peer.notify();
  };
  for (const size_t size : mpi_sizes) {
    expect_landing(size, sink.remote());
    for (const int earlier_polls : {0, 1000}) {  // It may have been polling until just now.
      ok(endpoint.receive(sink, 1));
      for (int count = 0; count < earlier_polls; ++count) expect_empty(endpoint.receives);
      expect_landing(size, {});
      endpoint.expect_receive(1, size);
      EXPECT_TRUE(sink.first(size).is_clear()) << "the completion stored the message again";
    }
  }
  peer.put(Order{});
  peer.expect_success();
}

// A ping-pong through memory alone. Each message ends as Open MPI's do, with a length word and then a flag in
// the fourth byte from the end; the last word is MVAPICH2's flag and the last byte NetPIPE's.
void play_memory_ping_pong(const Channel& other, Side& side, const Endpoint& endpoint, bool serves) {
  const Buffer inbox = side.buffer(mpi_largest);
  const Buffer outbox = side.buffer(mpi_largest);
  other.put(inbox.remote());
  const auto peer_inbox = other.get<DAT_RMR_TRIPLET>();
  const auto write = [&](size_t size, uint64_t round) {
    outbox.from(mpi_largest - size).fill(round);
    outbox.set_word32(mpi_largest - 8, static_cast<uint32_t>(size));
    outbox.set_word32(mpi_largest - 4, 0x01010101U * static_cast<uint32_t>(round % 255 + 1));
    DAT_RMR_TRIPLET target = peer_inbox;
    target.virtual_address += mpi_largest - size;
    ok(endpoint.write(outbox.from(mpi_largest - size), target, round));
  };
  const auto read = [&](size_t size, uint64_t round) {
    const size_t flag = round % 2 == 0 ? mpi_largest - 4 : mpi_largest - 1;
    spin_until([&] { return inbox.byte(flag) != 0; });
    const uint32_t last_word = inbox.word32(mpi_largest - 4);
    inbox.set_word32(mpi_largest - 4, 0);
    require(last_word == 0x01010101U * (round % 255 + 1), "the last word appears whole, and only once");
    require(inbox.word32(mpi_largest - 8) == size, "the length precedes the flag");
    require(inbox.slice(mpi_largest - size, size - 8).holds(round), "the payload precedes the flag");
  };
  for (uint64_t round = 0; round < static_cast<uint64_t>(scaled(300, 24)); ++round) {
    const size_t size = mpi_sizes.at(round / 2 % mpi_sizes.size());
    if (!serves) read(size, round);
    write(size, round);
    if (serves) read(size, round);
    endpoint.expect_request(round);
  }
  other.notify();
  other.await();
  require(inbox.word32(mpi_largest - 4) == 0, "no byte is stored twice");
}

DAPPLE_ROLE(memory_player) {
  Side side;
  play_memory_ping_pong(parent, side, connect_to(parent, side), false);
}

TEST(ClientRule2, TheTailOfAWriteComesLastAndOnce) {
  Peer peer{"memory_player"};
  Side side;
  play_memory_ping_pong(peer, side, accept_from(peer, side), true);
  peer.expect_success();
}

TEST(ClientRule3, ASendWaitsForItsReceive) {
  Pair pair;
  const Buffer source = pair.client_side.filled(mpi_largest, 1);
  const Buffer sink = pair.server_side.buffer(mpi_largest);
  ok(pair.client.send(source.first(8), 1));
  ok(pair.client.send(source, 2));

  // Seven retries at stock's interval would be spent in 5 ms.
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const auto delay = static_cast<DAT_TIMEOUT>(std::max(rounds(50, 5000), 50) * 1000);
  refused(dat_evd_wait(pair.client.requests, delay, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
  expect_empty(pair.client.connection);

  for (uint64_t id = 1; id <= 2; ++id) {
    sink.clear();
    const size_t size = id == 1 ? 8 : mpi_largest;
    ok(pair.server.receive(sink, id));
    spin_until([&] { return sink.byte(size - 1) != 0; });  // Neither side makes a call.
    EXPECT_TRUE(sink.first(size).holds(1));
    pair.server.expect_receive(id, size);
    pair.client.expect_request(id);
  }
}

TEST(ClientRule4, WritesAndSendsKeepTheirOrder) {
  Pair pair;
  const Buffer source = pair.client_side.buffer(mpi_largest);
  const Buffer later = pair.client_side.buffer(8);
  const Buffer target = pair.server_side.buffer(mpi_largest + 16);
  const Buffer notice = target.slice(mpi_largest, 8);
  const Buffer flag = target.from(mpi_largest + 8);
  for (uint64_t round = 1; round <= static_cast<uint64_t>(scaled(60, 12)); ++round) {
    const size_t size = mpi_sizes.at(round / 2 % mpi_sizes.size());
    source.first(size).fill(round);
    later.set_word(round);
    ok(pair.server.receive(notice, round));
    // A receiver that has just polled may get its sends in another way.
    for (int polls = 0; polls < (round % 2 == 0 ? 100 : 0); ++polls) expect_empty(pair.server.receives);
    ok(pair.client.write(source.first(size), target.remote(), 1));
    ok(pair.client.send(later, 2));
    ok(pair.client.write(later, flag.remote(), 3));

    spin_until([&] { return flag.word() == round; });
    ASSERT_EQ(notice.word(), round) << "a write overtook a send";
    ASSERT_TRUE(target.first(size).holds(round)) << "a send overtook a write";
    pair.server.expect_receive(round, 8);
    for (uint64_t id = 1; id <= 3; ++id) pair.client.expect_request(id);
  }
}

DAPPLE_ROLE(connects_and_blocks) {
  const Side side;
  const Endpoint endpoint = side.endpoint();
  std::string data = "rank 1";
  ok(endpoint.connect(parent.get<Address>(), data));
  data.assign(data.size(), '?');  // The call has copied it.
  parent.await();
  // The other side is connected by now, but this side's event may follow its confirmation.
  const DAT_CONNECTION_EVENT_DATA established = endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_private_data(established.private_data, established.private_data_size, "rank 0");
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST(ClientRule5, ConnectingProgressesWhileBothProcessesAreBlockedElsewhere) {
  Peer peer{"connects_and_blocks"};
  Side side;
  const Listener listener = side.listen();
  const Endpoint endpoint = side.endpoint();
  // A descriptor shows that the event has come, without a call that could drive the handshake.
  int fd = -1;
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  ok(dat_cno_fd_create(side.ia, &fd, &cno));
  ok(dat_evd_modify_cno(endpoint.connection, cno));

  peer.put(listener.address);
  DAT_CR_HANDLE request = listener.next_request();
  DAT_CR_PARAM found{};
  ok(dat_cr_query(request, as<DAT_CR_PARAM_MASK>(0xFFFF), &found));  // MVAPICH2's mask.
  expect_private_data(found.private_data, found.private_data_size, "rank 1");
  ok(endpoint.accept(request, "rank 0"));
  pollfd watched{fd, POLLIN, 0};
  ASSERT_EQ(poll(&watched, 1, static_cast<int>(patient_timeout() / 1000)), 1);
  EXPECT_EQ(endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);

  ok(endpoint.write(Buffer{}, {}, 1));  // It needs no call from the other side either.
  endpoint.expect_request(1);
  peer.notify();
  ok(endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  peer.expect_success();
}

TEST(ClientRule6, TheAddressIsALocalIpv4OneWhosePortIsIgnored) {
  TwoSides sides;
  Listener listener = sides.server_side.listen();
  ASSERT_EQ(listener.address.host.sin_family, AF_INET);
  ifaddrs* interfaces = nullptr;
  ASSERT_EQ(getifaddrs(&interfaces), 0);
  bool is_local = false;
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    is_local |= reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr ==
                listener.address.host.sin_addr.s_addr;
  }
  freeifaddrs(interfaces);
  EXPECT_TRUE(is_local);

  // Only 16 bytes travel: here they end where the mapping does.
  const auto page = static_cast<size_t>(getpagesize());
  uint8_t* const pages = sides.client_side.memory(2 * page);
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  listener.address.host.sin_port = 0xBEEF;
  auto* const copy = static_cast<sockaddr*>(std::memcpy(pages + page - 16, &listener.address.host, 16));
  const Endpoint client = sides.client_side.endpoint();
  ok(dat_ep_connect(client.handle, copy, listener.address.qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr,
                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  std::memset(copy, 0, 16);
  ok(sides.server_side.endpoint().accept(listener.next_request()));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST(ClientRule7, AnyQualifierWorksAndIsReportedUnchanged) {
  TwoSides sides;
  const auto pid = static_cast<DAT_CONN_QUAL>(getpid());
  DAT_EVD_HANDLE evd = sides.server_side.evd(DAT_EVD_CR_FLAG);
  for (DAT_CONN_QUAL qualifier :
       {pid + 70'000, pid + 4'200'000, pid << 32U | 5000U, ~DAT_CONN_QUAL{0} - pid}) {
    // A transport with port numbers folds the qualifier, perhaps onto one that is taken or privileged.
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    for (int tries = 0;
         dat_psp_create(sides.server_side.ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp) != 0; ++tries) {
      ASSERT_LT(tries, 3);
      qualifier -= 1031;
    }
    const Endpoint client = sides.client_side.endpoint();
    ok(client.connect(sides.server_side.address(qualifier)));
    const DAT_CR_ARRIVAL_EVENT_DATA arrival =
        expect_event(evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    EXPECT_EQ(arrival.conn_qual, qualifier);
    EXPECT_EQ(arrival.sp_handle.psp_handle, psp);
    ok(sides.server_side.endpoint().accept(arrival.cr_handle));
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    EXPECT_EQ(client.query().remote_port_qual, qualifier);
    ok(dat_psp_free(psp));
  }
}

TEST(ClientRule8, EndpointAttributesAreHints) {
  Pair pair;
  const DAT_IA_ATTR& limits = pair.client_side.limits;
  DAT_EP_ATTR netpipe{};
  netpipe.max_message_size = netpipe.max_rdma_size = 8U << 20U;
  netpipe.max_recv_dtos = netpipe.max_request_dtos = 50'000;
  netpipe.max_recv_iov = netpipe.max_request_iov = 1;
  netpipe.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;

  DAT_EP_ATTR mvapich = usual_attributes();
  mvapich.max_rdma_size = 0;
  mvapich.max_rdma_read_iov = mvapich.max_rdma_write_iov = mvapich.srq_soft_hw = 0;
  mvapich.max_recv_iov = mvapich.max_request_iov = std::min(20, limits.max_iov_segments_per_dto);
  mvapich.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;

  DAT_EP_ATTR maxima = usual_attributes();
  maxima.max_message_size = limits.max_message_size;
  maxima.max_rdma_size = limits.max_rdma_size;
  maxima.max_recv_dtos = maxima.max_request_dtos = limits.max_dto_per_ep;
  maxima.max_recv_iov = maxima.max_request_iov = limits.max_iov_segments_per_dto;
  maxima.max_rdma_read_iov = limits.max_iov_segments_per_rdma_read;
  maxima.max_rdma_write_iov = limits.max_iov_segments_per_rdma_write;
  maxima.max_rdma_read_in = limits.max_rdma_read_per_ep_in;
  maxima.max_rdma_read_out = limits.max_rdma_read_per_ep_out;

  const Buffer source = pair.client_side.buffer(100);
  const Buffer target = pair.server_side.buffer(100);
  uint64_t pattern = 0;
  for (const DAT_EP_ATTR& attributes : {DAT_EP_ATTR{}, netpipe, mvapich, maxima}) {
    SCOPED_TRACE(++pattern);
    const auto options = [&](const Side& side) {
      return EndpointOptions{.attributes = attributes,
                             .receives = side.evd(DAT_EVD_DTO_FLAG, 1024),
                             .requests = side.evd(DAT_EVD_DTO_FLAG, 1024)};
    };
    pair.reconnect(options(pair.client_side), options(pair.server_side));
    pair.expect_healthy();
    source.fill(pattern);
    ok(pair.client.write(source, target.remote(), 1));
    pair.client.expect_request(1);
    EXPECT_TRUE(target.holds(pattern));
    expect_empty(pair.server_side.async);
    ok(dat_ep_free(pair.client.handle));
    ok(dat_ep_free(pair.server.handle));
  }
}

// NetPIPE asks for a completion only once in 49996 sends, whatever depth it was really given.
TEST(ClientRule8, SuppressedSendsNeverFillTheQueue) {
  Pair pair;
  const Buffer client_buffer = pair.client_side.buffer(8);
  const Buffer server_buffer = pair.server_side.buffer(8);
  constexpr unsigned flags = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG;
  for (uint64_t round = 0; round < static_cast<uint64_t>(scaled(1000, 200)); ++round) {
    ok(pair.server.receive(server_buffer, round));
    ok(pair.client.send(client_buffer, round, flags));
    pair.server.expect_receive(round, 8);
  }
  expect_empty(pair.client.requests);
}

TEST(ClientRule9, ARegionIsFreedWithReceivesPostedAndAfterItsMemoryIsGone) {
  Pair pair;
  constexpr size_t size = 1U << 16U;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const Buffer gone = pair.server_side.enroll(memory, size);
  const Buffer posted = pair.server_side.buffer(size);
  ok(pair.server.receive(gone, 1));
  ok(pair.server.receive(posted, 2));
  ASSERT_EQ(munmap(memory, size), 0);
  ok(dat_lmr_free(gone.lmr));
  ok(dat_lmr_free(posted.lmr));

  // MVAPICH2 goes on like this, and BROKEN would hang it.
  ok(pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  pair.server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  ok(pair.server.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
  pair.client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  ok(dat_ep_free(pair.server.handle));
  ok(dat_evd_free(pair.server.receives));
}

TEST(ClientRule10, AWaitSurvivesAsynchronousCancellation) {
  const Side side;
  for (const unsigned streams : {unsigned{DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG}, transfer_streams}) {
    // First asleep, then on its way into and out of short waits.
    for (int round = 0; round < scaled(20, 3); ++round) {
      DAT_EVD_HANDLE evd = side.evd(streams);
      std::atomic<int> waits{0};
      Thread waiter{[&] {
        DAT_EVENT event{};
        DAT_COUNT more = 0;
        // NOLINTNEXTLINE(bugprone-posix-return,cert-pos47-c): this is what MVAPICH2 does.
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
        for (;; ++waits) dat_evd_wait(evd, round == 0 ? DAT_TIMEOUT_INFINITE : 30, 1, &event, &more);
      }};
      if (round == 0) waiter.wait_until_asleep();
      eventually([&] { return waits >= round; });
      pthread_cancel(waiter.handle());
      EXPECT_TRUE(waiter.join());
      expect_empty(evd);
      ok(dat_evd_free(evd));
    }
  }
}

TEST(ClientRule10, PostsAndDequeuesAreNoCancellationPoints) {
  Pair pair;
  const Buffer source = pair.client_side.filled(mpi_largest, 1);
  const Buffer sink = pair.server_side.buffer(mpi_largest);
  // The harness's own ways to poll and send may sleep, which is one.
  const auto dequeue = [](DAT_EVD_HANDLE evd) {
    DAT_EVENT event{};
    const Deadline deadline;
    while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS) require(!deadline.passed(), "a completion comes");
    require(status_of(event) == DAT_DTO_SUCCESS, "it is a success");
  };
  bool reached_the_end = false;
  Thread doomed{[&] {
    pthread_cancel(pthread_self());
    for (const size_t length : {size_t{8}, source.size}) {
      ok(pair.server.receive(sink, 1));
      DAT_LMR_TRIPLET segment = source.first(length).local();
      ok(dat_ep_post_send(pair.client.handle, 1, &segment, cookie(1), DAT_COMPLETION_DEFAULT_FLAG));
      dequeue(pair.server.receives);
      dequeue(pair.client.requests);
    }
    reached_the_end = true;
    pthread_testcancel();
  }};
  EXPECT_TRUE(doomed.join());
  EXPECT_TRUE(reached_the_end);
  pair.expect_healthy();
}

TEST(ClientRule11, FreeingInTheWrongOrderLeavesEverythingUsable) {
  Pair pair;
  Side& side = pair.server_side;
  const Listener listener = side.listen();
  for (DAT_EVD_HANDLE evd :
       {pair.server.receives, pair.server.requests, pair.server.connection, listener.evd}) {
    refused(dat_evd_free(evd), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
  }
  refused(dat_evd_free(side.async), DAT_INVALID_STATE);
  refused(dat_pz_free(side.pz), DAT_INVALID_STATE);
  refused(side.close(DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
  refused(dat_ep_free(&pair.server.handle), DAT_INVALID_HANDLE);  // Open MPI's slip.
  pair.expect_healthy();
  connect(pair.client_side.endpoint(), listener, side.endpoint());
}

DAPPLE_ROLE(exits_with_everything_open) {
  // Neither of these is ever destroyed.
  static Side& side = *new Side;
  static const Thread& waiter = *new Thread{[] { next_event(side.listen().evd); }};
  const Endpoint endpoint = connect_to(parent, side);
  ok(endpoint.receive(side.buffer(100), 1));
  waiter.wait_until_asleep();
  parent.await();
  ok(endpoint.send(side.filled(mpi_largest, 1), 1));
  ok(endpoint.send(side.filled(8, 2), 2));
  endpoint.expect_request(1);
  endpoint.expect_request(2);
}

TEST(ClientRule11, ExitWithEverythingOpenIsCleanAndLosesNoCompletedSend) {
  Peer peer{"exits_with_everything_open"};
  Side side;
  const Buffer sinks = side.buffer(2 * mpi_largest);
  const Endpoint endpoint = accept_from(peer, side);
  for (uint64_t id = 0; id < 3; ++id) ok(endpoint.receive(sinks.slot(id % 2, mpi_largest), id));
  peer.notify();
  peer.expect_success();
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  endpoint.expect_receive(0, mpi_largest);
  endpoint.expect_receive(1, 8);
  endpoint.expect_failed_receive(2);
  EXPECT_TRUE(sinks.first(mpi_largest).holds(1));
  EXPECT_TRUE(sinks.slice(mpi_largest, 8).holds(2));
}

// When two MVAPICH2 ranks connect to each other at once, the loser keeps the request for later.
struct CrossingRequests : testing::Test, TwoSides {
  CrossingRequests() {
    ok(winner.connect(loser_listener.address));
    ok(loser.connect(winner_listener.address));
    kept = loser_listener.next_request();
  }

  Listener winner_listener = client_side.listen();
  Listener loser_listener = server_side.listen();
  Endpoint winner = client_side.endpoint();
  Endpoint loser = server_side.endpoint();
  DAT_CR_HANDLE kept = DAT_HANDLE_NULL;
};

TEST_F(CrossingRequests, RequestSurvivesAFailedAcceptOnAConnectingEndpoint) {
  EXPECT_EQ(loser.accept(kept), DAT_RETURN{DAT_INVALID_STATE});
  ok(dat_cr_reject(winner_listener.next_request(), 0, nullptr));
  loser.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  ok(dat_ep_reset(loser.handle));
  ok(loser.accept(kept));
  loser.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  // As in Open MPI, the passive side speaks first, before the other has posted anything.
  ok(loser.send(server_side.filled(36, 1), 1));
  winner.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  ok(winner.receive(client_side.buffer(36), 1));
  winner.expect_receive(1, 36);
}

// While MVAPICH2 waits for an accept to complete it discards other events, so it may never reset the loser.
TEST_F(CrossingRequests, AnEndpointWhoseRejectionPrecededAnotherAcceptNeedsNoReset) {
  ok(dat_cr_reject(winner_listener.next_request(), 0, nullptr));
  loser.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  EXPECT_EQ(loser.accept(kept), DAT_RETURN{DAT_INVALID_STATE});

  connect(client_side.endpoint(), loser_listener, server_side.endpoint());
  ok(loser.accept(kept));
  loser.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  winner.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_delivery(client_side, winner, server_side, loser);

  // An endpoint that has been connected since is an ordinary one again.
  ok(loser.disconnect());
  loser.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  connect(client_side.endpoint(), loser_listener, server_side.endpoint());
  ok(client_side.endpoint().connect(loser_listener.address));
  EXPECT_EQ(loser.accept(loser_listener.next_request()), DAT_RETURN{DAT_INVALID_STATE});
}

}  // namespace
}  // namespace dapple::test
