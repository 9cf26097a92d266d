#include "providers/net/session.h"

#include <cstring>

namespace dapple::net {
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

Session::Session(Locator& keys, Scope scope, const WorkQueue& requests, Receives& receives, BulkRules rules)
    : probe_{keys.probe()},
      bulk_probe_{rules.probe},
      requester_{requests, keys, scope.zone},
      outbox_{rules},
      responder_{keys, scope, receives} {}

// ---- Speaking ----

void Session::meet(Neighbour& neighbour, uint32_t peer_number) noexcept {
  neighbour_ = &neighbour;
  peer_number_ = peer_number;
}

void Session::post(const Work& work, Moment now) noexcept {
  if (neighbour_ != nullptr) {
    neighbour_->replies_quickly = now - neighbour_->asked_at < reply_time;
    neighbour_->last_posted = this;
    Session* const asked = neighbour_->last_asked;
    if (asked != nullptr && asked != this && asked->awaits_reply_) acknowledge_early_for(*asked, now);
  }
  requester_.posted(work);
}

// The other session still sends its own, in case this connection is slow or ends, but it need not hurry.
void Session::acknowledge_early_for(Session& other, Moment now) noexcept {
  if (!outbox_.empty() || early_acknowledgement_) return;
  early_acknowledgement_ = {.kind = Kind::early_acknowledgement,
                            .sequence = other.responder_.acknowledgement(),
                            .key = other.peer_number_};
  other.awaits_reply_ = false;
  other.acknowledge_by_ = now + unawaited_acknowledgement_time;
}

// Requests and answers take turns to go first, so that neither starves the other.
bool Session::compose() noexcept {
  if (over() || !(must_speak_ || has_news())) return false;
  outbox_.acknowledge(responder_.acknowledgement());
  if (early_acknowledgement_) (void)outbox_.put(*std::exchange(early_acknowledgement_, std::nullopt));
  requests_first_ = !requests_first_;
  if (requests_first_ && !responder_.failed()) requester_.fill(outbox_);
  responder_.fill(outbox_);
  if (!requests_first_ && !responder_.failed()) requester_.fill(outbox_);
  if (responder_.failed() && linger_until_ == never) linger_until_ = Clock::now() + linger_time;

  if (outbox_.empty() ? must_speak_ : outbox_.owes_acknowledgement()) (void)outbox_.put({});
  if (outbox_.empty()) return false;
  must_speak_ = outbox_.owes_acknowledgement();
  acknowledge_by_ = never;
  awaits_reply_ = false;
  return true;
}

void Session::disown_bulk() noexcept {
  const Frame announcement = outbox_.disown_bulk();
  if (announcement.is_request()) {
    requester_.doom(announcement.sequence);
  } else {
    responder_.fail_answer(announcement.sequence);
  }
}

bool Session::plan_acknowledgement(bool attended) noexcept {
  const std::optional<uint8_t> flags = responder_.take_finished_flags();
  if (!flags) return false;
  neighbour_->last_asked = this;
  neighbour_->asked_at = arrived_;
  // If both consumers wait for a completion, neither will reply.
  const Session* const poster = neighbour_->last_posted;
  const bool waiting = requester_.waiting() || (poster != nullptr && poster->requester_.waiting());
  const bool was_long = std::exchange(had_bulk_, false);
  if ((*flags & prompt) == 0) {
    acknowledge_by_ = std::min(acknowledge_by_, arrived_ + unawaited_acknowledgement_time);
  } else if (attended && neighbour_->replies_quickly && !waiting && !was_long) {
    awaits_reply_ = true;
    acknowledge_by_ = std::min(acknowledge_by_, arrived_ + reply_time);
  } else {
    must_speak_ = true;
  }
  return true;
}

void Session::expire(Moment now) noexcept {
  if (linger_until_ <= now) over_ = true;
  if (hold_until_ <= now) responder_.turn_away();
  if (acknowledge_by_ <= now) {
    acknowledge_by_ = never;
    if (std::exchange(awaits_reply_, false)) neighbour_->replies_quickly = false;
    must_speak_ = true;
  }
}

// ---- Listening ----

void Session::set_time(Moment now) noexcept {
  arrived_ = now;
  has_arrival_ = true;
  probe_.set_time(now);
}

size_t Session::take(Bytes input, Moment now) noexcept {
  set_time(now);
  Bytes rest = input;
  while (!rest.empty() && !over()) {
    if (bulk_left_ != 0) {
      const auto length = static_cast<uint32_t>(std::min<size_t>(bulk_left_, rest.size()));
      place(frame_.end_offset() - bulk_left_, rest.first(length));
      advance_bulk(length);
      rest = rest.subspan(length);
      continue;
    }
    if (rest.size() < sizeof frame_) break;
    std::memcpy(&frame_, rest.data(), sizeof frame_);
    if (!frame_.is_sound()) violated("a malformed frame");
    const size_t length = sizeof frame_ + frame_.inline_length;
    if (over() || rest.size() < length || !take_frame(rest.subspan(sizeof frame_, frame_.inline_length)))
      break;
    rest = rest.subspan(length);
  }
  return input.size() - rest.size();
}

bool Session::take_frame(Bytes inline_bytes) noexcept {
  if (!requester_.acknowledge(frame_.acknowledged)) {
    violated("a false acknowledgement");
    return false;
  }
  heard_from_peer_ = true;
  if ((frame_.flags & goodbye) != 0) heard_goodbye_ = true;
  if (frame_.kind == Kind::early_acknowledgement) {
    const auto found = neighbour_->connections.find(frame_.key);
    if (found != neighbour_->connections.end()) found->second->acknowledged_early(frame_.sequence);
  }
  const Admission admission =
      frame_.is_request() ? responder_.admit(frame_, inline_bytes) : requester_.admit(frame_);
  if (admission == Admission::invalid) violated("a frame out of turn");
  if (admission == Admission::wait) {
    hold_until_ =
        std::min(hold_until_, arrived_ + (requester_.waiting() ? hold_time_while_waiting : hold_time));
    return false;
  }
  hold_until_ = never;
  wanted_ = admission == Admission::take;
  bulk_left_ = frame_.bulk_length;
  if (bulk_left_ != 0) {
    had_bulk_ = had_bulk_ || frame_.is_request();
    return true;
  }
  place(frame_.offset, inline_bytes);
  finish_frame();
  return true;
}

bool Session::find(Range range, Pieces& pieces) noexcept {
  wanted_ =
      wanted_ && (frame_.is_request() ? responder_.find(range, pieces) : requester_.find(range, pieces));
  return wanted_;
}

void Session::place(uint32_t offset, Bytes bytes) noexcept {
  if (Pieces pieces; find({offset, static_cast<uint32_t>(bytes.size())}, pieces)) pieces.scatter(bytes);
}

void Session::finish_frame() noexcept {
  if (!wanted_) return;
  if (frame_.is_request()) {
    responder_.landed(frame_);
  } else {
    requester_.landed(frame_);
  }
}

bool Session::find_bulk(Pieces& pieces) noexcept {
  if (!find({frame_.end_offset() - bulk_left_, bulk_left_, bulk_probe_}, pieces)) return false;
  bulk_end_ = address_of(pieces.all().back().data) + pieces.all().back().length - 1;
  return true;
}

void Session::bulk_arrived(uint32_t length, Moment now) noexcept {
  set_time(now);
  // The tail most likely goes to the page that the bulk ended on.
  if (length == bulk_left_ && wanted_ && bulk_probe_ == Probe::never) probe_.vouch(bulk_end_);
  advance_bulk(length);
}

void Session::advance_bulk(uint32_t length) noexcept {
  bulk_left_ -= length;
  if (bulk_left_ == 0) finish_frame();
}

void Session::fail_bulk() noexcept {
  if (!std::exchange(wanted_, false)) return;
  if (frame_.is_request()) {
    responder_.fail_placement();
  } else {
    requester_.fail(Fault::local_key);
  }
}

// ---- Ending ----

void Session::violated(const char* what) noexcept {
  if (violation_ == nullptr) violation_ = what;
  requester_.fail(Fault::bad_response);
  over_ = true;
}

Frame Session::farewell() const noexcept {
  Frame frame = responder_.farewell();
  if (leaving_) frame.flags |= goodbye;
  return frame;
}

bool Session::owes_farewell() const noexcept {
  return leaving_ || responder_.failed() || responder_.acknowledgement() != outbox_.told();
}

void Session::take_farewell(const Frame& farewell) noexcept {
  if ((farewell.flags & goodbye) != 0) heard_goodbye_ = true;
  if (over() || !farewell.is_sound() || !requester_.acknowledge(farewell.acknowledged)) return;
  if (farewell.kind == Kind::failure) (void)requester_.admit(farewell);
}

void Session::closed() noexcept {
  over_ = true;
  acknowledge_by_ = hold_until_ = linger_until_ = never;
  outbox_.clear();
  if (neighbour_ == nullptr) return;
  if (neighbour_->last_asked == this) neighbour_->last_asked = nullptr;
  if (neighbour_->last_posted == this) neighbour_->last_posted = nullptr;
  neighbour_ = nullptr;
}

}  // namespace dapple::net
