#include "providers/fabric/channel.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

#include "base/failure.h"
#include "base/wrapping.h"
#include "providers/fabric/channels.h"
#include "providers/net/tcp.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

// A consumer that polls is likely to come back for more, and a ring costs its peer a system call.
constexpr auto wakefulness = 100ms;

// The socket and the fabric do not keep step. After the end of one, the other has this long to follow.
constexpr auto linger_time = 1s;
// The same for the last letters of a peer that was killed, and so could not say how many there are.
constexpr auto last_letters_time = 2ms;

// How long a call waits for a bulk that has begun. Giving up is dear: see Channels::close_port.
constexpr auto grace_time = 2s;

}  // namespace

Channel::Channel(Channels& channels, uint32_t token, net::Session& session, net::CarrierOwner& owner)
    : channels_{channels},
      session_{session},
      outbox_{session.outbox()},
      owner_{owner},
      token_{token},
      name_{std::string{reinterpret_cast<const char*>(&token), sizeof token} + channels.port().name()} {}

Channel::~Channel() { channels_.remove(token_); }

void Channel::open(int socket, Bytes peer_name) {
  if (state_ != State::carrying || peer_name.size() <= sizeof peer_token_) {
    throw Failure{bare(DAT_INVALID_ADDRESS), dapple::Step::address,
                  "the connection has no address on the fabric"};
  }
  std::memcpy(&peer_token_, peer_name.data(), sizeof peer_token_);
  const Bytes rest = peer_name.subspan(sizeof peer_token_);
  std::string port_name{reinterpret_cast<const char*>(rest.data()), rest.size()};
  address_ = channels_.port().hold_address(port_name);
  peer_name_ = std::move(port_name);
  channels_.sockets().add(socket, *this);
  socket_ = socket;
  channels_.schedule(*this);  // A letter may have overtaken the greeting.
}

// ---- From the port ----

void Channel::letter_came(Parcel& letter) noexcept {
  if (closing_) return channels_.port().drop_bulk(letter);
  const uint32_t sequence = letter.envelope.sequence;
  auto place = letters_.end();
  while (place != letters_.begin() && precedes(sequence, std::prev(place)->envelope.sequence)) --place;
  if (sequence - taken_ >= 2 * window ||
      (place != letters_.begin() && std::prev(place)->envelope.sequence == sequence)) {
    session_.violated("a letter out of turn");
    channels_.port().drop_bulk(letter);
  } else {
    letters_.insert(place, letter);
  }
  channels_.schedule(*this);
}

void Channel::finished(Parcel& parcel) noexcept {
  if (parcel.error != 0 && (&parcel != incoming_ || parcel.error != FI_ECANCELED)) suffer(parcel.error);
  channels_.schedule(*this);
  if (&parcel == incoming_) return;
  if (&parcel == outgoing_) {
    outgoing_ = nullptr;
    outbox_.give_bulk_back();
  }
  channels_.port().recycle(parcel);
}

void Channel::lose_port() noexcept {
  letters_.clear();
  incoming_ = outgoing_ = nullptr;
  announcement_ = {};
  peer_name_.clear();
  state_ = State::failed;
  if (!closing_) owner_.review_soon();
}

// ---- Input ----

void Channel::take_input(Moment now) noexcept {
  while (is_working() && !session_.over() &&
         (announcement_.bulk_length != 0 ? take_bulk(now) : take_letter(now))) {
  }
}

// This and `take_bulk` return whether they are done with it.
bool Channel::take_letter(Moment now) noexcept {
  if (letters_.empty() || letters_.front().envelope.sequence != taken_) return false;
  Parcel& letter = letters_.front();
  read_ += session_.take(letter.frames().subspan(read_), now);
  if (session_.held() || session_.over()) return false;
  if (std::exchange(read_, 0) != letter.frames().size() ||
      letter.envelope.bulk_length != session_.bulk_left() || precedes(sent_, letter.envelope.taken)) {
    session_.violated("a malformed letter");
    return false;
  }
  if (precedes(peer_taken_, letter.envelope.taken)) peer_taken_ = letter.envelope.taken;
  announcement_ = letter.envelope;
  if (precedes(expected_, ++taken_)) expected_ = taken_;  // Left behind, it would wrap.
  sleep_at_ = channels_.attended() ? now + wakefulness : now;
  channels_.port().recycle(letter);
  return true;
}

bool Channel::take_bulk(Moment now) noexcept {
  Port& port = channels_.port();
  if (incoming_ == nullptr) {
    if (peer_ == Peer::gone) return false;
    landing_.clear();
    if (!session_.find_bulk(landing_)) landing_.clear();
    if (!went_through(port.receive_bulk(announcement_, landing_, incoming_))) return false;
    if (incoming_->stage.bytes) landing_.clear();
    channels_.hurry();
  }
  if (!incoming_->finished || (incoming_->error != 0 && incoming_->error != FI_ECANCELED)) return false;

  // One that was cancelled is posted again. A short one was disowned, and no frame will end its transfer.
  Parcel& bulk = *std::exchange(incoming_, nullptr);
  if (bulk.error == 0) {
    const uint32_t length = std::exchange(announcement_.bulk_length, 0);
    if (bulk.stage.bytes && bulk.length == length) {
      (void)session_.take({bulk.stage.bytes.get(), length}, now);
    } else {
      session_.bulk_arrived(length, now);
    }
  }
  port.recycle(bulk);
  return true;
}

// ---- Output ----

void Channel::transmit() noexcept {
  if (!is_working() || peer_ != Peer::present || error_ != 0) return;
  letter_blocked_ = false;
  while (!outbox_.empty() || (has_credit() && session_.compose())) {
    if (!flush()) break;
  }
  if (taken_ - told_ >= window / 2 && sent_ - peer_taken_ < 2 * window) (void)send_letter({});
  if (peer_asleep_after_) ring();
}

// Returns whether the outbox is now empty.
bool Channel::flush() noexcept {
  if (step_ == Step::frames) {
    if (!has_credit() || !send_letter(outbox_.frames(), outbox_.bulk_length())) return false;
    step_ = outbox_.bulk_length() != 0 ? Step::bulk : Step::waiting;
  }
  if (step_ == Step::bulk) {
    if (!went_through(
            channels_.port().send_bulk(token_, address_, own_announcement_, outbox_.bulk(), outgoing_))) {
      return false;
    }
    channels_.hurry();
    step_ = Step::closing_frame;
  }
  if (step_ == Step::closing_frame) {
    if (!outbox_.closing_frame().empty() && !(has_credit() && send_letter(outbox_.closing_frame())))
      return false;
    step_ = Step::waiting;
  }
  if (outgoing_ != nullptr) return false;
  outbox_.clear();
  step_ = Step::frames;
  return true;
}

bool Channel::send_letter(Bytes frames, uint32_t bulk_length) noexcept {
  const Envelope envelope{
      .channel = peer_token_, .sequence = sent_, .taken = taken_, .bulk_length = bulk_length};
  channels_.wake(*this);
  letter_blocked_ = !went_through(channels_.port().send_letter(token_, address_, envelope, frames));
  if (letter_blocked_) return false;
  if (bulk_length != 0) own_announcement_ = envelope;
  ++sent_;
  told_ = taken_;
  return true;
}

// What the provider has no room for waits in the session, and is offered again at each turn.
bool Channel::went_through(int error) noexcept {
  const bool refused = error == FI_EAGAIN;
  if (refused) {
    if (!blocked_) channels_.hurry();
    channels_.schedule(*this);
  } else if (error != 0) {
    suffer(error);
  }
  blocked_ = refused;
  return error == 0;
}

// ---- Notes ----

void Channel::ready(uint32_t /*events*/) noexcept {
  while (socket_ >= 0 && peer_ == Peer::present) {
    const long count =
        net::tcp::receive(socket_, std::as_writable_bytes(std::span{&note_, 1}).subspan(note_length_));
    if (count == -EAGAIN) return;
    channels_.schedule(*this);
    if (count <= 0) return peer_left();
    note_length_ = (note_length_ + static_cast<size_t>(count)) % sizeof note_;
    if (note_length_ == 0) take_note();
  }
}

void Channel::take_note() noexcept {
  switch (note_.kind) {
    case Note::Kind::asleep:
      if (precedes(sent_, note_.count)) break;
      if (precedes(peer_taken_, note_.count)) peer_taken_ = note_.count;
      peer_asleep_after_ = note_.count;
      return;
    case Note::Kind::farewell: farewell_ = note_; [[fallthrough]];  // A closing peer rings no more.
    case Note::Kind::ring: expected_ = note_.count; return channels_.hurry();
    case Note::Kind::closed: said_closed_ = true; return;
  }
  session_.violated("a malformed note");
}

// Each note answers something of the peer's, so the socket has room unless the peer has left.
void Channel::send_note(const Note& note) noexcept {
  if (peer_ == Peer::present && net::tcp::send(socket_, std::as_bytes(std::span{&note, 1})) != sizeof note) {
    suffer(FI_ECONNRESET);
  }
}

// Some providers take a first letter only once the receiver has polled.
void Channel::ring() noexcept {
  const uint32_t promised = sent_ + (letter_blocked_ ? 1 : 0);
  if (promised == peer_asleep_after_) return;
  peer_asleep_after_.reset();
  send_note({.kind = Note::Kind::ring, .count = promised});
}

bool Channel::is_in_a_hurry() const noexcept {
  return ready_hook_.is_linked() || outgoing_ != nullptr || announcement_.bulk_length != 0 ||
         precedes(taken_, expected_);
}

bool Channel::stays_awake(Moment now) noexcept {
  if (!is_working()) return false;
  if (end_by_ != net::never) channels_.schedule(*this);
  if (is_in_a_hurry() || !letters_.empty()) return true;
  if (asleep_after_ != taken_) {
    if (now < sleep_at_ && !channels_.has_sleeper()) return true;
    asleep_after_ = told_ = taken_;
    send_note({.kind = Note::Kind::asleep, .count = taken_});
  }
  // A provider may need polling to get rid of a letter that it has accepted.
  return sent_ != peer_taken_ || end_by_ != net::never;
}

// ---- Ending ----

// The likeliest cause is the peer's death, which is no failure. Its socket will tell.
void Channel::suffer(int error) noexcept {
  if (error_ == 0) error_ = error;
  end_by_ = std::min(end_by_, Clock::now() + linger_time);
  channels_.wake(*this);
}

void Channel::peer_left() noexcept {
  channels_.sockets().remove(socket_);
  peer_ = said_closed_ ? Peer::closed : Peer::gone;
  left_at_ = Clock::now();
  end_by_ = left_at_ + linger_time;
  expected_ = farewell_ ? farewell_->count : taken_;
  if (peer_ == Peer::gone && incoming_ != nullptr && !incoming_->finished)
    channels_.port().cancel(*incoming_);
}

void Channel::end_if_due(Moment now) noexcept {
  if (end_by_ == net::never || !is_working()) return;
  if (peer_ == Peer::present) {
    if (now < end_by_) return;
    state_ = State::failed;
    return;
  }
  const bool stuck = announcement_.bulk_length != 0 && (incoming_ == nullptr || incoming_->finished);
  const bool heard_all = farewell_ ? stuck || (!precedes(taken_, expected_) && announcement_.bulk_length == 0)
                                   : peer_ == Peer::closed || now >= left_at_ + last_letters_time;
  if (now < end_by_ && (!heard_all || lends_for_input() || lends_for_output())) return;
  if (farewell_) session_.take_farewell(farewell_->outcome);
  state_ = State::peer_left;
}

Cause Channel::cause() const noexcept {
  if (error_ == 0)
    return {while_connected, "see the line before", "the adapter closed its libfabric endpoint"};
  return {while_connected, "set FI_LOG_LEVEL=warn for the provider's own account", "libfabric reported: %s",
          library().strerror(error_)};
}

void Channel::say_farewell() noexcept {
  if (socket_ >= 0) send_note({.kind = Note::Kind::farewell, .count = sent_, .outcome = session_.farewell()});
}

void Channel::withdraw(const Grant& grant) noexcept {
  const bool is_source = outbox_.bulk().rests_on(grant);
  if (is_source && outgoing_ == nullptr) session_.disown_bulk();
  const bool input = lends_for_input() && landing_.rests_on(grant);
  const bool output = is_source && outgoing_ != nullptr;
  if (input || output) reclaim(input, output);
}

// Afterwards the provider no longer touches the consumer's memory for the bulk in those directions.
void Channel::reclaim(bool input, bool output) noexcept {
  const Parcel* const incoming = input ? incoming_ : nullptr;
  const uint32_t letters_taken = taken_;
  const uint32_t sequence = own_announcement_.sequence;
  const auto is_lent = [&] {
    return (incoming != nullptr && taken_ == letters_taken && lends_for_input()) ||
           (output && own_announcement_.sequence == sequence && lends_for_output());
  };
  if (incoming != nullptr) channels_.port().cancel(*incoming_);
  const Moment end = Clock::now() + grace_time;
  while (is_lent() && Clock::now() < (peer_ == Peer::present ? end : end_by_))
    channels_.progress_while_waiting();
  // A peer that has left sent all that it was going to, and what has not moved by now never will.
  if (is_lent() && peer_ == Peer::present) channels_.close_port();
}

void Channel::close() noexcept {
  if (std::exchange(closing_, true)) return;
  if (!peer_name_.empty() && step_ == Step::bulk && peer_ == Peer::present) {
    // The peer waits for the bulk that was announced.
    outbox_.give_bulk_back();
    (void)channels_.port().send_bulk(token_, address_, own_announcement_, outbox_.bulk(), outgoing_);
  }
  while (!letters_.empty()) channels_.port().drop_bulk(letters_.front());
  reclaim(lends_for_input(), false);
  const bool is_owed = announcement_.bulk_length != 0 &&
                       (incoming_ == nullptr || (incoming_->finished && incoming_->error == FI_ECANCELED));
  if (is_owed && peer_ != Peer::gone) channels_.port().drop_bulk(announcement_);
  // Only now, since the peer may be closing too, and waiting for its own bulk to be taken.
  reclaim(false, !outbox_.bulk().all().empty());

  if (incoming_ != nullptr && incoming_->finished) channels_.port().recycle(*incoming_);
  incoming_ = outgoing_ = nullptr;
  if (!peer_name_.empty()) channels_.port().release_address(peer_name_);
  if (socket_ >= 0) {
    send_note({.kind = Note::Kind::closed});
    if (peer_ == Peer::present) channels_.sockets().remove(socket_);
    channels_.note_closing(peer_ == Peer::gone, peer_ == Peer::present ? 2 * linger_time : 0s);
  }
  socket_ = -1;
  ready_hook_.unlink();
  awake_hook_.unlink();
}

}  // namespace dapple::fabric
