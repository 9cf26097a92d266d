// A send that completed before its process posted another is the first on the EVD that gets both, whatever
// their endpoints. An RDMA adapter gives this order for nothing, and DAT 1.2's dapltest relies on it.
#include <gtest/gtest.h>

#include <array>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

class CausalOrder : public testing::Test, public TwoSides {
 protected:
  static constexpr size_t link_count = 12;
  static constexpr size_t batch_size = 60;  // They all fit in one endpoint's queue.
  static constexpr size_t longest = 140'000;

  struct Link {
    Endpoint sender;
    Endpoint receiver;
    Buffer source;
  };
  struct Message {
    const Link* link;
    size_t length;
  };

  // The sending process has two adapters.
  CausalOrder() {
    const Listener listener = server_side.listen();
    const std::array sources{client_side.filled(longest, 1), other_client_side.filled(longest, 1)};
    for (size_t index = 0; index < link_count; ++index) {
      const Side& side = index % 2 == 0 ? client_side : other_client_side;
      links.push_back({side.endpoint(), server_side.endpoint({.receives = arrivals}), sources[index % 2]});
      connect(links.back().sender, listener, links.back().receiver);
    }
  }

  // Most are short, so that many are sent between two looks of the receiver.
  std::vector<Message> post_receives(size_t count, uint32_t links_in_use = link_count) {
    constexpr std::array<size_t, 8> limits{8, 8, 48, 48, 100, 100, 5000, longest};
    std::vector<Message> batch;
    for (size_t index = 0; index < count; ++index) {
      const auto limit = static_cast<uint32_t>(limits[random.below(limits.size())]);
      batch.push_back({&links[random.below(links_in_use)], random.below(limit + 1)});
      ok(batch.back().link->receiver.receive(sink, index));
    }
    return batch;
  }

  static void send(const std::vector<Message>& batch) {
    for (const auto& [link, length] : batch) {
      ok(link->sender.send(link->source.first(length), 1));
      link->sender.expect_request(1);
    }
  }

  void expect_in_order(const std::vector<Message>& batch, DAT_EVENT (*take)(DAT_EVD_HANDLE, Where)) const {
    for (size_t index = 0; index < batch.size(); ++index) {
      const DAT_EVENT event = take(arrivals, {});
      if (cookie_of(event) != index || status_of(event) != DAT_DTO_SUCCESS)
        fail("expected message " + std::to_string(index) + ", got " + describe(event));
      require(event.event_data.dto_completion_event_data.transfered_length == batch[index].length,
              "the message has its length");
    }
  }

  Side other_client_side;
  DAT_EVD_HANDLE arrivals = server_side.evd(DAT_EVD_DTO_FLAG);
  const Buffer sink = server_side.buffer(longest);
  std::vector<Link> links;
  Random random{seed()};
};

TEST_F(CausalOrder, HoldsForPairsOnTwoEndpoints) {
  for (int round = 0; round < scaled(100, 20); ++round) {
    const std::vector<Message> batch = post_receives(2, 2);
    send(batch);
    expect_in_order(batch, next_event);
  }
}

// In every other round, the receiver has only just stopped polling.
TEST_F(CausalOrder, HoldsForABacklogOnManyEndpoints) {
  for (int round = 0; round < rounds(10, 1000); ++round) {
    const std::vector<Message> batch = post_receives(batch_size);
    for (int polls = round % 2 * 600; polls != 0; --polls) expect_empty(arrivals);
    send(batch);
    expect_in_order(batch, poll_event);
  }
}

TEST_F(CausalOrder, HoldsWhileTheReceiverPollsOrWaits) {
  for (int round = 0; round < rounds(20, 2000); ++round) {
    const std::vector<Message> batch = post_receives(batch_size);
    const Thread sender{[&] { send(batch); }};
    expect_in_order(batch, round % 2 == 0 ? poll_event : next_event);
  }
}

}  // namespace
}  // namespace dapple::test
