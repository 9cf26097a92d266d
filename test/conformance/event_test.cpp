// Event dispatchers and notification objects.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <deque>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

DAT_RETURN post(DAT_EVD_HANDLE evd, uintptr_t value) {
  DAT_EVENT event{};
  event.event_number = DAT_SOFTWARE_EVENT;
  event.event_data.software_event_data.pointer = reinterpret_cast<void*>(value);
  return dat_evd_post_se(evd, &event);
}

uintptr_t value_of(const DAT_EVENT& event) {
  return reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer);
}

uintptr_t take(DAT_EVD_HANDLE evd, Where where = {}) {
  return value_of(expect_event(evd, DAT_SOFTWARE_EVENT, where));
}

DAT_EVD_PARAM query(DAT_EVD_HANDLE evd, Where where = {}) {
  DAT_EVD_PARAM parameters{};
  ok(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters), where);
  return parameters;
}

struct Wait {
  DAT_RETURN code = DAT_SUCCESS;
  DAT_EVENT event{};
  DAT_COUNT more = -1;
};

Wait wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold = 1) {
  Wait result;
  result.code = dat_evd_wait(evd, timeout, threshold, &result.event, &result.more);
  return result;
}

// A thread that is asleep in dat_evd_wait once this is constructed.
class Waiter {
 public:
  explicit Waiter(DAT_EVD_HANDLE evd, DAT_COUNT threshold = 1, Where where = {})
      : thread_{[this, evd, threshold] { result_ = wait(evd, patient_timeout(), threshold); }} {
    thread_.wait_until_asleep(where);
  }

  void expect_still_waiting(Where where = {}) const { thread_.wait_until_asleep(where); }
  Wait result() {
    thread_.join();
    return result_;
  }

 private:
  Wait result_;
  Thread thread_;
};

class Events : public testing::Test, public Side {
 protected:
  DAT_EVD_HANDLE queue = evd(DAT_EVD_SOFTWARE_FLAG, 8);
  // Waits on an EVD with transfers may sleep in another way, so some tests cover both.
  std::array<DAT_EVD_HANDLE, 2> both_kinds{queue, evd(DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG, 8)};
};

TEST_F(Events, NewEvdIsEnabledWaitableAndLargeEnough) {
  const DAT_EVD_PARAM found = query(queue);
  EXPECT_EQ(found.ia_handle, ia);
  EXPECT_GE(found.evd_qlen, 8);
  EXPECT_EQ(found.evd_state & 0xF, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
  EXPECT_EQ(found.cno_handle, DAT_HANDLE_NULL);
  EXPECT_EQ(found.evd_flags, DAT_EVD_SOFTWARE_FLAG);
  ok(dat_evd_disable(queue));
  ok(dat_evd_set_unwaitable(queue));
  EXPECT_EQ(query(queue).evd_state & 0xF, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
}

TEST_F(Events, EveryMixOfStreamsIsAllowed) {
  for (const auto& row : provider.evd_stream_merging_supported) {
    for (const DAT_BOOLEAN supported : row) EXPECT_EQ(supported, DAT_TRUE);
  }
  for (unsigned mix = 1; mix < 64; ++mix) ok(dat_evd_free(evd((mix & 1U) | ((mix >> 1U) << 4U), 1)));
}

TEST_F(Events, BadArgumentsAreRefused) {
  DAT_EVD_HANDLE made = DAT_HANDLE_NULL;
  for (const DAT_COUNT length : {0, -1}) {
    bad_argument(dat_evd_create(ia, length, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &made), 2);
    bad_argument(dat_evd_resize(queue, length), 2);
  }
  ASSERT_LT(limits.max_evd_qlen, INT32_MAX);
  for (const DAT_COUNT length : {limits.max_evd_qlen + 1, INT32_MAX}) {
    refused(dat_evd_create(ia, length, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &made), DAT_INSUFFICIENT_RESOURCES);
    refused(dat_evd_resize(queue, length), DAT_INSUFFICIENT_RESOURCES);
  }
  bad_argument(dat_evd_create(ia, 8, DAT_HANDLE_NULL, as<DAT_EVD_FLAGS>(0x2), &made), 4);
  EXPECT_EQ(made, DAT_HANDLE_NULL);

  for (const DAT_COUNT threshold : {0, -1, query(queue).evd_qlen + 1})
    bad_argument(wait(queue, 0, threshold).code, 3);
  refused(post(evd(DAT_EVD_CONNECTION_FLAG), 1), DAT_INVALID_PARAMETER);
  DAT_EVENT forged{};
  forged.event_number = DAT_CONNECTION_EVENT_BROKEN;
  refused(dat_evd_post_se(queue, &forged), DAT_INVALID_PARAMETER);
  expect_empty(queue);
}

// dtest compares these with ==.
TEST_F(Events, EmptyAndExpiredHaveStocksExactCodes) {
  DAT_EVENT event{};
  for (const unsigned streams : {DAT_EVD_DTO_FLAG, DAT_EVD_RMR_BIND_FLAG}) {
    EXPECT_EQ(dat_evd_dequeue(evd(streams), &event), DAT_RETURN{DAT_QUEUE_EMPTY});
    EXPECT_EQ(wait(evd(streams), 1).code, DAT_RETURN{DAT_TIMEOUT_EXPIRED});
  }
  DAT_CNO_HANDLE notifier = cno();
  refused(dat_evd_dequeue(queue, &event), DAT_QUEUE_EMPTY, DAT_NO_SUBTYPE);
  refused(wait(queue, 1).code, DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
  refused(wait(evd(DAT_EVD_DTO_FLAG, 8, notifier), 1).code, DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
  DAT_EVD_HANDLE hint = queue;
  EXPECT_EQ(dat_cno_wait(notifier, 1, &hint), DAT_RETURN{DAT_QUEUE_EMPTY});
  EXPECT_EQ(hint, DAT_HANDLE_NULL);
}

TEST_F(Events, FullQueueRefusesSoftwareEventsAndKeepsTheRest) {
  const auto capacity = static_cast<uintptr_t>(query(queue).evd_qlen);
  for (uintptr_t value = 0; value < capacity; ++value) ok(post(queue, value));
  refused(post(queue, capacity), DAT_QUEUE_FULL);
  expect_empty(async);
  for (uintptr_t value = 0; value < capacity; ++value) EXPECT_EQ(take(queue), value);
  ok(post(queue, 1));
  ok(dat_evd_free(queue));  // Queued events are dropped.
}

TEST_F(Events, WaitReturnsOneEventOnceTheThresholdIsMet) {
  for (DAT_EVD_HANDLE handle : both_kinds) {
    ok(post(handle, 1));
    for (const DAT_TIMEOUT timeout : {0U, 1U, 1500U}) {
      const auto start = std::chrono::steady_clock::now();
      const Wait expired = wait(handle, timeout, 3);
      EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::microseconds{timeout});
      refused(expired.code, DAT_TIMEOUT_EXPIRED);
      EXPECT_EQ(expired.more, 1);
    }
    Waiter waiter{handle, 3};
    ok(post(handle, 2));
    waiter.expect_still_waiting();
    ok(post(handle, 3));
    const Wait woken = waiter.result();
    ok(woken.code);
    EXPECT_EQ(value_of(woken.event), 1U);
    EXPECT_EQ(woken.event.evd_handle, handle);
    EXPECT_EQ(woken.more, 2);
    EXPECT_EQ(wait(handle, 0, 2).more, 1);
  }
}

TEST_F(Events, OneWaiterExcludesOtherWaitsAndDequeues) {
  for (DAT_EVD_HANDLE handle : both_kinds) {
    Waiter waiter{handle};
    DAT_EVENT event{};
    refused(wait(handle, 0).code, DAT_INVALID_STATE);
    refused(dat_evd_dequeue(handle, &event), DAT_INVALID_STATE);
    ok(dat_evd_resize(handle, 100));
    ok(post(handle, 1));
    ok(waiter.result().code);
  }
}

TEST_F(Events, UnwaitableReleasesAndRefusesWaiters) {
  for (DAT_EVD_HANDLE handle : both_kinds) {
    Waiter waiter{handle};
    ok(dat_evd_set_unwaitable(handle));
    ok(dat_evd_clear_unwaitable(handle));
    refused(waiter.result().code, DAT_INVALID_STATE);

    ok(dat_evd_set_unwaitable(handle));
    ok(post(handle, 1));
    ok(post(handle, 2));
    refused(wait(handle, 0).code, DAT_INVALID_STATE);
    EXPECT_EQ(value_of(poll_event(handle)), 1U);
    ok(dat_evd_clear_unwaitable(handle));
    EXPECT_EQ(take(handle), 2U);
  }
}

TEST_F(Events, FreeingAnEvdAbortsItsWaiter) {
  for (DAT_EVD_HANDLE handle : both_kinds) {
    Waiter waiter{handle};
    ok(dat_evd_free(handle));
    refused(waiter.result().code, DAT_ABORT);
  }
}

TEST_F(Events, ResizeKeepsEventsAndRefusesToDropAny) {
  for (uintptr_t value = 0; value < 8; ++value) ok(post(queue, value));
  for (uintptr_t value = 0; value < 3; ++value) {  // The ring wraps.
    EXPECT_EQ(take(queue), value);
    ok(post(queue, value + 8));
  }
  const DAT_RETURN shrunk = dat_evd_resize(queue, 1);
  if (shrunk != DAT_SUCCESS) refused(shrunk, DAT_INVALID_STATE);
  ok(dat_evd_resize(queue, 300));
  EXPECT_GE(query(queue).evd_qlen, 300);
  for (uintptr_t value = 11; value < 303; ++value) ok(post(queue, value));
  for (uintptr_t value = 3; value < 303; ++value) ASSERT_EQ(take(queue), value);
  ok(dat_evd_resize(queue, 1));
}

TEST_F(Events, ConcurrentDequeuersEachGetDifferentEvents) {
  const auto count = static_cast<uintptr_t>(scaled(5000, 200));
  ok(dat_evd_resize(queue, 1024));
  std::vector<std::atomic<int>> seen(count);
  std::atomic<uintptr_t> taken{0};
  std::deque<Thread> dequeuers;
  for (int thread = 0; thread < 3; ++thread) {
    dequeuers.emplace_back([&] {
      eventually([&] {
        for (DAT_EVENT event{}; dat_evd_dequeue(queue, &event) == DAT_SUCCESS; ++taken)
          ++seen.at(value_of(event));
        return taken >= count;
      });
    });
  }
  for (uintptr_t value = 0; value < count; ++value)
    eventually([&] { return post(queue, value) == DAT_SUCCESS; });
  dequeuers.clear();
  for (const std::atomic<int>& times : seen) ASSERT_EQ(times, 1);
}

class TransferEvents : public testing::Test, public Pair {};

TEST_F(TransferEvents, ThresholdCountsCompletions) {
  for (uint64_t id = 0; id < 3; ++id) ok(server.receive(Buffer{}, id));
  Waiter waiter{server.receives, 3};
  for (uint64_t id = 0; id < 2; ++id) {
    ok(client.send(Buffer{}, id));
    client.expect_request(id);
  }
  waiter.expect_still_waiting();
  ok(client.send(Buffer{}, 2));
  const Wait woken = waiter.result();
  ok(woken.code);
  EXPECT_EQ(describe(woken.event), "DTO_COMPLETION of 0, SUCCESS");
  EXPECT_EQ(woken.more, 2);
}

TEST_F(TransferEvents, SleepersAreWokenByCompletionsAndFlushes) {
  const Buffer source = client_side.filled(100'000, 1);
  const Buffer sink = server_side.buffer(100'000);
  for (const size_t size : {size_t{8}, source.size}) {
    ok(client.send(source.first(size), 1));
    Waiter sender{client.requests};
    Waiter receiver{server.receives};
    ok(server.receive(sink, 2));
    EXPECT_EQ(describe(sender.result().event), "DTO_COMPLETION of 1, SUCCESS");
    EXPECT_EQ(describe(receiver.result().event), "DTO_COMPLETION of 2, SUCCESS");
  }
  ok(server.receive(sink, 3));
  Waiter receiver{server.receives};
  ok(client.disconnect());
  EXPECT_EQ(describe(receiver.result().event), "DTO_COMPLETION of 3, FLUSHED");
}

// The answers come after delays on both sides of the time for which a wait spins.
TEST_F(TransferEvents, NoWakeUpIsLost) {
  const auto count = static_cast<uint64_t>(scaled(1000, 30));
  const auto play = [count](const Endpoint& endpoint, bool serves) {
    Random random{seed() + (serves ? 1 : 0)};
    for (uint64_t id = 0; id < count; ++id) {
      ok(endpoint.receive(Buffer{}, id));
      if (!serves) endpoint.expect_receive(id, 0);
      const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds{random.below(120)};
      while (std::chrono::steady_clock::now() < until) {
      }
      ok(endpoint.send(Buffer{}, id));
      endpoint.expect_request(id);
      if (serves) endpoint.expect_receive(id, 0);
    }
  };
  const Thread other{[&] { play(server, false); }};
  play(client, true);
}

TEST_F(TransferEvents, ResizeUnderLoadLosesNothing) {
  const auto count = static_cast<uint64_t>(scaled(2000, 100));
  std::atomic<bool> done{false};
  const Thread resizer{[&] {
    const Deadline deadline;
    for (Random random{seed()}; !done && !deadline.passed(); sched_yield()) {
      const DAT_RETURN code = dat_evd_resize(server.receives, static_cast<DAT_COUNT>(1 + random.below(500)));
      if (code != DAT_SUCCESS) refused(code, DAT_INVALID_STATE);
    }
  }};
  for (uint64_t batch = 0; batch < count; batch += 50) {
    for (uint64_t id = batch; id < batch + 50; ++id) {
      ok(server.receive(Buffer{}, id));
      ok(client.send(Buffer{}, id));
    }
    for (uint64_t id = batch; id < batch + 50; ++id) {
      server.expect_receive(id, 0);
      client.expect_request(id);
    }
  }
  done = true;
}

TEST_F(TransferEvents, CompletionsOutnumberingTheEvdAreAllDelivered) {
  reconnect({.requests = client_side.evd(DAT_EVD_DTO_FLAG, 1)},
            {.receives = server_side.evd(DAT_EVD_DTO_FLAG, 1)});
  for (uint64_t id = 0; id < 60; ++id) ok(server.receive(Buffer{}, id));
  for (uint64_t id = 0; id < 30; ++id) ok(client.send(Buffer{}, id));
  for (uint64_t id = 0; id < 30; ++id) client.expect_request(id);
  ok(client.disconnect());
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  for (uint64_t id = 0; id < 30; ++id) server.expect_receive(id, 0);
  for (uint64_t id = 30; id < 60; ++id) server.expect_failed_receive(id);
  expect_empty(server_side.async);
  expect_empty(client_side.async);
}

TEST_F(TransferEvents, EvdThatIsNeverEmptiedRefusesPostsRatherThanGrowForEver) {
  reconnect({.requests = client_side.evd(DAT_EVD_DTO_FLAG, 1)});
  ok(client.disconnect());
  uint64_t flushed = 0;
  DAT_RETURN code = DAT_SUCCESS;
  while (flushed < 100'000 && (code = client.send(Buffer{}, flushed)) == DAT_SUCCESS) ++flushed;
  refused(code, DAT_INSUFFICIENT_RESOURCES);
  EXPECT_EQ(flushed, 1 + 65'536U);
  client.expect_request(0, DAT_DTO_ERR_FLUSHED);
  ok(client.send(Buffer{}, flushed));
}

TEST_F(TransferEvents, OverflowIsReportedOnceAndLosesNothing) {
  DAT_EVD_HANDLE narrow = client_side.evd(DAT_EVD_CONNECTION_FLAG, 1);
  const DAT_COUNT count = query(narrow).evd_qlen + 2;
  ASSERT_LE(count, 70);
  const Listener listener = server_side.listen();
  for (DAT_COUNT made = 0; made < count; ++made) {
    const Endpoint endpoint = client_side.endpoint({.connection = narrow});
    ok(endpoint.connect(listener.address));
    ok(endpoint.disconnect());
    eventually([&] { return endpoint.state() == DAT_EP_STATE_DISCONNECTED; });
  }
  const DAT_EVENT overflow = expect_event(client_side.async, DAT_ASYNC_ERROR_EVD_OVERFLOW);
  EXPECT_EQ(overflow.event_data.asynch_error_event_data.dat_handle, narrow);
  EXPECT_EQ(overflow.event_data.asynch_error_event_data.reason, DAT_EVD_OVERFLOW_ERROR);
  expect_empty(client_side.async);
  for (DAT_COUNT seen = 0; seen < count; ++seen) expect_event(narrow, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(TransferEvents, OneEvdCarriesEveryStream) {
  DAT_EVD_HANDLE all = server_side.evd(DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG);
  client = client_side.endpoint();
  server = server_side.endpoint({.receives = all, .requests = all, .connection = all});
  connect(client, server_side.listen(DAT_PSP_CONSUMER_FLAG, all), server);
  expect_healthy();
  server.bind(server_side.rmr(), server_side.buffer(64), remote_rights, 1);
  expect_event(all, DAT_RMR_BIND_COMPLETION_EVENT);
  ok(post(all, 5));
  EXPECT_EQ(take(all), 5U);
  Waiter waiter{all};
  ok(client.disconnect());
  EXPECT_EQ(describe(waiter.result().event), "DISCONNECTED");
}

// The EVD that triggered, or null if none has.
DAT_EVD_HANDLE trigger_of(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, Where where = {}) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_cno_wait(cno, timeout, &evd);
  if (!has_type(code, DAT_QUEUE_EMPTY)) ok(code, where);
  return evd;
}

bool is_readable(int fd, int milliseconds) {
  pollfd watched{fd, POLLIN, 0};
  return poll(&watched, 1, milliseconds) == 1;
}

class Notification : public testing::Test, public Side {
 protected:
  DAT_CNO_HANDLE notifier = cno();
  DAT_EVD_HANDLE queue = evd(DAT_EVD_SOFTWARE_FLAG, 16, notifier);
};

TEST_F(Notification, TriggerIsOneStickyBitAndRemovesNoEvent) {
  EXPECT_EQ(query(queue).cno_handle, notifier);
  EXPECT_EQ(trigger_of(notifier, moment), DAT_HANDLE_NULL);
  ok(post(queue, 1));
  ok(post(queue, 2));
  EXPECT_EQ(trigger_of(notifier, 0), queue);
  EXPECT_EQ(trigger_of(notifier, 0), DAT_HANDLE_NULL);
  EXPECT_EQ(take(queue), 1U);
  ok(post(queue, 3));  // The EVD need not have been empty.
  EXPECT_EQ(trigger_of(notifier, 0), queue);
}

TEST_F(Notification, OnlyEnabledAttachedEvdsWithoutAWaiterTrigger) {
  ok(dat_evd_disable(queue));
  ok(dat_evd_disable(queue));
  ok(post(queue, 1));
  ok(dat_evd_enable(queue));
  ok(dat_evd_enable(queue));
  EXPECT_EQ(trigger_of(notifier, 0), DAT_HANDLE_NULL);
  take(queue);

  Waiter waiter{queue};
  ok(post(queue, 2));
  ok(waiter.result().code);
  EXPECT_EQ(trigger_of(notifier, 0), DAT_HANDLE_NULL);

  ok(dat_evd_set_unwaitable(queue));
  ok(post(queue, 3));
  EXPECT_EQ(trigger_of(notifier, 0), queue);

  DAT_CNO_HANDLE other = cno();
  refused(dat_cno_free(notifier), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE);
  ok(dat_evd_modify_cno(queue, other));
  ok(dat_cno_free(notifier));
  ok(post(queue, 4));
  EXPECT_EQ(trigger_of(other, 0), queue);
  ok(dat_evd_modify_cno(queue, DAT_HANDLE_NULL));
  ok(post(queue, 5));
  EXPECT_EQ(trigger_of(other, 0), DAT_HANDLE_NULL);
  ok(dat_cno_free(other));
}

TEST_F(Notification, EachTriggerReleasesOneOfSeveralWaiters) {
  std::atomic<int> released{0};
  std::deque<Thread> waiters;
  for (int count = 0; count < 3; ++count) {
    waiters.emplace_back([&] {
      EXPECT_EQ(trigger_of(notifier, patient_timeout()), queue);
      ++released;
    });
    waiters.back().wait_until_asleep();
  }
  for (int count = 1; count <= 3; ++count) {
    ok(post(queue, 0));
    eventually([&] { return released >= count; });
    EXPECT_EQ(trigger_of(notifier, moment), DAT_HANDLE_NULL);
    EXPECT_EQ(released, count);
  }
}

TEST_F(Notification, FreeingTheLastEvdReleasesAllWaiters) {
  DAT_EVD_HANDLE second = evd(DAT_EVD_DTO_FLAG, 16, notifier);
  std::deque<Thread> waiters;
  for (int count = 0; count < 2; ++count) {
    waiters.emplace_back([&] {
      DAT_EVD_HANDLE hint = queue;
      ok(dat_cno_wait(notifier, patient_timeout(), &hint));
      EXPECT_EQ(hint, DAT_HANDLE_NULL);
    });
    waiters.back().wait_until_asleep();
  }
  ok(dat_evd_free(second));
  waiters.front().wait_until_asleep();
  ok(dat_evd_free(queue));
  waiters.clear();
  ok(dat_cno_free(notifier));
}

TEST_F(Notification, AWaiterKeepsItFromBeingFreed) {
  DAT_CNO_HANDLE lonely = cno();
  const Thread waiter{[&] { EXPECT_NE(trigger_of(lonely, patient_timeout()), DAT_HANDLE_NULL); }};
  waiter.wait_until_asleep();
  refused(dat_cno_free(lonely), DAT_INVALID_STATE);
  ok(post(evd(DAT_EVD_SOFTWARE_FLAG, 1, lonely), 0));
}

// Counts its calls and, if `cno` is set, empties the EVD and arms itself again.
struct Agent {
  [[nodiscard]] DAT_OS_WAIT_PROXY_AGENT proxy() { return {this, called}; }

  static void called(void* self, DAT_EVD_HANDLE evd) {
    Agent& agent = *static_cast<Agent*>(self);
    agent.last = evd;
    if (agent.cno != DAT_HANDLE_NULL && evd != DAT_HANDLE_NULL) {
      for (DAT_EVENT event{}; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;) ++agent.events;
      refused(dat_cno_modify_agent(agent.cno, agent.proxy()), DAT_SUCCESS);
    }
    ++agent.calls;
  }

  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  std::atomic<DAT_EVD_HANDLE> last{DAT_HANDLE_NULL};
  std::atomic<int> calls{0};
  std::atomic<int> events{0};
};

TEST_F(Notification, AgentFiresOnceForEachArming) {
  Agent agent;
  ok(dat_cno_create(ia, agent.proxy(), &notifier));
  queue = evd(DAT_EVD_SOFTWARE_FLAG, 16, notifier);
  DAT_CNO_PARAM found{};
  ok(dat_cno_query(notifier, DAT_CNO_FIELD_ALL, &found));
  EXPECT_EQ(found.ia_handle, ia);
  EXPECT_EQ(found.proxy_type, DAT_PROXY_TYPE_AGENT);
  EXPECT_EQ(found.proxy.agent.instance_data, &agent);

  ok(post(queue, 1));
  eventually([&] { return agent.calls == 1; });
  EXPECT_EQ(agent.last, queue);
  EXPECT_EQ(trigger_of(notifier, 0), queue);  // A waiter is served as well.
  ok(dat_cno_query(notifier, DAT_CNO_FIELD_ALL, &found));
  EXPECT_EQ(found.proxy_type, DAT_PROXY_TYPE_NONE);

  ok(dat_cno_modify_agent(notifier, agent.proxy()));
  ok(dat_cno_modify_agent(notifier, DAT_OS_WAIT_PROXY_AGENT{}));
  ok(post(queue, 2));
  EXPECT_EQ(trigger_of(notifier, 0), queue);
  EXPECT_EQ(trigger_of(notifier, moment), DAT_HANDLE_NULL);
  EXPECT_EQ(agent.calls, 1);

  ok(dat_cno_modify_agent(notifier, agent.proxy()));
  ok(dat_evd_free(queue));
  eventually([&] { return agent.calls == 2; });
  EXPECT_EQ(agent.last, DAT_HANDLE_NULL);
}

TEST_F(Notification, DescriptorIsReadableWhileTriggered) {
  int fd = -1;
  ok(dat_cno_fd_create(ia, &fd, &notifier));
  EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  ok(dat_evd_modify_cno(queue, notifier));
  DAT_CNO_PARAM found{};
  ok(dat_cno_query(notifier, DAT_CNO_FIELD_ALL, &found));
  EXPECT_EQ(found.proxy_type, DAT_PROXY_TYPE_FD);
  EXPECT_EQ(found.proxy.fd, fd);
  EXPECT_FALSE(is_readable(fd, 0));

  ok(post(queue, 1));
  ok(post(queue, 2));
  EXPECT_TRUE(is_readable(fd, 0));
  DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
  ok(dat_cno_trigger(notifier, &hint));
  EXPECT_EQ(hint, queue);
  EXPECT_FALSE(is_readable(fd, 0));

  ok(post(queue, 3));
  EXPECT_EQ(trigger_of(notifier, 0), queue);
  EXPECT_FALSE(is_readable(fd, 0));
  ok(dat_evd_free(queue));
  ok(dat_cno_free(notifier));
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

using TransferNotification = TransferEvents;

TEST_F(TransferNotification, EveryStreamTriggers) {
  DAT_CNO_HANDLE cno = server_side.cno();
  const Listener listener = server_side.listen();
  for (DAT_EVD_HANDLE evd : {server.receives, server.requests, server.connection, listener.evd}) {
    ok(dat_evd_modify_cno(evd, cno));
  }
  const Buffer buffer = server_side.buffer(1000);
  const Buffer remote = client_side.buffer(1000);
  const auto expect_trigger = [&](DAT_EVD_HANDLE evd, const std::function<DAT_RETURN()>& cause) {
    Thread waiter{[&] { EXPECT_EQ(trigger_of(cno, patient_timeout()), evd); }};
    waiter.wait_until_asleep();
    ok(cause());
    waiter.join();
    DAT_EVENT event{};
    ok(dat_evd_dequeue(evd, &event));
  };
  for (int round = 0; round < 2; ++round) {
    ok(server.receive(buffer, 1));
    expect_trigger(server.receives, [&] { return client.send(remote.first(8), 1); });
    expect_trigger(server.requests, [&] { return server.read(buffer, remote.remote(), 2); });
  }
  expect_trigger(listener.evd, [&] { return client_side.endpoint().connect(listener.address); });
  expect_trigger(server.connection, [&] { return client.disconnect(); });
}

TEST_F(TransferNotification, DescriptorFiresWithoutAnyCall) {
  int fd = -1;
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  ok(dat_cno_fd_create(server_side.ia, &fd, &cno));
  ok(dat_evd_modify_cno(server.receives, cno));
  for (uint64_t id = 0; id < static_cast<uint64_t>(scaled(50, 5)); ++id) {
    ok(server.receive(Buffer{}, id));
    expect_empty(server.receives);
    ok(client.send(Buffer{}, id));
    ASSERT_TRUE(is_readable(fd, static_cast<int>(patient_timeout() / 1000)));
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    ok(dat_cno_trigger(cno, &hint));
    ASSERT_EQ(hint, server.receives);
    server.expect_receive(id, 0);
    client.expect_request(id);
  }
}

TEST_F(TransferNotification, AgentMayDequeueAndArmItself) {
  Agent agent{server_side.cno()};
  ok(dat_cno_modify_agent(agent.cno, agent.proxy()));
  ok(dat_evd_modify_cno(server.receives, agent.cno));
  for (int count = 1; count <= 5; ++count) {
    ok(server.receive(Buffer{}, 0));
    ok(client.send(Buffer{}, 0));
    eventually([&] { return agent.calls == count; });
    EXPECT_EQ(agent.events, count);
    EXPECT_EQ(trigger_of(agent.cno, 0), server.receives);
  }
  ok(server_side.close());
  EXPECT_EQ(agent.calls, 6);
  EXPECT_EQ(agent.last, DAT_HANDLE_NULL);
}

}  // namespace
}  // namespace dapple::test
