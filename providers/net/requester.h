// The half of a connection that sends this side's requests and takes in their outcomes.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "dapl/transport/work_queue.h"
#include "providers/net/outbox.h"
#include "providers/net/pieces.h"
#include "providers/net/wire.h"

namespace dapple::net {

// What to do with a frame that has arrived.
enum class Admission { take, drop, wait, invalid };

// A request succeeds only when the target says so. Until then its work stays in the core's queue, where it is
// read without that queue's lock, and can be sent again.
class Requester {
 public:
  Requester(const WorkQueue& queue, Locator& keys, uint32_t zone);

  void posted(const Work& work) noexcept;
  void fill(Outbox& outbox) noexcept;
  // The source of that request went while its bulk was being sent. It fails in its turn.
  void doom(uint32_t sequence) noexcept;

  // False if the peer acknowledges what it cannot have done, or a read whose answer has not come. An
  // acknowledgement that an early one has overtaken changes nothing.
  [[nodiscard]] bool acknowledge(uint32_t sequence) noexcept;
  [[nodiscard]] Admission admit(const Frame& frame) noexcept;
  // For an answer that was admitted. If it returns false, the request has failed.
  [[nodiscard]] bool find(Range range, Pieces& pieces) noexcept;
  void landed(const Frame& answer) noexcept;

  // A bind takes effect here, when all before it has succeeded.
  [[nodiscard]] bool bind_is_due() const noexcept { return busy() && !failure_ && oldest().op == Op::bind; }
  void bound() noexcept;

  // Work before this has succeeded. A failure belongs to this one.
  [[nodiscard]] Sequence succeeded() const noexcept { return succeeded_; }
  [[nodiscard]] std::optional<Fault> failure() const noexcept { return failure_; }
  void fail(Fault fault) noexcept;

  [[nodiscard]] bool busy() const noexcept { return succeeded_ != posted_; }
  [[nodiscard]] uint32_t unsent() const noexcept { return posted_ - next_; }
  [[nodiscard]] bool has_news() const noexcept { return next_ != posted_ && !paused_; }
  // Whether the consumer waits for something from the peer.
  [[nodiscard]] bool waiting() const noexcept { return awaited_ - succeeded_ - 1 < posted_ - succeeded_; }

 private:
  // Small sends and writes are copied when they are posted, as an adapter would.
  struct Copy {
    bool readable;
    std::array<std::byte, unchecked_inline_size> bytes;
  };

  [[nodiscard]] const Work& oldest() const noexcept { return queue_[succeeded_]; }
  [[nodiscard]] Copy& copy_of(Sequence sequence) const noexcept {
    return copies_[(sequence - copy_origin_) & copy_mask_];
  }
  [[nodiscard]] bool may_start(const Work& work) const noexcept;
  [[nodiscard]] bool can_share_acknowledgement() const noexcept;
  [[nodiscard]] Frame frame_for(const Work& work) const noexcept;
  [[nodiscard]] bool can_finish(const Work& work) noexcept;
  Outbox::Result put(const Work& work, Outbox& outbox) noexcept;
  void count_unanswered(Op op, int change) noexcept;
  bool rewind(uint32_t sequence) noexcept;

  const WorkQueue& queue_;
  Locator& keys_;
  uint32_t zone_;

  // succeeded_ <= next_ <= posted_
  Sequence succeeded_;
  Sequence next_;
  Sequence posted_;
  Sequence awaited_;      // Follows the last work that asked for a prompt acknowledgement.
  Sequence wire_origin_;  // Binds have no number on the wire.
  uint32_t sent_offset_ = 0;
  uint32_t answer_offset_ = 0;
  uint32_t unanswered_ = 0;
  uint32_t unanswered_reads_ = 0;
  bool paused_ = false;
  std::optional<Sequence> doomed_;
  std::optional<Fault> failure_;

  uint32_t copy_mask_;
  Sequence copy_origin_ = 0;
  std::unique_ptr<Copy[]> copies_;
};

}  // namespace dapple::net
