#include "test/shm/polled_pair.h"

#include "test/shm/copy_watch.h"

namespace dapple::test {
namespace {

DAT_SRQ_HANDLE queue_for(const Side& side, Shape shape) {
  return shape.shared_queues ? side.srq(64) : DAT_HANDLE_NULL;
}

Endpoint endpoint_for(const Side& side, Shape shape, DAT_SRQ_HANDLE queue) {
  EndpointOptions options{.srq = queue};
  options.attributes.max_request_dtos = 2 * shm::slot_count;
  if (shape.one_evd_each) options.receives = options.requests = side.evd(transfer_streams);
  return side.endpoint(options);
}

Wiretap connect_and_tap(const Endpoint& client, const Side& server_side, const Endpoint& server) {
  connect(client, server_side, server);
  return Wiretap{};
}

}  // namespace

PolledPair::PolledPair(Shape shape)
    : client_queue{queue_for(client_side, shape)},
      server_queue{queue_for(server_side, shape)},
      client{endpoint_for(client_side, shape, client_queue)},
      server{endpoint_for(server_side, shape, server_queue)},
      wire{connect_and_tap(client, server_side, server)} {
  serve_writes(client, server, writes_for_trust);
}

void PolledPair::poll_both() const {
  poll_server();
  poll_without_taking(client.requests);
}

bool PolledPair::leaves(const std::function<void()>& posts) const {
  poll_both();
  const uint32_t consumed = wire.consumed();
  const CopyWatch copies;
  posts();
  return copies.bytes() == 0 && !wire.waiting().empty() && wire.consumed() == consumed;
}

void PolledTest::insist(const std::function<bool(PolledPair&)>& attempt, Where where) {
  for (const Deadline deadline;; pair_.reset()) {
    if (!pair_) pair_ = std::make_unique<PolledPair>(shape);
    if (attempt(*pair_) || HasFailure()) return;
    require(!deadline.passed(), "the work takes the intended route", where);
  }
}

void PolledTest::insist_afresh(const std::function<bool(PolledPair&)>& attempt, Where where) {
  insist(attempt, where);
  pair_.reset();
}

void DirectTest::SetUp() {
  if (Side{}.named_attribute("DAPPLE_SHM_COPY") != "direct") GTEST_SKIP() << "copies are staged here";
}

Poller::Poller(DAT_EVD_HANDLE evd) : thread_{[this, evd] { run(evd); }} {}

void Poller::run(DAT_EVD_HANDLE evd) {
  for (Random random{~seed()}; !over_;) {
    for (uint32_t polls = random.below(4000); polls != 0 && !over_; --polls) {
      DAT_EVENT event{};
      if (dat_evd_dequeue(evd, &event) != DAT_SUCCESS) continue;
      require(status_of(event) == DAT_DTO_SUCCESS, "the message arrives");
      ++received_;
    }
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds{1U << random.below(9)};
    while (std::chrono::steady_clock::now() < end) cpu_relax();
  }
}

void Poller::expect_receives(uint64_t more, Where where) {
  expected_ += more;
  eventually([&] { return received_ == expected_; }, where);
}

}  // namespace dapple::test
