// The half of a connection that carries out the peer's requests, in order, as an adapter would.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "providers/net/outbox.h"
#include "providers/net/pieces.h"
#include "providers/net/receives.h"
#include "providers/net/requester.h"
#include "providers/net/wire.h"

namespace dapple::net {

class Responder {
 public:
  Responder(Locator& keys, Scope scope, Receives& receives) noexcept
      : keys_{keys}, scope_{scope}, receives_{receives} {}

  // `wait` means that the request needs a receive; nothing has changed.
  [[nodiscard]] Admission admit(const Frame& frame, Bytes inline_bytes) noexcept;
  // For the request that was admitted. If it returns false, the request has failed.
  [[nodiscard]] bool find(Range range, Pieces& pieces) noexcept;
  void landed(const Frame& frame) noexcept;
  // The memory that the request was filling has been taken away.
  void fail_placement() noexcept;

  // Drops the request that waits, and all after it, until there is a receive and the peer has started again.
  void turn_away() noexcept;
  [[nodiscard]] bool turned_away() const noexcept { return flow_ == Flow::turned_away; }
  void look_for_receive() noexcept;

  [[nodiscard]] bool has_news() const noexcept {
    return answer_count_ != 0 || owes_not_ready_ || owes_ready_ || owes_failure_;
  }
  void fill(Outbox& outbox) noexcept;
  // The memory that this read was to return has gone since it was admitted.
  void fail_answer(uint32_t sequence) noexcept;

  // The peer's requests before this one have succeeded and need nothing more from us.
  [[nodiscard]] uint32_t acknowledgement() const noexcept {
    return answer_count_ == 0 ? expected_ : answers_[first_answer_].sequence;
  }
  // The flags of the requests that have succeeded since the last call, if any have.
  std::optional<uint8_t> take_finished_flags() noexcept {
    return std::exchange(finished_flags_, std::nullopt);
  }

  [[nodiscard]] bool failed() const noexcept { return fault_.has_value(); }
  // What to say last, when the connection closes.
  [[nodiscard]] Frame farewell() const noexcept;
  [[nodiscard]] std::optional<Fault> receive_failure() const noexcept { return receive_failure_; }

 private:
  struct Answer {
    uint32_t sequence;
    bool atomic;
    uint64_t old_value;
    Segment source;
  };
  enum class Flow { open, turned_away, invited };

  Admission begin(const Frame& frame, Bytes inline_bytes) noexcept;
  Admission serve(const Frame& frame, Bytes operand_bytes) noexcept;
  void succeed() noexcept;
  Admission fail(Fault fault) noexcept;
  bool put_answer(Outbox& outbox) noexcept;

  Locator& keys_;
  Scope scope_;
  Receives& receives_;

  uint32_t expected_ = 0;
  Frame current_;  // The first frame of request `expected_`.
  uint32_t landed_offset_ = 0;
  std::optional<uint8_t> finished_flags_;

  Flow flow_ = Flow::open;
  bool owes_not_ready_ = false;
  bool owes_ready_ = false;

  std::optional<Fault> fault_;
  bool owes_failure_ = false;
  std::optional<Fault> receive_failure_;

  uint32_t first_answer_ = 0;
  uint32_t answer_count_ = 0;
  uint32_t answer_offset_ = 0;
  std::array<Answer, most_unanswered> answers_;
};

}  // namespace dapple::net
