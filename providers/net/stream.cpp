#include "providers/net/stream.h"

#include <sys/epoll.h>

#include <array>
#include <cstring>

#include "providers/net/succeeds.h"
#include "providers/net/tcp.h"

namespace dapple::net {
namespace {

using namespace std::chrono_literals;

constexpr size_t inbox_size = 2 * size_t{most_batch};
// One connection's turn ends after this much, or this many reads, and its requests are then acknowledged.
constexpr size_t bytes_per_turn = size_t{256} * 1024;
constexpr int reads_per_turn = 32;
// After a bulk, this many reads stop at the next header, so that another bulk lands wholly in place.
constexpr unsigned wary_reads_after_bulk = 8;

constexpr unsigned streak_to_favour = 16;
constexpr auto survey_interval = 4us;  // How long the favourite may keep the others waiting.

// The pieces of one system call, without the first `skipped` bytes.
class Gather {
 public:
  explicit Gather(size_t skipped = 0) noexcept : skipped_{skipped} {}

  void add(const void* data, size_t length) noexcept {
    const size_t dropped = std::min(skipped_, length);
    skipped_ -= dropped;
    if (dropped == length) return;
    pieces_[count_++] = {const_cast<std::byte*>(static_cast<const std::byte*>(data)) + dropped,
                         length - dropped};
  }
  void add(Bytes bytes) noexcept { add(bytes.data(), bytes.size()); }
  void add(const Pieces& pieces) noexcept {
    for (const Pieces::Piece& piece : pieces.all()) add(piece.data, piece.length);
  }
  void add_zeroes(size_t length) noexcept {
    static std::array<std::byte, most_bulk / most_segments> zeroes;  // Not constant, to stay out of the file.
    for (; length != 0; length -= std::min(length, zeroes.size()))
      add(zeroes.data(), std::min(length, zeroes.size()));
  }
  [[nodiscard]] std::span<const iovec> all() const noexcept { return {pieces_.data(), count_}; }

 private:
  size_t skipped_;
  size_t count_ = 0;
  std::array<iovec, most_segments + 2> pieces_;
};

}  // namespace

Stream::Stream(Streams& streams, Session& session, CarrierOwner& owner)
    : streams_{streams},
      session_{session},
      outbox_{session.outbox()},
      owner_{owner},
      interest_{EPOLLIN},
      inbox_{std::make_unique_for_overwrite<std::byte[]>(inbox_size)} {}

void Stream::open(int socket, Bytes /*peer_name*/) {
  streams_.sockets_.add(socket, *this);
  ++streams_.open_count_;
  socket_ = socket;
}

void Stream::close() noexcept {
  if (socket_ < 0) return;
  if (streams_.favourite_ == this) {
    streams_.favourite_ = nullptr;
  } else {
    streams_.sockets_.remove(socket_);
  }
  socket_ = -1;
  --streams_.open_count_;
  unlink();
}

void Stream::want(uint32_t event, bool wanted) noexcept {
  const uint32_t interest = wanted ? interest_ | event : interest_ & ~event;
  if (std::exchange(interest_, interest) == interest) return;
  if (streams_.favourite_ == this) streams_.drop_favourite();
  streams_.sockets_.change(socket_, *this, interest);
}

void Stream::fail(long error) noexcept {
  error_ = static_cast<int>(error);
  state_ = State::failed;
}

// ---- Input ----

void Stream::ready(uint32_t events) noexcept {
  if (socket_ < 0) return;
  // A session holds its input for a millisecond at most.
  if (session_.held()) want(EPOLLIN, false);
  if ((events & ~uint32_t{EPOLLIN}) != 0) unlink();
  if (events == EPOLLOUT || !attend()) owner_.review();
}

bool Stream::attend() noexcept {
  turn_bytes_ = 0;
  for (int reads = 0; reads < reads_per_turn && turn_bytes_ < bytes_per_turn; ++reads) {
    if (session_.held() || session_.over() || !(session_.bulk_left() != 0 ? read_bulk() : read_frames()))
      break;
  }
  if (turn_bytes_ == 0 && state_ == State::carrying && !session_.over()) return false;
  streams_.heard_on(*this);
  owner_.review();
  return true;
}

bool Stream::brought_bytes(long result) noexcept {
  if (result > 0) {
    turn_bytes_ += static_cast<size_t>(result);
  } else if (result == 0 || tcp::means_peer_left(-result)) {
    state_ = State::peer_left;
  } else if (result != -EAGAIN) {
    fail(-result);
  }
  return result > 0;
}

size_t Stream::appetite() const noexcept {
  if (wary_reads_ == 0) return inbox_size - unread_;
  Frame frame;
  if (unread_ < sizeof frame) return sizeof frame - unread_;
  std::memcpy(&frame, inbox_.get(), sizeof frame);
  return 2 * sizeof frame + frame.inline_length - unread_;
}

// This and `read_bulk` return whether there may be more.
bool Stream::read_frames() noexcept {
  const size_t wanted = appetite();
  const long count = tcp::receive(socket_, std::span{inbox_.get() + unread_, wanted});
  if (!brought_bytes(count)) return false;
  if (wary_reads_ != 0) --wary_reads_;
  unread_ += static_cast<size_t>(count);
  offer(Clock::now());
  return static_cast<size_t>(count) == wanted;
}

// The same call takes what follows the bulk, up to the start of the next.
bool Stream::read_bulk() noexcept {
  wary_reads_ = wary_reads_after_bulk;
  const size_t left = session_.bulk_left();
  size_t beyond = 0;
  long count = 0;
  if (Pieces place; session_.find_bulk(place)) {
    beyond = sizeof(Frame) + (session_.tail_follows() ? sizeof(Frame) + tail_size : 0);
    Gather into;
    into.add(place);
    into.add(inbox_.get(), beyond);
    count = tcp::receive(socket_, into.all());
  } else {
    count = tcp::discard(socket_, left);
  }
  if (count == -EFAULT) {
    session_.fail_bulk();
    return true;
  }
  if (!brought_bytes(count)) return false;
  const Moment now = Clock::now();
  const size_t landed = std::min(static_cast<size_t>(count), left);
  session_.bulk_arrived(static_cast<uint32_t>(landed), now);
  unread_ = static_cast<size_t>(count) - landed;
  offer(now);
  return static_cast<size_t>(count) == left + beyond;
}

void Stream::offer(Moment now) noexcept {
  const size_t taken = session_.take({inbox_.get(), unread_}, now);
  unread_ -= taken;
  if (unread_ != 0) std::memmove(inbox_.get(), inbox_.get() + taken, unread_);
}

void Stream::resume() noexcept {
  if (socket_ < 0) return;
  offer(Clock::now());
  if (!session_.held()) want(EPOLLIN, true);
}

// ---- Output ----

void Stream::transmit() noexcept {
  if (socket_ < 0 || mute_ || is_linked()) return;
  bool more = false;
  while (!outbox_.empty() || session_.compose()) {
    more = session_.has_news();
    if (!flush(more)) break;
  }
  if (more) tcp::push(socket_);
  const bool stalled = !outbox_.empty() && !mute_;
  if (stalled) streams_.stalled_.push_back(*this);
  want(EPOLLOUT, stalled);
}

// Returns whether the outbox is now empty.
bool Stream::flush(bool more) noexcept {
  const size_t bulk_end = outbox_.frames().size() + outbox_.bulk_length();
  const long count = outbox_.bulk_length() == 0 ? tcp::send(socket_, outbox_.frames().subspan(sent_), more)
                                                : send_around_bulk(more);
  if (count < 0) {
    mute_ = count != -EAGAIN;
    // What a peer said before it left is still to be read.
    if (mute_ && !tcp::means_peer_left(-count)) fail(-count);
    return false;
  }
  sent_ += static_cast<size_t>(count);
  if (sent_ >= bulk_end) outbox_.give_bulk_back();
  if (sent_ < bulk_end + outbox_.closing_frame().size()) return false;
  outbox_.clear();
  sent_ = 0;
  return true;
}

long Stream::send_around_bulk(bool more) noexcept {
  for (;; session_.disown_bulk()) {
    const bool has_memory = !outbox_.bulk().all().empty();
    Gather from{sent_};
    from.add(outbox_.frames());
    has_memory ? from.add(outbox_.bulk()) : from.add_zeroes(outbox_.bulk_length());
    from.add(outbox_.closing_frame());
    const long count = tcp::send(socket_, from.all(), more);
    if (count != -EFAULT || !has_memory) return count;
  }
}

// The kernel has no hold on a consumer's memory between calls, so only an unsent bulk can rest on a grant.
void Stream::withdraw(const Grant& grant) noexcept {
  if (outbox_.bulk().rests_on(grant)) session_.disown_bulk();
}

void Stream::say_farewell() noexcept {
  if (socket_ < 0 || mute_ || (!outbox_.empty() && !flush()) || !session_.owes_farewell()) return;
  const Frame farewell = session_.farewell();
  outbox_.acknowledge(farewell.acknowledged);
  if (outbox_.put(farewell)) (void)flush();
}

// ---- All of them ----

std::unique_ptr<Carrier> Streams::create_carrier(Session& session, CarrierOwner& owner) {
  return std::make_unique<Stream>(*this, session, owner);
}

void Streams::heard_on(Stream& stream) noexcept {
  if (&stream == favourite_) return;
  drop_favourite();
  streak_ = std::exchange(last_heard_, &stream) == &stream ? streak_ + 1 : 0;
  if (streak_ < streak_to_favour || !attended_ || stream.interest_ != EPOLLIN) return;
  sockets_.remove(stream.socket_);
  favourite_ = &stream;
}

void Streams::drop_favourite() noexcept {
  Stream* const stream = std::exchange(favourite_, nullptr);
  if (stream == nullptr) return;
  streak_ = 0;
  const auto add = [&] { sockets_.add(stream->socket_, *stream); };
  if (succeeds(add)) return;
  stream->fail(ENOMEM);
  stream->owner_.review_soon();
}

void Streams::set_attended(bool attended) noexcept {
  attended_ = attended;
  drop_favourite();
}

bool Streams::advance(Moment now, Look look) noexcept {
  if (favourite_ != nullptr && look == Look::quick &&
      (open_count_ == 1 || now - surveyed_ < survey_interval)) {
    return favourite_->attend();
  }
  surveyed_ = now;
  const bool any = sockets_.dispatch();
  return (favourite_ != nullptr && favourite_->attend()) || any;
}

void Streams::withdraw(const Grant& grant) noexcept {
  for (Stream& stream : stalled_) stream.withdraw(grant);
}

}  // namespace dapple::net
