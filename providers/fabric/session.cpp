#include "providers/fabric/session.h"

#include <new>

#include "base/log.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

// An acknowledgement of its own costs as much as a message, so it waits this long for one to ride on.
constexpr auto reply_time = 50us;
constexpr auto unawaited_acknowledgement_time = 1ms;

// A request that finds no receive blocks the connection for a moment, in case one is about to be posted.
// Then it is turned away, so that what the peer says about our own requests gets through.
constexpr auto hold_time = 1ms;
constexpr auto hold_time_while_waiting = 100us;

// After a fault the peer should close first: a reset from us could overtake the news.
constexpr auto linger_time = 250ms;

}  // namespace

Session::Session(Carrier& carrier, KeyTable& keys, Scope scope, const WorkQueue& requests, Receives& receives)
    : carrier_{carrier},
      requester_{requests, keys, scope.zone},
      responder_{keys, scope, receives},
      inbox_{std::make_unique_for_overwrite<std::byte[]>(most_message)} {}

// ---- Speaking ----

void Session::greet() noexcept {
  must_speak_ = true;
  transmit();
}

void Session::post(const Work& work, Moment now) noexcept {
  replies_quickly_ = now - last_arrival_ < reply_time;
  requester_.posted(work);
  transmit();
}

void Session::bound() noexcept {
  requester_.bound();
  transmit();
}

void Session::sent() noexcept {
  if (--sending_ != 0) return;
  outbox_.clear();
  transmit();
}

// One message at a time is in libfabric's hands. What is posted meanwhile shares the next one.
void Session::transmit() noexcept {
  if (sending_ != 0 || over()) return;
  outbox_.acknowledge(responder_.acknowledgement());
  requests_first_ = !requests_first_;
  if (requests_first_ && !responder_.failed()) requester_.fill(outbox_);
  responder_.fill(outbox_);
  if (!requests_first_ && !responder_.failed()) requester_.fill(outbox_);
  if (responder_.failed() && linger_until_ == never) linger_until_ = Clock::now() + linger_time;

  if (outbox_.empty() ? must_speak_ : outbox_.owes_acknowledgement()) (void)outbox_.put({});
  if (outbox_.empty()) return;
  must_speak_ = outbox_.owes_acknowledgement();
  acknowledge_by_ = never;

  const iovec message = outbox_.message();
  sending_ = outbox_.bulk().empty() ? 1 : 2;
  if (outbox_.bulk().empty()) return carrier_.send({&message, 1});
  carrier_.send_both({&message, 1}, outbox_.bulk().vectors());
}

void Session::plan_acknowledgement(Moment now, bool attended) noexcept {
  const std::optional<uint8_t> flags = responder_.take_finished_flags();
  if (!flags) return;
  last_arrival_ = now;
  Moment due = now;  // Which is after the messages that have already arrived.
  if ((*flags & prompt) == 0) {
    due += unawaited_acknowledgement_time;
  } else if (attended && replies_quickly_ && !requester_.waiting()) {
    due += reply_time;
  } else if (frame_.bulk_length != 0) {
    must_speak_ = true;
  }
  acknowledge_by_ = std::min(acknowledge_by_, due);
}

void Session::expire(Moment now) noexcept {
  if (linger_until_ <= now) over_ = true;
  if (hold_until_ <= now) {
    responder_.turn_away();
    read_frames(now);
  }
  if (acknowledge_by_ <= now) {
    acknowledge_by_ = never;
    replies_quickly_ = false;
    must_speak_ = true;
  }
  transmit();
}

// ---- Listening ----

void Session::await_frames() noexcept {
  const iovec inbox{inbox_.get(), most_message};
  carrier_.receive({&inbox, 1});
}

void Session::received(size_t length, Moment now, bool attended) noexcept {
  if (landing_ == Landing::frames) {
    unread_ = {inbox_.get(), length};
  } else {
    finish_bulk(length);
  }
  read_frames(now);
  plan_acknowledgement(now, attended);
  transmit();
}

void Session::retry(Moment now) noexcept {
  if (over()) return;
  responder_.look_for_receive();
  if (hold_until_ != never) {
    read_frames(now);
    plan_acknowledgement(now, false);
  }
  transmit();
}

void Session::read_frames(Moment now) noexcept {
  while (!unread_.empty() && !over()) {
    const std::optional<Frame> frame = parse_frame(unread_);
    if (!frame) return violated("a malformed frame");
    if (!requester_.acknowledge(frame->acknowledged)) return violated("a false acknowledgement");
    frame_ = *frame;
    heard_from_peer_ = true;

    const Admission admission =
        frame_.is_request() ? responder_.admit(frame_, inline_bytes()) : requester_.admit(frame_);
    if (admission == Admission::invalid) return violated("a frame out of turn");
    if (admission == Admission::wait) {
      hold_until_ = std::min(hold_until_, now + (requester_.waiting() ? hold_time_while_waiting : hold_time));
      return;
    }
    hold_until_ = never;
    if (frame_.bulk_length != 0) return await_bulk(admission == Admission::take);
    finish_frame(admission == Admission::take);
  }
  if (!over()) await_frames();
}

void Session::await_bulk(bool wanted) noexcept {
  Pieces pieces;
  if (!wanted || !find({frame_.offset, frame_.bulk_length, Copier::kernel}, pieces)) {
    landing_ = Landing::nowhere;
    carrier_.skip();
  } else if (pieces.all().size() <= Loan::most_pieces) {
    landing_ = Landing::in_place;
    landing_place_.take(pieces);
    carrier_.receive(landing_place_.vectors());
  } else {
    if (!stage_) stage_.reset(new (std::nothrow) std::byte[most_bulk]);
    if (!stage_) {
      log(Level::error, "dapple-net: no memory to stage a transfer of many segments");
      over_ = true;
      return;
    }
    landing_ = Landing::staged;
    const iovec stage{stage_.get(), frame_.bulk_length};
    carrier_.receive({&stage, 1});
  }
}

void Session::finish_bulk(size_t length) noexcept {
  const Landing landing = std::exchange(landing_, Landing::frames);
  landing_place_.give_back();
  if (length != frame_.bulk_length) return violated("a bulk of the wrong length");
  finish_frame(landing == Landing::in_place ||
               (landing == Landing::staged && place(frame_.offset, {stage_.get(), length})));
}

void Session::finish_frame(bool wanted) noexcept {
  if (wanted && place(frame_.inline_offset(), inline_bytes())) {
    if (frame_.is_request()) {
      responder_.landed(frame_);
    } else {
      requester_.landed(frame_);
    }
  }
  unread_ = unread_.subspan(sizeof frame_ + frame_.inline_length);
}

bool Session::find(Range range, Pieces& pieces) noexcept {
  return frame_.is_request() ? responder_.find(range, pieces) : requester_.find(range, pieces);
}

bool Session::place(uint32_t offset, Bytes bytes) noexcept {
  Pieces pieces;
  if (!find({offset, static_cast<uint32_t>(bytes.size())}, pieces)) return false;
  pieces.scatter(bytes);
  return true;
}

// ---- Ending ----

void Session::violated(const char* what) noexcept {
  log(Level::error, "dapple-net: the peer sent %s", what);
  requester_.fail(DAT_DTO_ERR_BAD_RESPONSE);
  over_ = true;
}

bool Session::lends(const Grant& grant) const noexcept {
  return landing_place_.rests_on(grant) || outbox_.bulk().rests_on(grant);
}

void Session::recall(const Grant& grant) noexcept {
  if (!landing_place_.rests_on(grant)) {
    requester_.fail_if_using(grant);
  } else if (frame_.is_request()) {
    responder_.fail_placement();
  } else {
    requester_.fail(DAT_DTO_ERR_LOCAL_PROTECTION);
  }
  over_ = true;
}

std::optional<Frame> Session::farewell() const noexcept {
  const Frame frame = responder_.farewell();
  const bool news = frame.kind == Kind::failure || frame.acknowledged != outbox_.acknowledged() ||
                    outbox_.owes_acknowledgement();
  return news ? std::optional{frame} : std::nullopt;
}

void Session::closed() noexcept {
  over_ = true;
  acknowledge_by_ = hold_until_ = linger_until_ = never;
  landing_place_.give_back();
  outbox_.clear();
}

}  // namespace dapple::fabric
