// Targets that poll. A test that plays both sides in one thread decides who gets to each slot first.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <memory>

#include "test/shm/wiretap.h"
#include "test/support/polling.h"
#include "test/support/thread.h"

namespace dapple::test {

struct Shape {
  bool shared_queues = false;
  bool one_evd_each = false;  // For receives and requests.
};

// The client has learnt to trust the server's polls.
struct PolledPair : TwoSides {
  explicit PolledPair(Shape shape = {});

  void poll_server() const { poll_without_taking(server.receives); }
  void poll_both() const;
  // Whether `posts`, made while both sides count as polling, returns with all its work left to the server.
  bool leaves(const std::function<void()>& posts) const;

  DAT_SRQ_HANDLE client_queue = DAT_HANDLE_NULL;
  DAT_SRQ_HANDLE server_queue = DAT_HANDLE_NULL;
  Endpoint client;
  Endpoint server;
  Wiretap wire;
};

// A host that pauses a test for a few milliseconds makes its sides count as absent, and work goes another
// way. So an attempt returns whether it went the intended way, and is repeated on a new pair until it has.
class PolledTest : public testing::Test {
 protected:
  void insist(const std::function<bool(PolledPair&)>& attempt, Where where = {});
  // For an attempt that spoils its pair.
  void insist_afresh(const std::function<bool(PolledPair&)>& attempt, Where where = {});

  Shape shape;

 private:
  std::unique_ptr<PolledPair> pair_;
};

// For suites whose names begin with Direct, which are left out where copies are staged.
class DirectTest : public PolledTest {
 protected:
  void SetUp() override;
};

// A thread that dequeues receives. Its pauses lie on both sides of an initiator's patience.
class Poller {
 public:
  explicit Poller(DAT_EVD_HANDLE evd);
  ~Poller() { over_ = true; }
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;

  void expect_receives(uint64_t more, Where where = {});

 private:
  void run(DAT_EVD_HANDLE evd);

  std::atomic<bool> over_{false};
  std::atomic<uint64_t> received_{0};
  uint64_t expected_ = 0;
  Thread thread_;
};

}  // namespace dapple::test
