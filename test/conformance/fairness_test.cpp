// A thread that streams long transfers leaves the adapter's other threads their turns.
#include <gtest/gtest.h>

#include <atomic>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class Fairness : public testing::Test, public Pair {
 protected:
  using Take = DAT_EVENT (*)(DAT_EVD_HANDLE, Where);

  void stream_writes(Take take) {
    constexpr size_t length = 1 << 20;
    constexpr int depth = 8;
    const Buffer source = client_side.buffer(length);
    const Buffer sink = server_side.buffer(length);
    for (int under_way = 0; !over; --under_way, ++writes) {
      for (; under_way < depth; ++under_way) ok(client.write(source, sink.remote(), 1));
      require(status_of(take(client.requests, {})) == DAT_DTO_SUCCESS, "the write succeeds");
    }
  }

  // All the calls share one deadline, which they miss if each waits for a gap in the stream.
  void expect_turns_beside_stream(Take take) {
    uint8_t* memory = client_side.memory(4096);
    const Thread streamer{[&] { stream_writes(take); }};
    Thread caller{[&] {  // If it throws, the stream must still be stopped.
      const Deadline deadline;
      for (int call = 0; call < scaled(60, 4); ++call) {
        const uint64_t earlier = writes;
        eventually([&] { return writes > earlier + 1; });
        ok(dat_lmr_free(client_side.enroll(memory, 4096).lmr));
        require(!deadline.passed(), "the calls get their turns");
      }
    }};
    caller.join();
    over = true;
  }

  std::atomic<bool> over{false};
  std::atomic<uint64_t> writes{0};
};

TEST_F(Fairness, RegionsComeAndGoBesideAWriterThatPolls) { expect_turns_beside_stream(poll_event); }
TEST_F(Fairness, RegionsComeAndGoBesideAWriterThatWaits) { expect_turns_beside_stream(next_event); }

}  // namespace
}  // namespace dapple::test
