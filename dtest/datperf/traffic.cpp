#include "dtest/datperf/traffic.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstring>

#include "dtest/datperf/payload.h"

namespace dapple::tool {
namespace {

// A cookie is the operation's number in its queue, with this bit for receives.
constexpr uint64_t receive_bit = uint64_t{1} << 63;

// After this many empty polls the other side is not running: give way, and see whether it is still there.
constexpr unsigned polls_before_yielding = 1 << 15;

// A side that watches memory also polls its EVD now and then, as MPI libraries do.
constexpr int looks_per_poll = 256;

// One batch on one side. Each direction carries an empty send, the data, and another empty send: the first
// pair finds both sides running, and the second stops the clock only when the data has arrived.
class Traffic {
 public:
  Traffic(const Peer& peer, const Batch& batch)
      : peer_{peer},
        batch_{batch},
        ep_{peer.endpoints.back().get()},
        evd_{peer.completions.get()},
        client_{peer.role == Role::client},
        wait_{peer.setup.wait != 0},
        echoed_{batch.measure == Measure::latency && batch.operation != Operation::read},
        gets_data_{echoed_ || client_ == (batch.operation == Operation::read)},
        receives_{2 + (gets_data_ && batch.operation == Operation::send ? batch.count : 0)} {}

  Timing run() {
    Laps laps{client_ && batch_.measure == Measure::latency ? batch_.count : 0};
    fill_payload(peer_.source.memory.get(), batch_, 0);
    std::memset(peer_.sink.memory.get(), 0, batch_.extent());
    replenish();
    peer_.channel.barrier();

    Timing timing;
    if (client_) {
      send_marker();
      await_receives(1);
      const Stopwatch stopwatch;
      if (batch_.measure == Measure::latency) {
        timing.latency = echoed_ ? ping(laps) : read_singly(laps);
      } else {
        stream();
      }
      send_marker();
      await_receives(receives_);
      timing.seconds = stopwatch.seconds();
    } else {
      await_receives(1);
      send_marker();
      if (echoed_) echo();
      await_receives(receives_);
      send_marker();
    }

    if (gets_data_) {
      verify_payload(peer_.sink.memory.get(), batch_, echoed_ && batch_.stride == 0 ? batch_.count - 1 : 0);
    }
    peer_.channel.barrier();
    return timing;
  }

 private:
  // A lap runs from one post to the next, so the clock is read while the message travels.
  Latency ping(Laps& laps) {
    laps.start();
    for (uint64_t i = 0; i < batch_.count; ++i) {
      post_data(i);
      if (i > 0) laps.lap();
      prepare_next(i);
      await_data(i);
    }
    laps.lap();
    return laps.finish(2);
  }

  void echo() {
    for (uint64_t i = 0; i < batch_.count; ++i) {
      await_data(i);
      post_data(i);
      prepare_next(i);
    }
  }

  Latency read_singly(Laps& laps) {
    laps.start();
    for (uint64_t i = 0; i < batch_.count; ++i) {
      last_byte(peer_.sink, i) = {};
      post_data(i);
      await_requests(requests_posted_);
      check_stamp(i, stamp(batch_.stride == 0 ? 0 : i));
      laps.lap();
    }
    return laps.finish(1);
  }

  void stream() {
    const uint64_t window = peer_.setup.window;
    for (uint64_t i = 0; i < batch_.count; ++i) {
      if (requests_posted_ - requests_done_ == window) await_requests(requests_done_ + 1);
      post_data(i);
    }
    await_requests(requests_posted_);
  }

  // What can be done while message `i` travels.
  void prepare_next(uint64_t i) {
    replenish();
    await_requests(requests_posted_);
    if (i + 1 < batch_.count) last_byte(peer_.source, i + 1) = stamp(i + 1);
  }

  void await_data(uint64_t i) {
    if (batch_.operation == Operation::send) {
      while (receives_done_ < i + 2) take();
      check_stamp(i, stamp(i));
      return;
    }
    const std::atomic_ref flag{last_byte(peer_.sink, i)};
    for (;; poll()) {
      for (int look = 0; look < looks_per_poll; ++look) {
        if (flag.load(std::memory_order_acquire) == stamp(i)) {
          empty_polls_ = 0;
          return;
        }
      }
    }
  }

  [[nodiscard]] std::byte& last_byte(const Arena& arena, uint64_t i) const {
    return arena.memory.get()[i * batch_.stride + batch_.size - 1];
  }

  void check_stamp(uint64_t i, std::byte expected) const {
    const std::byte found = last_byte(peer_.sink, i);
    if (found != expected) [[unlikely]]
      throw_wrong_byte(batch_, i, batch_.size - 1, found, expected);
  }

  void post_data(uint64_t i) {
    const bool reads = batch_.operation == Operation::read;
    DAT_LMR_TRIPLET local = (reads ? peer_.sink : peer_.source).region.local(i * batch_.stride, batch_.size);
    const DAT_DTO_COOKIE number = cookie(requests_posted_++);
    if (batch_.operation == Operation::send) {
      check(dat_ep_post_send(ep_, 1, &local, number, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_send");
      return;
    }
    DAT_RMR_TRIPLET remote = reads ? peer_.remote_source : peer_.remote_sink;
    remote.virtual_address += i * batch_.stride;
    remote.segment_length = local.segment_length;
    if (reads) {
      check(dat_ep_post_rdma_read(ep_, 1, &local, number, &remote, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_rdma_read");
    } else {
      check(dat_ep_post_rdma_write(ep_, 1, &local, number, &remote, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_rdma_write");
    }
  }

  void send_marker() {
    check(dat_ep_post_send(ep_, 0, nullptr, cookie(requests_posted_++), DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_send");
    await_requests(requests_posted_);
  }

  [[nodiscard]] bool is_marker(uint64_t receive) const { return receive == 0 || receive == receives_ - 1; }

  // Keeps the receive queue full.
  void replenish() {
    const uint64_t limit = std::min(receives_, receives_done_ + static_cast<uint64_t>(peer_.receive_depth));
    for (; receives_posted_ < limit; ++receives_posted_) {
      const bool marker = is_marker(receives_posted_);
      DAT_LMR_TRIPLET local =
          peer_.sink.region.local(marker ? 0 : (receives_posted_ - 1) * batch_.stride, batch_.size);
      check(dat_ep_post_recv(ep_, marker ? 0 : 1, &local, cookie(receives_posted_ | receive_bit),
                             DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_recv");
    }
  }

  void await_requests(uint64_t count) {
    while (requests_done_ < count) take();
  }

  void await_receives(uint64_t count) {
    while (receives_done_ < count) {
      replenish();
      take();
    }
  }

  // Takes one completion.
  void take() {
    if (!wait_) {
      while (!poll()) {
      }
      return;
    }
    DAT_EVENT event;
    DAT_COUNT more = 0;
    const DAT_RETURN code = dat_evd_wait(evd_, DAT_TIMEOUT_INFINITE, 1, &event, &more);
    if (code == DAT_SUCCESS) {
      count(event);
    } else if (!is(code, DAT_INTERRUPTED_CALL)) {
      throw_dat(code, "dat_evd_wait");
    }
  }

  bool poll() {
    DAT_EVENT event;
    const DAT_RETURN code = dat_evd_dequeue(evd_, &event);
    if (code == DAT_SUCCESS) {
      empty_polls_ = 0;
      count(event);
      return true;
    }
    if (!is(code, DAT_QUEUE_EMPTY)) [[unlikely]]
      throw_dat(code, "dat_evd_dequeue");
    if (++empty_polls_ % polls_before_yielding == 0) [[unlikely]] {
      if (peer_.channel.closed()) throw PeerGone{};
      sched_yield();
    }
    return false;
  }

  // Every completion must be a success and the next of its queue, and a receive must have its full length.
  void count(const DAT_EVENT& event) {
    const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
    if (event.event_number != DAT_DTO_COMPLETION_EVENT || done.status != DAT_DTO_SUCCESS) [[unlikely]] {
      if (done.status == DAT_DTO_ERR_FLUSHED) throw PeerGone{};
      check_event(event, DAT_DTO_COMPLETION_EVENT);
    }
    if (done.user_cookie.as_64 == requests_done_) {
      ++requests_done_;
      return;
    }
    if (done.user_cookie.as_64 != (receives_done_ | receive_bit)) [[unlikely]] {
      throw Error{"a completion came out of order"};
    }
    const uint64_t length = is_marker(receives_done_++) ? 0 : batch_.size;
    if (done.transfered_length != length) [[unlikely]] {
      throw Error{format("wrong length: %" PRIu64 " bytes arrived, not %" PRIu64,
                         static_cast<uint64_t>(done.transfered_length), length)};
    }
  }

  const Peer& peer_;
  const Batch batch_;
  DAT_EP_HANDLE ep_;
  DAT_EVD_HANDLE evd_;
  const bool client_;
  const bool wait_;
  const bool echoed_;  // The server answers each message with one like it.
  const bool gets_data_;
  const uint64_t receives_;  // Markers included.
  uint64_t requests_posted_ = 0;
  uint64_t requests_done_ = 0;
  uint64_t receives_posted_ = 0;
  uint64_t receives_done_ = 0;
  unsigned empty_polls_ = 0;
};

}  // namespace

Timing run_batch(const Peer& peer, const Batch& batch) { return Traffic{peer, batch}.run(); }

}  // namespace dapple::tool
