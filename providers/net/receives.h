// The receive buffers that a connection may fill, and what it has put into them.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "dapl/transport/work_queue.h"
#include "providers/net/pieces.h"

namespace dapple::net {

class Receives;
class SharedBuffers;

// Has no default values, so that an array of them costs nothing to make.
struct FilledReceive {
  FilledReceive* next;
  Receives* owner;
  Op op;
  bool solicited;
  uint32_t length;
  uint32_t value;
  uint32_t token;  // Of a shared buffer.

  [[nodiscard]] Arrival arrival() const noexcept { return {op, solicited, length, value}; }
};

// The filled receives of all connections that report to one EVD, in the order of their filling.
class FilledReceives {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  void push(FilledReceive& receive) noexcept;
  // Its connection may go on receiving within this call.
  FilledReceive pop() noexcept;

 private:
  FilledReceive* first_ = nullptr;
  FilledReceive* last_ = nullptr;
};

// Work is read in place, without its queue's lock: it neither moves nor changes until we report it finished.
class Receives : public boost::intrusive::list_base_hook<> {
 public:
  // `supplied` is called when `take`, having failed, may succeed although nothing was posted to `queue`.
  Receives(WorkQueue& queue, uint32_t zone, SharedBuffers* shared, FilledReceives& filled,
           std::function<void()> supplied);
  Receives(const Receives&) = delete;
  Receives& operator=(const Receives&) = delete;
  ~Receives() { stop_waiting(); }

  void posted() noexcept { ++posted_; }

  // Whether there is a current buffer, and room to note its arrival.
  [[nodiscard]] bool take() noexcept;
  [[nodiscard]] uint32_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool find(Locator& keys, Range range, Pieces& pieces) const noexcept;
  void finish(Arrival arrival) noexcept;

  [[nodiscard]] bool has_filled() const noexcept { return filled_count_ != 0; }
  [[nodiscard]] bool backed_up() const noexcept { return filled_count_ == records_.size(); }
  [[nodiscard]] WorkQueue& queue() const noexcept { return queue_; }
  [[nodiscard]] bool is_shared() const noexcept { return shared_ != nullptr; }

  void stop_waiting() noexcept;
  // Gives up a shared buffer that was taken and not finished.
  std::optional<uint32_t> abandon() noexcept;

 private:
  friend FilledReceives;
  friend SharedBuffers;
  void release_record() noexcept;
  void hold_shared(std::span<const Segment> segments, uint32_t length, uint32_t token) noexcept;

  WorkQueue& queue_;
  uint32_t zone_;
  SharedBuffers* shared_;
  FilledReceives& filled_;
  std::function<void()> supplied_;
  Sequence next_;
  Sequence posted_;

  bool holding_ = false;
  std::span<const Segment> segments_;
  uint32_t capacity_ = 0;
  uint32_t token_ = 0;
  std::array<Segment, most_segments> shared_segments_;

  // Records are used in order, and all become free when the last one has been popped.
  uint32_t filled_count_ = 0;
  uint32_t popped_count_ = 0;
  std::array<FilledReceive, 256> records_;
};

// The buffers of a shared receive queue that no connection has taken.
class SharedBuffers {
 public:
  SharedBuffers(uint32_t depth, uint32_t max_segments);

  // A connection that waits gets it at once, so that one buffer makes one peer send again.
  [[nodiscard]] bool offer(const Work& receive, uint32_t token) noexcept;
  void grow(uint32_t depth);
  // Gives up the oldest, by its token.
  std::optional<uint32_t> lend() noexcept;

 private:
  friend Receives;
  struct Buffer {
    uint32_t token;
    uint32_t length;
    uint32_t segment_count;
  };

  void supply(Receives& receives) noexcept;
  [[nodiscard]] Segment* segments_of(uint32_t index) const noexcept {
    return segments_.get() + size_t{index} * max_segments_;
  }

  uint32_t max_segments_;
  uint32_t depth_ = 0;
  uint32_t first_ = 0;
  uint32_t count_ = 0;
  std::unique_ptr<Buffer[]> buffers_;
  std::unique_ptr<Segment[]> segments_;
  boost::intrusive::list<Receives> waiting_;
};

}  // namespace dapple::net
