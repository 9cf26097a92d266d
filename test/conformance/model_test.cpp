// Random calls on the two ends of a connection, compared with a model of the rules.
//
// The model works out every event as soon as the call that causes it is made, and events are collected at
// random. Before a call that ends the connection all are collected, so that what is flushed is certain.
#include <gtest/gtest.h>

#include <array>
#include <deque>

#include "test/support/side.h"

namespace dapple::test {
namespace {

constexpr size_t slot_size = 3000;
constexpr size_t slots = 64;
constexpr size_t most_outstanding = 12;

enum class Kind { receive, send, write, read };

struct Work {
  Kind kind;
  uint64_t id;
  size_t length;
  bool suppressed = false;
};

struct Completion {
  Work work;
  DAT_DTO_COMPLETION_STATUS status;
  uint64_t pattern;          // What the buffer now holds, if the work filled it.
  size_t connection_events;  // How many of those come before it.
};

// One end: the real objects, with one EVD for every stream, and their model.
struct End {
  explicit End(const char* name) : name{name} { renew(); }

  void renew() { endpoint = side.endpoint({.receives = evd, .requests = evd, .connection = evd}); }
  [[nodiscard]] Buffer buffer_of(const Work& work) const {
    return (work.kind == Kind::receive ? inbox : outbox).slot(work.id % slots, slot_size).first(work.length);
  }

  const char* name;
  Side side;
  DAT_EVD_HANDLE evd = side.evd(transfer_streams | DAT_EVD_CONNECTION_FLAG);
  Listener listener = side.listen();
  Endpoint endpoint;
  Buffer inbox = side.buffer(slots * slot_size);
  Buffer outbox = side.buffer(slots * slot_size);
  Buffer exposed = side.filled(slot_size, 0);
  uint64_t next_receive = 1;
  uint64_t next_request = 1;

  DAT_EP_STATE state = DAT_EP_STATE_UNCONNECTED;
  DAT_CR_HANDLE request = DAT_HANDLE_NULL;  // From the other end, not yet answered.
  std::deque<Work> receives;
  std::deque<Work> requests;
  std::deque<Completion> due_receives;
  std::deque<Completion> due_requests;
  std::deque<DAT_EVENT_NUMBER> due_connection;
  size_t connection_events_made = 0;
  size_t connection_events_seen = 0;
};

class Model {
 public:
  explicit Model(uint64_t seed) : random_{seed} {}

  void step() {
    End& end = ends_.at(random_.below(2));
    const bool was_draining = is_draining(ends_[0]) || is_draining(ends_[1]);
    const uint32_t choice = random_.below(100);
    if (choice < 30) {
      post_receive(end);
    } else if (choice < 68) {
      post_request(end);
    } else if (choice < 80) {
      for (uint32_t count = random_.below(6); count > 0 && is_due(end); --count) collect(end);
    } else if (choice < 85) {
      connect(end);
    } else if (choice < 92) {
      answer(end);
    } else if (choice < 95) {
      disconnect(end, random_.below(3) == 0 ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG);
    } else {
      choice < 99 ? reset(end) : replace(end);
    }
    // A graceful disconnect may end the connection after any call.
    if (was_draining) collect_all();
  }

  void finish() {
    for (End& end : ends_) disconnect(end, DAT_CLOSE_ABRUPT_FLAG);
    for (const End& end : ends_) expect_quiet(end.evd);
  }

  [[nodiscard]] std::string history() const {
    std::string text;
    for (const std::string& line : history_) text += "\n  " + line;
    return text;
  }
  [[nodiscard]] int delivered() const { return delivered_; }

 private:
  // ---- The rules ----

  End& other(const End& end) { return ends_.at(&end == ends_.data() ? 1 : 0); }
  static bool is_draining(const End& end) { return end.state == DAT_EP_STATE_DISCONNECT_PENDING; }
  static bool is_up(const End& end) { return end.state == DAT_EP_STATE_CONNECTED || is_draining(end); }

  static void complete(End& end, const Work& work, DAT_DTO_COMPLETION_STATUS status, uint64_t pattern = 0) {
    if (work.suppressed && status == DAT_DTO_SUCCESS) return;
    (work.kind == Kind::receive ? end.due_receives : end.due_requests)
        .push_back({work, status, pattern, end.connection_events_made});
  }

  static void flush(End& end) {
    for (std::deque<Work>* queue : {&end.receives, &end.requests}) {
      for (; !queue->empty(); queue->pop_front()) complete(end, queue->front(), DAT_DTO_ERR_FLUSHED);
    }
  }

  static void enter(End& end, DAT_EP_STATE state, DAT_EVENT_NUMBER event) {
    if (state == DAT_EP_STATE_DISCONNECTED) flush(end);
    end.state = state;
    end.due_connection.push_back(event);
    ++end.connection_events_made;
  }

  void hang_up(End& end) {
    if (is_up(end)) enter(other(end), DAT_EP_STATE_DISCONNECTED, DAT_CONNECTION_EVENT_DISCONNECTED);
    enter(end, DAT_EP_STATE_DISCONNECTED, DAT_CONNECTION_EVENT_DISCONNECTED);
  }

  // Requests run in order, until a send finds no receive.
  void advance(End& end) {
    if (end.state == DAT_EP_STATE_DISCONNECTED) flush(end);
    if (!is_up(end)) return;
    End& peer = other(end);
    for (; !end.requests.empty(); end.requests.pop_front()) {
      const Work& work = end.requests.front();
      if (work.kind == Kind::send) {
        if (peer.receives.empty()) return;
        complete(peer, {Kind::receive, peer.receives.front().id, work.length}, DAT_DTO_SUCCESS, work.id);
        peer.receives.pop_front();
      }
      complete(end, work, DAT_DTO_SUCCESS);
    }
    if (is_draining(end)) hang_up(end);
  }

  // ---- The calls ----

  void note(const End& end, const std::string& text) {
    history_.push_back(std::string{end.name} + ": " + text);
    if (history_.size() > 40) history_.pop_front();
  }

  // Returns `is_allowed`.
  bool check(const End& end, const std::string& call, DAT_RETURN code, bool is_allowed) {
    note(end, call + " -> " + code_name(code));
    require(is_allowed ? code == DAT_SUCCESS : has_type(code, DAT_INVALID_STATE), "the code is the model's");
    return is_allowed;
  }

  void post_receive(End& end) {
    if (end.receives.size() + end.due_receives.size() >= most_outstanding) return collect_all();
    const Work work{Kind::receive, end.next_receive++, slot_size};
    check(end, "receive " + std::to_string(work.id), end.endpoint.receive(end.buffer_of(work), 2 * work.id),
          true);
    end.receives.push_back(work);
    advance(end);
    advance(other(end));
  }

  void post_request(End& end) {
    if (end.requests.size() + end.due_requests.size() >= most_outstanding) return collect_all();
    const uint32_t choice = random_.below(5);
    const bool suppressed = random_.below(4) == 0;
    post(end, choice < 3 ? Kind::send : choice == 3 ? Kind::write : Kind::read, suppressed);
    if (suppressed) post(end, Kind::write, false);  // Its completion tells that the other has finished.
  }

  // Writes store what the exposed memory holds already, so a read's result is known.
  void post(End& end, Kind kind, bool suppressed) {
    const size_t length = random_.below(2) == 0 ? random_.below(70) : random_.below(slot_size);
    const Work work{kind, end.next_request, length, suppressed};
    const Buffer buffer = end.buffer_of(work);
    buffer.fill(kind == Kind::write ? 0 : work.id);
    const DAT_RMR_TRIPLET remote = other(end).exposed.remote();
    const unsigned flags = suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG;
    const uint64_t id = 2 * work.id + 1;
    const DAT_RETURN code = kind == Kind::send    ? end.endpoint.send(buffer, id, flags)
                            : kind == Kind::write ? end.endpoint.write(buffer, remote, id, flags)
                                                  : end.endpoint.read(buffer, remote, id, flags);
    const std::string call = (kind == Kind::send    ? "send "
                              : kind == Kind::write ? "write "
                                                    : "read ") +
                             std::to_string(work.id) + (suppressed ? ", suppressed" : "");
    if (!check(end, call, code,
               end.state == DAT_EP_STATE_CONNECTED || end.state == DAT_EP_STATE_DISCONNECTED))
      return;
    ++end.next_request;
    end.requests.push_back(work);
    advance(end);
  }

  void connect(End& end) {
    End& peer = other(end);
    if (!check(end, "connect", end.endpoint.connect(peer.listener.address),
               end.state == DAT_EP_STATE_UNCONNECTED))
      return;
    end.state = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
    peer.request = peer.listener.next_request();
  }

  void answer(End& end) {
    if (end.request == DAT_HANDLE_NULL) return;
    if (random_.below(5) == 0) {
      check(end, "reject", dat_cr_reject(end.request, 0, nullptr), true);
      enter(other(end), DAT_EP_STATE_DISCONNECTED, DAT_CONNECTION_EVENT_PEER_REJECTED);
    } else if (check(end, "accept", end.endpoint.accept(end.request),
                     end.state == DAT_EP_STATE_UNCONNECTED)) {
      for (End& both : ends_) enter(both, DAT_EP_STATE_CONNECTED, DAT_CONNECTION_EVENT_ESTABLISHED);
    } else {
      return;
    }
    end.request = DAT_HANDLE_NULL;
    collect_all();
  }

  void disconnect(End& end, DAT_CLOSE_FLAGS how) {
    collect_all();
    const bool graceful = how == DAT_CLOSE_GRACEFUL_FLAG;
    if (!check(end, graceful ? "graceful disconnect" : "abrupt disconnect", end.endpoint.disconnect(how),
               end.state != DAT_EP_STATE_UNCONNECTED)) {
      return;
    }
    if (graceful && is_up(end)) {
      end.state = DAT_EP_STATE_DISCONNECT_PENDING;
      advance(end);
    } else if (end.state != DAT_EP_STATE_DISCONNECTED) {
      hang_up(end);
      discard_request(other(end));
    }
    collect_all();
  }

  void reset(End& end) {
    collect_all();
    if (check(end, "reset", dat_ep_reset(end.endpoint.handle),
              end.state == DAT_EP_STATE_UNCONNECTED || end.state == DAT_EP_STATE_DISCONNECTED)) {
      end.state = DAT_EP_STATE_UNCONNECTED;
    }
  }

  // What becomes of a freed endpoint's work is left open, so its events are thrown away.
  void replace(End& end) {
    collect_all();
    check(end, "free", dat_ep_free(end.endpoint.handle), true);
    if (is_up(end)) enter(other(end), DAT_EP_STATE_DISCONNECTED, DAT_CONNECTION_EVENT_DISCONNECTED);
    discard_request(other(end));
    for (DAT_EVENT event{}; dat_evd_dequeue(end.evd, &event) == DAT_SUCCESS;) {
      require(event.event_number == DAT_DTO_COMPLETION_EVENT && status_of(event) == DAT_DTO_ERR_FLUSHED,
              "a freed endpoint leaves only flushes");
    }
    end.receives.clear();
    end.requests.clear();
    end.state = DAT_EP_STATE_UNCONNECTED;
    end.renew();
    collect_all();
  }

  static void discard_request(End& end) {
    if (end.request != DAT_HANDLE_NULL) ok(dat_cr_reject(end.request, 0, nullptr));
    end.request = DAT_HANDLE_NULL;
  }

  // ---- The events ----

  static bool is_due(const End& end) {
    return !end.due_receives.empty() || !end.due_requests.empty() || !end.due_connection.empty();
  }

  void collect_all() {
    for (End& end : ends_) {
      while (is_due(end)) collect(end);
    }
    for (const End& end : ends_) {
      require(end.endpoint.state() == end.state, "the state is the model's");
      expect_empty(end.evd);
    }
  }

  void collect(End& end) {
    note(end, "waits for an event");
    const DAT_EVENT event = random_.below(2) == 0 ? next_event(end.evd) : poll_event(end.evd);
    history_.back() = std::string{end.name} + ": got " + describe(event);
    if (event.event_number == DAT_DTO_COMPLETION_EVENT) return match_completion(end, event);

    require(!end.due_connection.empty() && end.due_connection.front() == event.event_number,
            "the event is the model's");
    end.due_connection.pop_front();
    ++end.connection_events_seen;
    for (const std::deque<Completion>* due : {&end.due_receives, &end.due_requests}) {
      require(due->empty() || due->front().connection_events >= end.connection_events_seen,
              "completions precede the end of their connection");
    }
  }

  // Cookies are twice the id, plus one for a request.
  void match_completion(End& end, const DAT_EVENT& event) {
    std::deque<Completion>& due = cookie_of(event) % 2 == 0 ? end.due_receives : end.due_requests;
    require(!due.empty() && due.front().work.id == cookie_of(event) / 2, "work completes once, in order");
    const Completion expected = due.front();
    due.pop_front();
    require(status_of(event) == expected.status, "the status is the model's");
    require(expected.connection_events == end.connection_events_seen, "a completion follows ESTABLISHED");
    if (expected.status != DAT_DTO_SUCCESS) return;
    require(event.event_data.dto_completion_event_data.transfered_length == expected.work.length,
            "the length is the model's");
    if (expected.work.kind == Kind::receive || expected.work.kind == Kind::read) {
      require(end.buffer_of(expected.work).holds(expected.pattern), "the data is the model's");
      ++delivered_;
    }
  }

  Random random_;
  std::array<End, 2> ends_{End{"A"}, End{"B"}};
  std::deque<std::string> history_;
  int delivered_ = 0;
};

TEST(Model, RandomCallsOnTwoSidesFollowTheRules) {
  int delivered = 0;
  for (int run = 0; run < rounds(8, 500); ++run) {
    const uint64_t run_seed = seed() + static_cast<uint64_t>(run);
    Model model{run_seed};
    try {
      for (int step = 0; step < scaled(2000, 700); ++step) model.step();
      model.finish();
    } catch (const std::runtime_error& error) {
      FAIL() << error.what() << "\nwith DAPPLE_TEST_SEED=" << run_seed << ", after:" << model.history();
    }
    delivered += model.delivered();
  }
  EXPECT_GT(delivered, 0);
}

}  // namespace
}  // namespace dapple::test
