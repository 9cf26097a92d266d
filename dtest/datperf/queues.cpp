#include "dtest/datperf/queues.h"

#include <sched.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace dapple::tool {
namespace {

// The server counts streamed sends, so they need no marker. On another endpoint one could overtake them and
// take their place in a shared queue.
bool client_sends_closing_markers(const Batch& batch) {
  return batch.operation != Operation::send || batch.echoed();
}

}  // namespace

Queues::Queues(const Peer& peer, const Batch& batch)
    : peer_{peer},
      batch_{batch},
      evd_{peer.completions.get()},
      srq_{peer.shared_queue.get()},
      lane_count_{peer.setup.busy},
      receive_reach_{static_cast<uint64_t>(peer.receive_depth) * (srq_ ? 1 : lane_count_)},
      data_end_{lane_count_ +
                (batch.operation == Operation::send && batch.reaches(peer.role) ? batch.count : 0)},
      closing_markers_{peer.role == Role::client || client_sends_closing_markers(batch) ? lane_count_ : 0} {
  for (uint64_t lane = 0; lane < lane_count_; ++lane) {
    lanes_.push_back({peer.endpoints[peer.setup.idle + lane].get(), lane, lane});
  }
  if (srq_ && lane_count_ > 1 && batch.stride != 0) arrivals_.resize(data_end_ - lane_count_);
  replenish();
}

void Queues::open() {
  if (peer_.role == Role::client) send_markers();
  await_receives(lane_count_);
  if (peer_.role == Role::server) send_markers();
}

void Queues::close() {
  await_requests();
  if (peer_.role == Role::client && client_sends_closing_markers(batch_)) send_markers();
  await_receives(data_end_ + closing_markers_);
  if (peer_.role == Role::server) send_markers();
}

void Queues::send_markers() {
  for (uint64_t lane = 0; lane < lane_count_; ++lane) send({});
  await_requests();
}

void Queues::await_receives(uint64_t count) {
  while (receives_.done < count) {
    replenish();
    take();
  }
}

void Queues::wait() {
  // A shared queue is not flushed when the other side dies, so no event would end the wait.
  const DAT_TIMEOUT timeout = srq_ ? 1'000'000 : DAT_TIMEOUT_INFINITE;
  const auto check_wait = [this](DAT_RETURN code, const char* call) {
    if (is(code, DAT_TIMEOUT_EXPIRED) || is(code, DAT_QUEUE_EMPTY) || is(code, DAT_INTERRUPTED_CALL)) {
      give_way();
    } else {
      check(code, call);
    }
  };
  if (peer_.cno) {
    for (DAT_EVD_HANDLE ready = DAT_HANDLE_NULL; !poll();) {
      check_wait(dat_cno_wait(peer_.cno.get(), timeout, &ready), "dat_cno_wait");
    }
    return;
  }
  DAT_EVENT event;
  DAT_COUNT more = 0;
  while (const DAT_RETURN code = dat_evd_wait(evd_, timeout, 1, &event, &more))
    check_wait(code, "dat_evd_wait");
  count(event);
}

void Queues::give_way() const {
  if (peer_.channel.closed()) throw PeerGone{};
  sched_yield();
}

void Queues::note_arrival(DAT_EP_HANDLE ep, uint64_t receive) {
  if (is_marker(receive)) return;
  const auto lane =
      std::find_if(lanes_.begin(), lanes_.end(), [ep](const Lane& one) { return one.ep == ep; });
  if (lane == lanes_.end() || lane->next_receive >= batch_.count) throw_out_of_order();
  arrivals_[receive - lane_count_] = lane->next_receive;
  lane->next_receive += lane_count_;
}

void Queues::sort_arrivals() const {
  if (arrivals_.empty()) return;
  std::byte* sink = peer_.sink.memory.get();
  const std::vector<std::byte> mixed(sink, sink + batch_.extent());
  for (uint64_t buffer = 0; buffer < arrivals_.size(); ++buffer) {
    std::memcpy(sink + arrivals_[buffer] * batch_.stride, &mixed[buffer * batch_.stride], batch_.size);
  }
}

void Queues::throw_out_of_order() { throw Error{"a completion came out of order"}; }

void Queues::throw_wrong_length(uint64_t found, uint64_t expected) {
  throw Error{format("wrong length: %" PRIu64 " bytes arrived, not %" PRIu64, found, expected)};
}

}  // namespace dapple::tool
