// A correct program with its buffers on the heap, for valgrind to watch.
#include <gtest/gtest.h>

#include <memory>

#include "test/support/checks.h"
#include "test/support/side.h"

namespace dapple::test {
namespace {

TEST(Heap, BuffersAreWrittenOnlyByTransfers) {
  Pair pair;
  for (const size_t size : {100U, 20'000U, 300'000U}) {
    std::vector<std::unique_ptr<uint8_t[]>> blocks;
    const auto unwritten = [&](const Side& side) {
      return side.enroll(blocks.emplace_back(new uint8_t[size]).get(), size);
    };
    const Buffer source = unwritten(pair.client_side);
    const Buffer fetched = unwritten(pair.client_side);
    const Buffer written = unwritten(pair.server_side);
    const Buffer received = unwritten(pair.server_side);
    source.fill(size);

    ok(pair.server.receive(received, 1));
    ok(pair.client.write(source, written.remote(), 1));
    ok(pair.client.read(fetched, written.remote(), 2));
    ok(pair.client.send(source, 3));
    for (const uint64_t id : {1U, 2U, 3U}) pair.client.expect_request(id);
    pair.server.expect_receive(1, size);
    for (const Buffer& buffer : {source, fetched, written, received}) {
      EXPECT_TRUE(buffer.holds(size));
      ok(dat_lmr_free(buffer.lmr));
    }
  }
}

}  // namespace
}  // namespace dapple::test
