// Small writes, and sends to a shared queue, that are left to a target that polls.
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "providers/shm/tuning.h"
#include "test/shm/copy_watch.h"
#include "test/shm/polled_pair.h"

namespace dapple::test {
namespace {

// All that fit in a slot, and some around each length at which a transfer is cut up differently.
std::vector<size_t> eager_lengths() {
  constexpr size_t fragment = shm::tuning::smallest_fragment;
  std::vector<size_t> lengths;
  for (size_t length = 1; length <= shm::small_send_size + 2 * tail_size; ++length) lengths.push_back(length);
  for (const size_t boundary : {size_t{shm::tuning::copy_step}, fragment, fragment + fragment / 4,
                                2 * fragment + fragment / 4, size_t{shm::tuning::largest_prepared}}) {
    lengths.insert(lengths.end(), {boundary - 1, boundary, boundary + 1, boundary + tail_size + 1});
  }
  lengths.push_back(shm::tuning::smallest_long_transfer - 1);
  return lengths;
}

// One for a slot, one for a single fragment, and one for several.
constexpr std::array<size_t, 3> eager_shapes{44, 1000, 3 * shm::tuning::smallest_fragment};

using EagerWrites = PolledTest;

TEST_F(EagerWrites, OfEverySizeAndAlignmentMoveExactlyTheirBytes) {
  for (const size_t length : eager_lengths()) {
    for (const size_t skew : {0U, 3U}) {
      SCOPED_TRACE(std::to_string(length) + " bytes, skewed by " + std::to_string(skew));
      insist([&](PolledPair& pair) {
        const size_t start = 64 + 2 * skew;
        const Buffer source = pair.client_side.filled(length + skew, 1).from(skew);
        const Buffer sink = pair.server_side.buffer(start + length + 64);
        const shm::Kind kind =
            length <= shm::small_write_size ? shm::Kind::small_write : shm::Kind::rdma_fragment;
        const bool left = pair.leaves([&] { ok(pair.client.write(source, sink.from(start).remote(), 1)); }) &&
                          pair.wire.newest_waiting_is(kind);
        pair.poll_server();
        EXPECT_EQ(pair.client.expect_request(1).event_data.dto_completion_event_data.transfered_length,
                  length);
        EXPECT_TRUE(sink.slice(start, length).holds(1, skew));
        EXPECT_TRUE(sink.first(start).is_clear() && sink.from(start + length).is_clear());
        return left;
      });
    }
  }
}

TEST_F(EagerWrites, LandThoughNeitherSideMakesAnotherCall) {
  for (const size_t length : eager_shapes) {
    insist_afresh([&](PolledPair& pair) {
      const Buffer source = pair.client_side.filled(length, 1);
      const Buffer sink = pair.server_side.buffer(length);
      const bool left = pair.leaves([&] { ok(pair.client.write(source, sink.remote(), 1)); });
      eventually([&] { return sink.holds(1); });
      return left;
    });
  }
}

TEST_F(EagerWrites, QueueUpBehindAFullRingAndKeepTheirOrder) {
  constexpr size_t count = 2 * shm::slot_count - 1;
  insist([&](PolledPair& pair) {
    const Buffer source = pair.client_side.filled(count + 8, 1);
    const Buffer sink = pair.server_side.buffer(count + 8);
    const Buffer word = pair.server_side.buffer(8);
    const Buffer old_value = pair.client_side.buffer(8);
    // Each write covers the start of the last. None can be taken back, because of the atomic.
    pair.poll_both();
    ok(pair.client.fetch_add(old_value, word.remote(), 1, count));
    size_t fullest = 0;
    for (size_t id = 0; id < count; ++id) {
      ok(pair.client.write(source.first(8), sink.from(count - id).remote(), id));
      if (id == shm::slot_count) fullest = pair.wire.waiting().size();
    }
    pair.poll_server();
    pair.client.expect_request(count);
    for (size_t id = 0; id < count; ++id) pair.client.expect_request(id);
    EXPECT_TRUE(sink.slice(1, 8).holds(1));
    for (size_t offset = 9; offset < sink.size; ++offset) EXPECT_TRUE(sink.slice(offset, 1).holds(1, 7));
    return fullest == shm::slot_count;
  });
}

TEST_F(EagerWrites, SucceedOnlyIfTheyAreInPlaceWhenEitherSideDisconnects) {
  for (const size_t length : eager_shapes) {
    for (const bool by_client : {true, false}) {
      insist_afresh([&](PolledPair& pair) {
        const Buffer source = pair.client_side.filled(length, 1);
        const Buffer sink = pair.server_side.buffer(length);
        const bool left = pair.leaves([&] { ok(pair.client.write(source, sink.remote(), 1)); });
        ok((by_client ? pair.client : pair.server).disconnect());
        const DAT_DTO_COMPLETION_STATUS status = status_of(next_event(pair.client.requests));
        EXPECT_TRUE(status == DAT_DTO_SUCCESS ? sink.holds(1) : status == DAT_DTO_ERR_FLUSHED);
        sink.clear();
        pair.client.expect_end();
        pair.server.expect_end();
        pair.poll_both();
        EXPECT_TRUE(status != DAT_DTO_SUCCESS || sink.is_clear());
        return left;
      });
    }
  }
}

// ---- Refusals ----

// The second of three writes is wrong, or becomes so while it is in the ring. Either side may get to it
// first.
class EagerRefusals : public PolledTest {
 protected:
  using Aim = std::function<DAT_RMR_TRIPLET(PolledPair&, const Buffer& sink)>;
  using Spoil = std::function<void(const Buffer& sink)>;

  void expect_refusal(
      const Aim& aim, const Spoil& spoil = [](const Buffer&) {}) {
    for (const size_t length : eager_shapes) {
      for (const bool server_polls : {true, false}) {
        SCOPED_TRACE(std::to_string(length) + (server_polls ? " bytes, polled" : " bytes, not polled"));
        insist_afresh([&](PolledPair& pair) { return attempt(pair, length, server_polls, aim, spoil); });
      }
    }
  }

  static bool attempt(PolledPair& pair, size_t length, bool server_polls, const Aim& aim,
                      const Spoil& spoil) {
    const Buffer source = pair.client_side.filled(length, 1);
    const Buffer sink = pair.server_side.buffer(length);
    const Buffer others = pair.server_side.buffer(16);
    const DAT_RMR_TRIPLET target = aim(pair, sink);
    const bool left = pair.leaves([&] {
      ok(pair.client.write(source.first(8), others.remote(), 1));
      ok(pair.client.write(source, target, 2, DAT_COMPLETION_SUPPRESS_FLAG));
      ok(pair.client.write(source.first(8), others.from(8).remote(), 3));
    });
    spoil(sink);
    if (!left || !others.is_clear()) return false;

    if (server_polls) pair.poll_server();
    pair.client.expect_request(1);
    pair.client.expect_request(2, DAT_DTO_ERR_REMOTE_ACCESS);
    pair.client.expect_request(3, DAT_DTO_ERR_FLUSHED);
    pair.client.expect_end();
    pair.server.expect_end();
    EXPECT_TRUE(others.first(8).holds(1) && others.from(8).is_clear() && sink.is_clear());
    return true;
  }

  static DAT_RMR_TRIPLET whole(PolledPair& /*pair*/, const Buffer& sink) { return sink.remote(); }
};

TEST_F(EagerRefusals, KeyThatWasFreedBeforeThePost) {
  expect_refusal([](PolledPair&, const Buffer& sink) {
    ok(dat_lmr_free(sink.lmr));
    return sink.remote();
  });
}

TEST_F(EagerRefusals, OneByteBeyondTheRegion) {
  expect_refusal([](PolledPair&, const Buffer& sink) { return sink.from(1).remote(); });
}

TEST_F(EagerRefusals, RegionWithoutTheRight) {
  expect_refusal([](PolledPair& pair, const Buffer& sink) {
    return pair.server_side.enroll(sink.data, sink.size, local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG)
        .remote();
  });
}

TEST_F(EagerRefusals, RegionOfAnotherZone) {
  expect_refusal([](PolledPair& pair, const Buffer& sink) {
    return pair.server_side.enroll(sink.data, sink.size, all_rights, pair.server_side.zone()).remote();
  });
}

TEST_F(EagerRefusals, RegionThatIsFreedAfterThePost) {
  expect_refusal(whole, [](const Buffer& sink) { ok(dat_lmr_free(sink.lmr)); });
}

TEST_F(EagerRefusals, WindowThatIsFreedAfterThePost) {
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  const auto bind = [&](PolledPair& pair, const Buffer& sink) {
    rmr = pair.server_side.rmr();
    const DAT_RMR_TRIPLET window = pair.server.bind(rmr, sink, remote_rights, 1);
    pair.server.expect_request(1);
    return window;
  };
  expect_refusal(bind, [&](const Buffer&) { ok(dat_rmr_free(rmr)); });
}

TEST_F(EagerRefusals, MemoryThatCannotBeWritten) {
  expect_refusal([](PolledPair&, const Buffer& sink) {
    require(mprotect(sink.data, sink.size, PROT_READ) == 0, "memory can be protected");
    return sink.remote();
  });
}

// ---- Taking back ----

using DirectTakeBack = DirectTest;

TEST_F(DirectTakeBack, PutsWritesInPlaceAndTheTargetDoesNotRepeatThem) {
  constexpr size_t stride = eager_shapes.back();
  constexpr size_t count = 2 * eager_shapes.size();
  for (const auto take : {poll_event, next_event}) {
    insist_afresh([&](PolledPair& pair) {
      const Buffer source = pair.client_side.filled(stride, 1);
      const Buffer sink = pair.server_side.buffer(count * stride);
      const auto place = [&](size_t id) {
        return sink.slice(id * stride, eager_shapes[id % eager_shapes.size()]);
      };
      const bool left = pair.leaves([&] {
        for (size_t id = 0; id < count; ++id)
          ok(pair.client.write(source.first(place(id).size), place(id).remote(), id));
      });

      const CopyWatch copies;
      size_t total = 0;
      for (size_t id = 0; id < count; total += place(id++).size) {
        const DAT_EVENT event = take(pair.client.requests, {});
        EXPECT_TRUE(cookie_of(event) == id && status_of(event) == DAT_DTO_SUCCESS && place(id).holds(1))
            << id;
        place(id).clear();
      }
      const bool taken_back = left && copies.bytes() == total && !pair.wire.waiting().empty();
      pair.poll_server();
      EXPECT_TRUE(pair.wire.waiting().empty() && sink.is_clear());
      return taken_back;
    });
  }
}

TEST_F(DirectTakeBack, HoldsBackALaterSendUntilTheWriteHasLanded) {
  for (const size_t length : eager_shapes) {
    insist_afresh([&](PolledPair& pair) {
      const Buffer source = pair.client_side.filled(length, 1);
      const Buffer sink = pair.server_side.buffer(length);
      const Buffer message = pair.server_side.buffer(8);
      ok(pair.server.receive(message, 1));
      const bool left = pair.leaves([&] {
        ok(pair.client.write(source, sink.remote(), 1));
        ok(pair.client.send(source.first(8), 2));
      });

      bool interrupted = false;
      const CopyWatch copies{[&] {
        if (sink.holds(1) || std::exchange(interrupted, true)) return;
        pair.poll_server();
        EXPECT_TRUE(message.is_clear() && !sink.holds(1));
      }};
      pair.client.expect_request(1);
      pair.server.expect_receive(1, 8);
      EXPECT_TRUE(sink.holds(1) && message.holds(1));
      pair.client.expect_request(2);
      return left && interrupted;
    });
  }
}

// ---- Order ----

// Sends and writes of any length, to places that overlap, so that what is left shows their order.
class Overlapping {
 public:
  Overlapping(TwoSides& sides, const Endpoint& client, const Endpoint& server)
      : client_{client},
        server_{server},
        source_{sides.client_side.filled(2 * longest, 1)},
        sink_{sides.server_side.buffer(2 * longest)} {}

  // Returns the number of sends. The last piece is a write, so everything is in place when it completes.
  uint64_t play(Random& random, const std::function<void()>& before_each_post) const {
    constexpr std::array<uint32_t, 8> limits{
        8,      48, shm::small_send_size, shm::small_send_size, 200, 200, 2 * shm::tuning::smallest_fragment,
        longest};
    std::vector<Piece> pieces(1 + random.below(24));
    uint64_t sends = 0;
    for (Piece& piece : pieces) {
      piece.length = 1 + random.below(limits[random.below(limits.size())]);
      piece.from = random.below(longest);
      piece.to = random.below(3) * (longest / 4) + random.below(16);
      piece.is_send = random.below(4) == 0 && &piece != &pieces.back();
      if (piece.is_send) ok(server_.receive(sink_.slice(piece.to, piece.length), sends++));
    }
    for (const Piece& piece : pieces) {
      before_each_post();
      const Buffer data = source_.slice(piece.from, piece.length);
      const unsigned flags = &piece != &pieces.back() ? DAT_COMPLETION_SUPPRESS_FLAG : 0;
      ok(piece.is_send ? client_.send(data, 1, flags)
                       : client_.write(data, sink_.from(piece.to).remote(), 1, flags));
    }
    require(status_of(poll_event(client_.requests)) == DAT_DTO_SUCCESS, "the work succeeds");
    expect_the_last_on_top(pieces);
    return sends;
  }

 private:
  static constexpr uint32_t longest = shm::tuning::smallest_direct_send * 3 / 2;

  struct Piece {
    size_t from;
    size_t to;
    size_t length;
    bool is_send;
  };

  void expect_the_last_on_top(const std::vector<Piece>& pieces) const {
    std::set<size_t> edges;
    for (const Piece& piece : pieces) edges.insert({piece.to, piece.to + piece.length});
    for (auto edge = edges.begin(); std::next(edge) != edges.end(); ++edge) {
      const auto top = std::find_if(pieces.rbegin(), pieces.rend(), [&](const Piece& piece) {
        return piece.to <= *edge && *edge < piece.to + piece.length;
      });
      require(top == pieces.rend() ||
                  sink_.slice(*edge, *std::next(edge) - *edge).holds(1, top->from + *edge - top->to),
              "later work lands on top of earlier work");
    }
  }

  Endpoint client_;
  Endpoint server_;
  Buffer source_;
  Buffer sink_;
};

TEST(MixedRoutes, KeepTheirOrderWhicheverSideGetsToEachSlot) {
  Random random{seed()};
  for (int round = 0; round < rounds(20, 4000); ++round) {
    PolledPair pair;
    const Overlapping work{pair, pair.client, pair.server};
    pair.poll_both();
    work.play(random, [&] {
      if (random.below(4) == 0) pair.poll_server();
      if (random.below(4) == 0)
        poll_without_taking(pair.client.requests, static_cast<int>(random.below(400)));
    });
  }
}

TEST(MixedRoutes, KeepTheirOrderWhileTheTargetPollsAndPauses) {
  PolledPair pair;
  const Overlapping work{pair, pair.client, pair.server};
  Poller poller{pair.server.receives};
  Random random{seed()};
  for (int round = 0; round < rounds(200, 100'000); ++round) poller.expect_receives(work.play(random, [] {}));
}

// ---- Shared queues ----

void offer(DAT_SRQ_HANDLE queue, const Buffer& buffer) {
  DAT_LMR_TRIPLET segment = buffer.local();
  ok(dat_srq_post_recv(queue, 1, &segment, cookie(1)));
}

class PolledSharedQueue : public PolledTest {
 protected:
  PolledSharedQueue() { shape.shared_queues = true; }
};

TEST_F(PolledSharedQueue, TakesMessagesOfEverySize) {
  for (const size_t length : eager_lengths()) {
    SCOPED_TRACE(length);
    insist([&](PolledPair& pair) {
      const Buffer source = pair.client_side.filled(length, 1);
      const Buffer sink = pair.server_side.buffer(length + 64);
      offer(pair.server_queue, sink);
      const bool left = pair.leaves([&] { ok(pair.client.send(source, 1)); });
      pair.server.expect_receive(1, length);
      pair.client.expect_request(1);
      EXPECT_TRUE(sink.first(length).holds(1) && sink.from(length).is_clear());
      return left;
    });
  }
}

TEST_F(PolledSharedQueue, WriteIsNotTakenBackPastASendThatWaitsForABuffer) {
  insist([&](PolledPair& pair) {
    const Buffer source = pair.client_side.filled(16, 1);
    const Buffer sink = pair.server_side.buffer(16);
    const bool left = pair.leaves([&] {
      ok(pair.client.send(source, 1));
      ok(pair.client.write(source.from(8), sink.remote(), 2));
    });
    const bool has_ticket = pair.wire.newest_waiting_is(shm::Kind::small_write);
    pair.poll_server();
    expect_quiet(pair.client.requests);
    EXPECT_TRUE(sink.is_clear());

    offer(pair.server_queue, sink);
    pair.client.expect_request(1);
    pair.client.expect_request(2);
    EXPECT_TRUE(sink.first(8).holds(1, 8) && sink.from(8).holds(1, 8));
    pair.server.expect_receive(1, 16);
    return left && has_ticket;
  });
}

// ---- Answers ----

// Counts of consumed slots ride on the answers, in a place that depends on the kind of slot and of queue.
// There are enough rounds for the links to stream.
void expect_completions_before_answers(Shape shape) {
  PolledPair pair{shape};
  const std::array ends{pair.client, pair.server};
  const std::array queues{pair.client_queue, pair.server_queue};
  const std::array sources{pair.client_side.buffer(8), pair.server_side.buffer(8)};
  const std::array sinks{pair.client_side.buffer(8), pair.server_side.buffer(8)};
  const auto expect_next = [&](size_t side, DAT_DTOS operation) {
    const DAT_EVENT event = poll_event(ends[side].receives);
    if (status_of(event) != DAT_DTO_SUCCESS ||
        event.event_data.dto_completion_event_data.operation != operation)
      fail("out of order: " + describe(event));
  };

  Random random{seed()};
  std::optional<DAT_DTOS> unanswered;
  for (uint64_t round = 1; round <= 3 * exchanges_for_streaming; ++round) {
    const size_t from = round % 2;
    const size_t to = 1 - from;
    const bool sends = random.below(2) == 0;
    if (sends) shape.shared_queues ? offer(queues[to], sinks[to]) : ok(ends[to].receive(sinks[to], 1));
    sources[from].set_word(round);
    ok(sends ? ends[from].send(sources[from], round)
             : ends[from].write(sources[from], sinks[to].remote(), round));
    eventually([&] {
      poll_without_taking(ends[to].receives);
      return sinks[to].word() == round;
    });
    if (unanswered) expect_next(to, *unanswered);
    if (sends) expect_next(to, DAT_DTO_RECEIVE);
    unanswered = sends ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE;
  }
}

TEST(Answers, FollowTheCompletionOfTheirRequest) {
  expect_completions_before_answers({.one_evd_each = true});
}

TEST(Answers, FollowTheCompletionOfTheirRequestThroughSharedQueues) {
  expect_completions_before_answers({.shared_queues = true, .one_evd_each = true});
}

}  // namespace
}  // namespace dapple::test
