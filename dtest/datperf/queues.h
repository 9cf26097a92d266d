// One side's posts and completions during one batch. What runs for each message is inline.
#pragma once

#include <vector>

#include "dtest/datperf/peer.h"

namespace dapple::tool {

// A side that watches memory looks this many times for each poll or call of `idle`.
inline constexpr int looks_per_poll = 256;

// Requests are numbered from 0, and so are receives. Each goes to the next busy endpoint in turn.
// Around the data, every endpoint carries empty sends: the first pair finds both sides running, and the
// second shows that the data has arrived.
class Queues {
 public:
  // Posts the first receives.
  Queues(const Peer& peer, const Batch& batch);

  // Both sides call these, before and after the data.
  void open();
  void close();

  void send(DAT_LMR_TRIPLET local) {
    const Turn turn = take_turn(requests_);
    check(dat_ep_post_send(turn.ep, local.segment_length == 0 ? 0 : 1, &local, cookie(turn.cookie),
                           DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_send");
  }

  // `offset` is the same in the source and the sink.
  void write(uint64_t offset, uint64_t size) {
    check(post_rdma<dat_ep_post_rdma_write>(peer_.source, peer_.remote_sink, offset, size),
          "dat_ep_post_rdma_write");
  }

  void read(uint64_t offset, uint64_t size) {
    check(post_rdma<dat_ep_post_rdma_read>(peer_.sink, peer_.remote_source, offset, size),
          "dat_ep_post_rdma_read");
  }

  // Keeps the receive queues full.
  void replenish() {
    while (receives_.posted < data_end_ + closing_markers_ && has_room_for_receive()) post_receive();
  }

  // Returns once fewer than `window` requests are under way.
  void await_room(uint64_t window) {
    while (requests_.posted - requests_.done >= window) take();
  }

  void await_requests() { await_room(1); }

  void await_message(uint64_t message) {
    while (receives_.done <= lane_count_ + message) take();
  }

  // One dat_evd_dequeue. Returns whether it gave a completion.
  bool poll() {
    DAT_EVENT event;
    const DAT_RETURN code = dat_evd_dequeue(evd_, &event);
    if (code == DAT_SUCCESS) {
      progressed();
      count(event);
      return true;
    }
    if (!is(code, DAT_QUEUE_EMPTY)) [[unlikely]]
      throw_dat(code, "dat_evd_dequeue");
    idle();
    return false;
  }

  // After many of these in a row the other side is not running: give way, and see whether it is still there.
  void idle() {
    constexpr unsigned turns_before_yielding = 1 << 15;
    if (++idle_turns_ % turns_before_yielding == 0) [[unlikely]]
      give_way();
  }

  void progressed() { idle_turns_ = 0; }

  // Messages to a shared queue take its buffers as they come. This moves each to the buffer of its number.
  void sort_arrivals() const;

 private:
  // A cookie holds the operation's number, its lane above that, and this bit for receives.
  static constexpr uint64_t receive_bit = uint64_t{1} << 63;
  static constexpr int lane_shift = 32;

  // A busy endpoint, and the numbers of the completions that it owes next.
  struct Lane {
    DAT_EP_HANDLE ep;
    uint64_t next_request;
    uint64_t next_receive;
  };
  struct Tally {
    uint64_t posted = 0;
    uint64_t done = 0;
    uint64_t lane = 0;  // Of the next post.
  };
  struct Turn {
    DAT_EP_HANDLE ep;
    uint64_t cookie;
  };

  template <auto Post>
  DAT_RETURN post_rdma(const Arena& arena, DAT_RMR_TRIPLET remote, uint64_t offset, uint64_t size) {
    DAT_LMR_TRIPLET local = arena.region.local(offset, size);
    remote.virtual_address += offset;
    remote.segment_length = local.segment_length;
    const Turn turn = take_turn(requests_);
    return Post(turn.ep, 1, &local, cookie(turn.cookie), &remote, DAT_COMPLETION_DEFAULT_FLAG);
  }

  Turn take_turn(Tally& tally) {
    const Turn turn{lanes_[tally.lane].ep, tally.lane << lane_shift | tally.posted++};
    if (++tally.lane == lane_count_) tally.lane = 0;
    return turn;
  }

  [[nodiscard]] bool is_marker(uint64_t receive) const {
    return receive < lane_count_ || receive >= data_end_;
  }

  [[nodiscard]] bool has_room_for_receive() const {
    return receives_.posted < (srq_ ? receives_.done : lanes_[receives_.lane].next_receive) + receive_reach_;
  }

  void post_receive() {
    const bool marker = is_marker(receives_.posted);
    DAT_LMR_TRIPLET local =
        peer_.sink.region.local(marker ? 0 : (receives_.posted - lane_count_) * batch_.stride, batch_.size);
    const Turn turn = take_turn(receives_);
    const DAT_DTO_COOKIE tag = cookie(turn.cookie | receive_bit);
    if (srq_) {
      check(dat_srq_post_recv(srq_, marker ? 0 : 1, &local, tag), "dat_srq_post_recv");
    } else {
      check(dat_ep_post_recv(turn.ep, marker ? 0 : 1, &local, tag, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_ep_post_recv");
    }
  }

  // Takes one completion.
  void take() {
    if (peer_.setup.completions != Completions::poll) return wait();
    while (!poll()) {
    }
  }

  // Every completion must be a success and the next of its queue, and a receive must have its full length.
  void count(const DAT_EVENT& event) {
    const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
    if (event.event_number != DAT_DTO_COMPLETION_EVENT || done.status != DAT_DTO_SUCCESS) [[unlikely]] {
      if (done.status == DAT_DTO_ERR_FLUSHED) throw PeerGone{};
      check_event(event, DAT_DTO_COMPLETION_EVENT);
    }
    const uint64_t number = static_cast<uint32_t>(done.user_cookie.as_64);
    const uint64_t lane = (done.user_cookie.as_64 & ~receive_bit) >> lane_shift;
    if (lane >= lane_count_) [[unlikely]]
      throw_out_of_order();
    if ((done.user_cookie.as_64 & receive_bit) == 0) {
      advance(lanes_[lane].next_request, number);
      ++requests_.done;
      return;
    }
    if (!srq_ || lane_count_ == 1) {
      advance(lanes_[lane].next_receive, number);
    } else if (!arrivals_.empty()) {
      note_arrival(done.ep_handle, number);
    }
    ++receives_.done;
    const uint64_t length = is_marker(number) ? 0 : batch_.size;
    if (done.transfered_length != length) [[unlikely]]
      throw_wrong_length(done.transfered_length, length);
  }

  void advance(uint64_t& next, uint64_t number) const {
    if (number != next) [[unlikely]]
      throw_out_of_order();
    next += lane_count_;
  }

  void send_markers();
  void await_receives(uint64_t count);
  void wait();
  void give_way() const;
  void note_arrival(DAT_EP_HANDLE ep, uint64_t receive);
  [[noreturn]] static void throw_out_of_order();
  [[noreturn]] static void throw_wrong_length(uint64_t found, uint64_t expected);

  const Peer& peer_;
  const Batch batch_;
  DAT_EVD_HANDLE evd_;
  DAT_SRQ_HANDLE srq_;
  const uint64_t lane_count_;
  const uint64_t receive_reach_;    // How far a posted receive's number may lie beyond its queue's oldest.
  const uint64_t data_end_;         // The number after that of the last receive for data.
  const uint64_t closing_markers_;  // That this side receives.
  std::vector<Lane> lanes_;
  std::vector<uint64_t> arrivals_;  // The message in each separate buffer, where a shared queue may mix them.
  Tally requests_;
  Tally receives_;
  unsigned idle_turns_ = 0;
};

}  // namespace dapple::tool
