// No message is overlooked, however its link is being watched. test/models/wakeup.pml has the protocol.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include "test/shm/process.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// Enough polled messages for the link to stream, after which its sender neither fences nor rings.
void stream(const Endpoint& from, const Endpoint& to) {
  for (int message = 0; message < 1500; ++message) {
    ok(to.receive(Buffer{}, 1));
    ok(from.send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG));
    poll_event(to.receives);
    expect_empty(to.receives);
  }
}

class Streaming : public testing::Test, public Pair {
 protected:
  Streaming() {
    stream(client, server);
    ok(server.receive(sink, 2));
  }

  const Buffer source = client_side.filled(8, 1);
  const Buffer sink = server_side.buffer(8);
};

TEST_F(Streaming, ReceiverThatHasGoneToSleepIsWoken) {
  const Thread sleeper{[&] { server.expect_receive(2, 8); }};
  sleeper.wait_until_asleep();
  ok(client.send(source, 2));
}

TEST_F(Streaming, ReceiverThatStopsCallingStillGetsItsMessages) {
  for (int message = 0; message < 3; ++message) {
    ok(client.send(source, 2));
    eventually([&] { return sink.holds(1); });
    sink.clear();
    ok(server.receive(sink, 2));
  }
}

TEST_F(Streaming, CnoThatIsAttachedLaterIsTriggered) {
  DAT_CNO_HANDLE cno = server_side.cno();
  ok(dat_evd_modify_cno(server.receives, cno));
  ok(client.send(source, 2));
  DAT_EVD_HANDLE triggered = DAT_HANDLE_NULL;
  ok(dat_cno_wait(cno, patient_timeout(), &triggered));
  EXPECT_EQ(triggered, server.receives);
}

// The sender's half has been streaming too.
TEST_F(Streaming, SenderAsleepWithoutACreditIsWoken) {
  ok(client.send(source, 2));
  ok(client.send(source, 3));
  client.expect_request(2);
  const Thread sleeper{[&] { client.expect_request(3); }};
  sleeper.wait_until_asleep();
  ok(server.receive(sink, 3));
}

// Beyond eight links, idle ones cease to be polled directly, so these keep cooling and warming. Each round
// waits for its last message, so one that is overlooked stops the test.
TEST(ManyLinks, BusyOnesTakeTurnsAndNoneIsOverlooked) {
  TwoSides sides;
  DAT_EVD_HANDLE arrivals = sides.server_side.evd(DAT_EVD_DTO_FLAG);
  std::array<Endpoint, 12> senders;
  std::array<Endpoint, 12> receivers;
  for (size_t link = 0; link < senders.size(); ++link) {
    senders[link] = sides.client_side.endpoint();
    receivers[link] = sides.server_side.endpoint({.receives = arrivals});
    connect(senders[link], sides.server_side, receivers[link]);
    stream(senders[link], receivers[link]);
  }

  Random random{seed()};
  for (int round = 0; round < rounds(150, 20'000); ++round) {
    const uint32_t links = 1 + random.below((1U << senders.size()) - 1);
    const auto for_each_link = [&](const std::function<void(size_t)>& visit) {
      for (size_t link = 0; link < senders.size(); ++link) {
        if ((links >> link & 1) != 0) visit(link);
      }
    };
    for_each_link([&](size_t link) { ok(receivers[link].receive(Buffer{}, link)); });
    for (uint32_t polls = random.below(400); polls != 0; --polls) expect_empty(arrivals);
    const Thread sender{[&] {
      for_each_link([&](size_t link) { ok(senders[link].send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG)); });
    }};
    uint32_t heard = 0;
    for_each_link([&](size_t) {
      heard |= 1U << cookie_of(random.below(2) == 0 ? next_event(arrivals) : poll_event(arrivals));
    });
    ASSERT_EQ(heard, links);
  }
}

// At most 128 links stay hot, so these displace each other in every round. Each carries a write and a send.
TEST(ManyLinks, MoreBusyOnesThanCanBeHotKeepTheirOrder) {
  constexpr uint32_t link_count = 150;
  TwoSides sides;
  const EndpointOptions for_senders{.requests = sides.client_side.evd(transfer_streams, 2 * link_count)};
  DAT_EVD_HANDLE arrivals = sides.server_side.evd(DAT_EVD_DTO_FLAG, 2 * link_count);
  const Listener listener = sides.server_side.listen();
  std::vector<std::pair<Endpoint, Endpoint>> links;
  for (uint32_t link = 0; link < link_count; ++link) {
    links.emplace_back(sides.client_side.endpoint(for_senders),
                       sides.server_side.endpoint({.receives = arrivals}));
    connect(links.back().first, listener, links.back().second);
  }
  const Buffer source = sides.client_side.buffer(8 * link_count);
  const Buffer sink = sides.server_side.buffer(8 * link_count);

  Random random{seed()};
  for (uint64_t round = 1; round <= static_cast<uint64_t>(std::max(rounds(30, 3000), 6)); ++round) {
    source.fill(round);
    for (uint32_t place = 0; place < link_count; ++place) {
      std::swap(links[place], links[place + random.below(link_count - place)]);
      ok(links[place].second.receive(Buffer{}, place));
    }
    const auto send_on_each = [&] {
      for (uint32_t place = 0; place < link_count; ++place) {
        const Endpoint& sender = links[place].first;
        ok(sender.write(source.slot(place, 8), sink.slot(place, 8).remote(), 0,
                        DAT_COMPLETION_SUPPRESS_FLAG));
        ok(sender.send(Buffer{}, place));
        sender.expect_request(place);
      }
    };
    // The receiver polls or waits meanwhile, or comes to a backlog.
    expect_quiet(arrivals);
    Thread sender{send_on_each};
    if (round % 3 == 0) sender.join();
    for (uint32_t place = 0; place < link_count; ++place) {
      ASSERT_EQ(cookie_of(round % 3 == 1 ? next_event(arrivals) : poll_event(arrivals)), place);
      ASSERT_TRUE(sink.slot(place, 8).holds(round, 8 * place));
    }
  }
}

// More than an EVD has marks for.
constexpr size_t crowd_size = 4096 + 64;
constexpr size_t batch = 64;

// All on one EVD. Each has a receive posted, whose cookie is its number.
struct Crowd {
  Crowd() {
    DAT_EP_ATTR attributes = usual_attributes();
    attributes.max_recv_dtos = attributes.max_request_dtos = 2;
    for (size_t link = 0; link < crowd_size; ++link) {
      endpoints.push_back(side.endpoint(
          {.attributes = attributes, .receives = arrivals, .requests = arrivals, .connection = connections}));
      ok(endpoints.back().receive(Buffer{}, link));
    }
  }

  void await_batch() const {
    for (size_t link = 0; link < batch; ++link) expect_event(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
  }
  void signal(size_t link) const { ok(endpoints.at(link).send(Buffer{}, 0, DAT_COMPLETION_SUPPRESS_FLAG)); }
  // Returns the link that a message came on.
  [[nodiscard]] size_t hear() const {
    const DAT_EVENT event = next_event(arrivals);
    require(status_of(event) == DAT_DTO_SUCCESS, "the message arrives");
    ok(endpoints.at(cookie_of(event)).receive(Buffer{}, cookie_of(event)));
    return cookie_of(event);
  }

  Side side;
  DAT_EVD_HANDLE arrivals = side.evd(DAT_EVD_DTO_FLAG, 4 * crowd_size);
  DAT_EVD_HANDLE connections = side.evd(DAT_EVD_CONNECTION_FLAG, 2 * crowd_size);
  std::vector<Endpoint> endpoints;
};

bool allow_descriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, count);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

constexpr std::array<size_t, 6> lone_links{0, 2047, 2048, 4095, 4096, crowd_size - 1};

DAPPLE_ROLE(calling_crowd) {
  const Crowd crowd;
  const auto address = parent.get<Address>();
  for (size_t link = 0; link < crowd_size; ++link) {
    ok(crowd.endpoints[link].connect(address));
    if ((link + 1) % batch == 0) crowd.await_batch();
  }
  for (size_t echoes = 0; echoes < crowd_size + lone_links.size(); ++echoes) crowd.signal(crowd.hear());
  parent.await_close();
}

TEST(ManyLinks, ThousandsShareAnEvdAndTakeOneDescriptorEach) {
  if (!allow_descriptors(crowd_size + 256)) GTEST_SKIP() << "the hard limit on open files is too low";
  Peer peer{"calling_crowd"};
  const Crowd crowd;
  const Listener listener = crowd.side.listen();
  const size_t descriptors = descriptor_targets().size();
  peer.put(listener.address);
  for (size_t link = 0; link < crowd_size; ++link) {
    ok(crowd.endpoints[link].accept(listener.next_request()));
    if ((link + 1) % batch == 0) crowd.await_batch();
  }
  EXPECT_EQ(descriptor_targets().size(), descriptors + crowd_size);

  for (const size_t link : lone_links) {
    const Thread sleeper{[&] { EXPECT_EQ(crowd.hear(), link); }};
    sleeper.wait_until_asleep();
    crowd.signal(link);
  }
  std::vector<int> echoes(crowd_size);
  for (size_t link = 0; link < crowd_size; ++link) crowd.signal(link);
  for (size_t link = 0; link < crowd_size; ++link) ++echoes[crowd.hear()];
  EXPECT_EQ(echoes, std::vector<int>(crowd_size, 1));
  peer.expect_success();
}

}  // namespace
}  // namespace dapple::test
