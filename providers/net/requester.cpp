#include "providers/net/requester.h"

#include <algorithm>
#include <bit>

#include "base/memory.h"
#include "base/wrapping.h"

namespace dapple::net {
namespace {

bool has_answer(Op op) noexcept { return op == Op::read || op == Op::fetch_add || op == Op::compare_swap; }

bool is_copied(const Work& work) noexcept {
  return work.op != Op::bind && !has_answer(work.op) && work.length <= unchecked_inline_size;
}

Kind kind_of(Op op) noexcept {
  switch (op) {
    case Op::send_invalidate: return Kind::send_invalidate;
    case Op::write: return Kind::write;
    case Op::write_immediate: return Kind::write_immediate;
    case Op::read: return Kind::read;
    case Op::fetch_add: return Kind::fetch_add;
    case Op::compare_swap: return Kind::compare_swap;
    default: return Kind::send;
  }
}

uint32_t wire_length(const Work& work) noexcept {
  return has_answer(work.op) && work.op != Op::read ? sizeof(uint64_t) : work.length;
}

}  // namespace

Requester::Requester(const WorkQueue& queue, Locator& keys, uint32_t zone)
    : queue_{queue},
      keys_{keys},
      zone_{zone},
      succeeded_{queue.posted()},
      next_{succeeded_},
      posted_{succeeded_},
      awaited_{succeeded_},
      wire_origin_{succeeded_},
      copy_mask_{std::bit_ceil(queue.depth()) - 1},
      copies_{std::make_unique_for_overwrite<Copy[]>(size_t{copy_mask_} + 1)} {}

void Requester::posted(const Work& work) noexcept {
  if (!busy()) copy_origin_ = posted_;
  if (is_copied(work)) {
    Copy& copy = copy_of(posted_);
    copy.readable = true;
    std::byte* to = copy.bytes.data();
    for (const Segment& segment : work.segments()) {
      // The key only matters if its region is zero-based.
      const uint32_t length = segment.segment_length;
      Pieces source;
      if (!keys_.find_local(zone_, {&segment, 1}, local_read, {0, length, Probe::first_use}, source)) {
        copy.readable = copy.readable && is_accessible(segment.virtual_address, length, false);
        if (copy.readable) source.add({at_address(segment.virtual_address), length, 0, nullptr});
      }
      source.gather(to);
      to += length;
    }
  }
  ++posted_;
  if (!work.suppressed() || has_answer(work.op)) awaited_ = posted_;
}

bool Requester::may_start(const Work& work) const noexcept {
  if (work.op == Op::bind) return false;
  if (work.fenced() && unanswered_ != 0) return false;
  // The target reads its memory as it sends the answer, and must not find a later request's bytes there.
  if (work.op != Op::read && unanswered_reads_ != 0) return false;
  return !has_answer(work.op) || unanswered_ < most_unanswered;
}

// In a run of middling transfers, which would each be acknowledged alone, every fourth asks for all.
bool Requester::can_share_acknowledgement() const noexcept {
  const auto is_middling = [](const Work& work) {
    return (work.op == Op::send || work.op == Op::write) && !work.suppressed() && work.length > most_inline &&
           work.length <= most_bulk / 8;
  };
  return is_middling(queue_[next_]) && next_ + 1 != posted_ && next_ % 4 != 3 &&
         is_middling(queue_[next_ + 1]);
}

Frame Requester::frame_for(const Work& work) const noexcept {
  const bool awaited =
      (!work.suppressed() && !can_share_acknowledgement()) || (posted_ - succeeded_) * 2 >= queue_.depth();
  return {.kind = kind_of(work.op),
          .flags = static_cast<uint8_t>((awaited ? prompt : 0) | (work.solicited() ? solicited : 0)),
          .sequence = next_ - wire_origin_,
          .length = wire_length(work),
          .key = work.op == Op::send ? 0 : work.remote_key,
          .value = work.op == Op::write_immediate ? work.immediate : 0,
          .address = work.op == Op::send || work.op == Op::send_invalidate ? 0 : work.remote_address};
}

// A transfer that cannot finish must not begin: the target would see a part of it. The last byte stands for
// the pages, since probing all of them would take too long.
bool Requester::can_finish(const Work& work) noexcept {
  const uint32_t length = wire_length(work);
  const auto has = [&](Range range) {
    Pieces pieces;
    return keys_.find_local(zone_, work.segments(), local_right(work.op), range, pieces);
  };
  const bool in_parts = length > most_bulk || (length > most_inline && work.segment_count > 1);
  if (!in_parts && !has_answer(work.op)) return true;
  return length <= most_transfer && has({0, length, Probe::never}) && (!in_parts || has({length - 1, 1}));
}

Outbox::Result Requester::put(const Work& work, Outbox& outbox) noexcept {
  using enum Outbox::Result;
  const Frame frame = frame_for(work);
  if (is_copied(work)) {
    const Copy& copy = copy_of(next_);
    if (!copy.readable) return faulted;
    return outbox.put(frame, Bytes{copy.bytes}.first(work.length)) ? done : full;
  }
  if (next_ == doomed_ || (sent_offset_ == 0 && !can_finish(work))) return faulted;
  if (!has_answer(work.op)) {
    return outbox.put_part(frame, sent_offset_, [&](Range range, Pieces& pieces) {
      return keys_.find_local(zone_, work.segments(), local_read, range, pieces);
    });
  }

  Operands operands{};
  if (frame.is_atomic()) operands = {work.atomic.value, work.atomic.compare};
  if (!outbox.put(frame, std::as_bytes(std::span{&operands, frame.is_atomic() ? 1U : 0U}))) return full;
  count_unanswered(work.op, 1);
  return done;
}

void Requester::fill(Outbox& outbox) noexcept {
  while (has_news() && !failure_ && outbox.has_room(0) && may_start(queue_[next_])) {
    const Work& work = queue_[next_];
    const Outbox::Result result = put(work, outbox);
    // Earlier requests get their outcomes first, after which this one is tried again.
    if (result == Outbox::Result::faulted && next_ == succeeded_) {
      fail(work.length > most_transfer ? Fault::local_length : Fault::local_key);
    }
    if (result != Outbox::Result::done) break;
    ++next_;
  }
}

void Requester::doom(uint32_t sequence) noexcept {
  doomed_ = sequence + wire_origin_;
  sent_offset_ = 0;
  if (next_ != succeeded_ && next_ - 1 == doomed_) --next_;
}

void Requester::count_unanswered(Op op, int change) noexcept {
  if (has_answer(op)) unanswered_ += static_cast<uint32_t>(change);
  if (op == Op::read) unanswered_reads_ += static_cast<uint32_t>(change);
}

bool Requester::acknowledge(uint32_t sequence) noexcept {
  const Sequence end = sequence + wire_origin_;
  if (end - succeeded_ > next_ - succeeded_) return precedes(end, succeeded_);
  for (; succeeded_ != end; ++succeeded_) {
    if (has_answer(oldest().op)) return false;
  }
  return true;
}

bool Requester::rewind(uint32_t sequence) noexcept {
  const Sequence first = sequence + wire_origin_;
  if (paused_ || first - succeeded_ > next_ - succeeded_ || (first == succeeded_ && answer_offset_ != 0)) {
    return false;
  }
  while (next_ != first) {
    const Work& work = queue_[--next_];
    count_unanswered(work.op, -1);
    queue_.count_detour(Detour::sent_again, work.length);
  }
  sent_offset_ = 0;
  paused_ = true;
  return true;
}

Admission Requester::admit(const Frame& frame) noexcept {
  bool sound = true;
  switch (frame.kind) {
    case Kind::not_ready: sound = rewind(frame.sequence); break;
    case Kind::ready: sound = std::exchange(paused_, false); break;
    case Kind::failure:
      sound = busy();
      fail(refusal_from(frame.value));
      break;
    case Kind::answer:
      if (succeeded_ != next_ && has_answer(oldest().op) && frame.sequence == succeeded_ - wire_origin_ &&
          frame.length == wire_length(oldest()) && frame.offset == answer_offset_) {
        return Admission::take;
      }
      sound = false;
      break;
    default: break;
  }
  return sound ? Admission::drop : Admission::invalid;
}

bool Requester::find(Range range, Pieces& pieces) noexcept {
  if (keys_.find_local(zone_, oldest().segments(), local_write, range, pieces)) return true;
  fail(Fault::local_key);
  return false;
}

void Requester::landed(const Frame& answer) noexcept {
  answer_offset_ = answer.is_last() ? 0 : answer.end_offset();
  if (!answer.is_last()) return;
  count_unanswered(oldest().op, -1);
  ++succeeded_;
}

void Requester::bound() noexcept {
  next_ = ++succeeded_;
  ++wire_origin_;
}

void Requester::fail(Fault fault) noexcept {
  if (busy() && !failure_) failure_ = fault;
}

}  // namespace dapple::net
