#include "providers/net/responder.h"

#include <cstring>

#include "base/memory.h"

namespace dapple::net {
namespace {

Segment target_of(const Frame& frame) noexcept {
  return {.virtual_address = frame.address, .segment_length = frame.length, .lmr_context = frame.key};
}

bool is_send(Kind kind) noexcept { return kind == Kind::send || kind == Kind::send_invalidate; }

}  // namespace

Admission Responder::admit(const Frame& frame, Bytes inline_bytes) noexcept {
  if (fault_) return Admission::drop;
  const bool in_order = frame.sequence == expected_ && frame.offset == landed_offset_;
  if (flow_ == Flow::invited && in_order) flow_ = Flow::open;
  if (flow_ != Flow::open) return Admission::drop;
  if (!in_order) return Admission::invalid;
  if (landed_offset_ == 0) return begin(frame, inline_bytes);
  return frame.kind == current_.kind && frame.length == current_.length ? Admission::take
                                                                        : Admission::invalid;
}

Admission Responder::begin(const Frame& frame, Bytes inline_bytes) noexcept {
  current_ = frame;
  if (!frame.has_payload()) return serve(frame, inline_bytes);
  if (frame.kind != Kind::write && !receives_.take()) return Admission::wait;
  if (is_send(frame.kind) && frame.length > receives_.capacity()) {
    return fail(Fault::receive_length);
  }
  if (frame.kind == Kind::send_invalidate && keys_.table().open_binding(scope_, frame.key) == nullptr) {
    return fail(Fault::remote_key);
  }
  return Admission::take;
}

Admission Responder::serve(const Frame& frame, Bytes operand_bytes) noexcept {
  if (answer_count_ == most_unanswered) return Admission::invalid;
  Answer answer{
      .sequence = expected_, .atomic = frame.is_atomic(), .old_value = 0, .source = target_of(frame)};
  if (answer.atomic && frame.length != sizeof(uint64_t)) return Admission::invalid;

  Pieces pieces;
  if (!keys_.find_remote(scope_, answer.source, answer.atomic ? remote_atomic : remote_read,
                         {0, frame.length, answer.atomic ? Probe::whole : Probe::never}, pieces)) {
    return fail(Fault::remote_key);
  }
  if (answer.atomic) {
    std::byte* const word = pieces.all().front().data;
    if (address_of(word) % sizeof(uint64_t) != 0) return fail(Fault::bad_request);
    Operands operands{};
    std::memcpy(&operands, operand_bytes.data(), sizeof operands);
    answer.old_value = apply_atomic(word, frame.kind == Kind::fetch_add, operands.value, operands.compare);
  }
  answers_[(first_answer_ + answer_count_++) % most_unanswered] = answer;
  ++expected_;
  return Admission::drop;
}

bool Responder::find(Range range, Pieces& pieces) noexcept {
  if (fault_) return false;
  if (is_send(current_.kind) ? receives_.find(keys_, range, pieces)
                             : keys_.find_remote(scope_, target_of(current_), remote_write, range, pieces)) {
    return true;
  }
  fail_placement();
  return false;
}

void Responder::fail_placement() noexcept {
  fail(is_send(current_.kind) ? Fault::receive_key : Fault::remote_key);
}

void Responder::landed(const Frame& frame) noexcept {
  landed_offset_ = frame.is_last() ? 0 : frame.end_offset();
  if (frame.is_last()) succeed();
}

void Responder::succeed() noexcept {
  Arrival arrival{.solicited = (current_.flags & solicited) != 0, .length = current_.length};
  if (current_.kind == Kind::write_immediate) {
    arrival.op = Op::write_immediate;
    arrival.value = current_.value;
  } else if (current_.kind == Kind::send_invalidate) {
    if (Binding* binding = keys_.table().open_binding(scope_, current_.key))
      keys_.table().invalidate(*binding);
    arrival.op = Op::send_invalidate;
    arrival.value = current_.key;
  }
  if (current_.kind != Kind::write) receives_.finish(arrival);
  finished_flags_ = finished_flags_.value_or(0) | current_.flags;
  ++expected_;
}

Admission Responder::fail(Fault fault) noexcept {
  if (!fault_ && spoils_receive(fault)) receive_failure_ = fault;
  fault_ = fault;
  owes_failure_ = true;
  return Admission::drop;
}

void Responder::turn_away() noexcept {
  flow_ = Flow::turned_away;
  owes_not_ready_ = true;
}

void Responder::look_for_receive() noexcept {
  if (flow_ != Flow::turned_away || fault_ || !receives_.take()) return;
  flow_ = Flow::invited;
  owes_ready_ = true;
}

// Returns whether there may be room for more.
bool Responder::put_answer(Outbox& outbox) noexcept {
  using enum Outbox::Result;
  const Answer& answer = answers_[first_answer_];
  const Frame frame{
      .kind = Kind::answer, .sequence = answer.sequence, .length = answer.source.segment_length};
  Outbox::Result result = full;
  if (!answer.atomic) {
    result = outbox.put_part(frame, answer_offset_, [&](Range range, Pieces& pieces) {
      return keys_.find_remote(scope_, answer.source, remote_read, range, pieces);
    });
  } else if (outbox.put(frame, std::as_bytes(std::span{&answer.old_value, 1}))) {
    result = done;
  }

  if (result == faulted) {
    fail_answer(answer.sequence);
  } else if (result == done) {
    first_answer_ = (first_answer_ + 1) % most_unanswered;
    --answer_count_;
  }
  outbox.acknowledge(acknowledgement());
  return result == done;
}

// No later request may be reported as a success.
void Responder::fail_answer(uint32_t sequence) noexcept {
  expected_ = sequence;
  answer_count_ = 0;
  owes_not_ready_ = owes_ready_ = false;
  fail(Fault::remote_key);
}

void Responder::fill(Outbox& outbox) noexcept {
  if (owes_not_ready_ && outbox.put({.kind = Kind::not_ready, .sequence = expected_}))
    owes_not_ready_ = false;
  if (owes_ready_ && outbox.put({.kind = Kind::ready})) owes_ready_ = false;
  while (answer_count_ != 0 && put_answer(outbox)) {
  }
  if (owes_failure_ && answer_count_ == 0 && outbox.put(farewell())) owes_failure_ = false;
}

Frame Responder::farewell() const noexcept {
  Frame frame{.acknowledged = acknowledgement()};
  if (fault_ && answer_count_ == 0) {
    frame.kind = Kind::failure;
    frame.value = static_cast<uint32_t>(*fault_);
  }
  return frame;
}

}  // namespace dapple::net
