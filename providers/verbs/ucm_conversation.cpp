#include "providers/verbs/ucm_conversation.h"

#include <algorithm>

#include "providers/verbs/ucm_switchboard.h"

namespace dapple::verbs::ucm {
namespace {

// Resend n is due 2^(n-1) times `first` after the first send.
Clock::duration pause_after(uint32_t sent, Tuning::Time first) {
  const uint32_t doublings = std::clamp(sent, 2U, 24U) - 2;
  return std::min<Tuning::Time>(first * (1 << doublings), std::chrono::hours{1});
}

}  // namespace

class Conversation::Handle final : public scm::Session {
 public:
  Handle(Conversation& conversation, Party* party) : Session{party}, conversation_{conversation} {}
  ~Handle() override { conversation_.let_go(); }

  void answer(scm::Message message, uint16_t /*peer_version*/) noexcept override {
    conversation_.answer(message);
  }
  void confirm() noexcept override { conversation_.confirm(); }
  void say_goodbye() noexcept override { conversation_.leave(); }
  [[nodiscard]] bool is_open() const noexcept override { return conversation_.state_ < State::leaving; }
  [[nodiscard]] uint16_t local_port() const noexcept override { return conversation_.key_.own_port; }
  [[nodiscard]] Party* party() const noexcept { return party_; }

 private:
  Conversation& conversation_;
};

Conversation::Key::Key(uint32_t own, const Station& peer, uint32_t theirs) noexcept
    : own_port{static_cast<uint16_t>(own)},
      peer_port{static_cast<uint16_t>(theirs)},
      queue_number{peer.queue_number},
      lid{peer.lid},
      gid{peer.lid == 0 ? peer.gid : scm::Gid{}} {}

Conversation::Conversation(Switchboard& board, const Key& key, Mailbox::Route route, const Message& ours,
                           const Message* request)
    : board_{board},
      key_{key},
      route_{std::move(route)},
      ours_{ours},
      active_{request == nullptr},
      state_{active_ ? State::asking : State::deliberating},
      peer_queue_number_{active_ ? 0 : request->body.queue_number},
      timer_{board.reactor(), [this] { expire(); }} {}

std::unique_ptr<scm::Session> Conversation::open(scm::Session::Party* party) {
  auto session = std::make_unique<Handle>(*this, party);
  session_ = session.get();
  if (active_) start_sending(State::asking);
  return session;
}

scm::Session::Party* Conversation::party() const noexcept {
  return session_ != nullptr ? session_->party() : nullptr;
}

std::optional<Clock::time_point> Conversation::leaving_until() const noexcept {
  return state_ == State::leaving ? std::optional{due_} : std::nullopt;
}

// ---- Sending ----

void Conversation::send(Operation operation) noexcept {
  ours_.operation = operation;
  board_.mailbox().send(route_, ours_);
}

void Conversation::start_sending(State state) noexcept {
  state_ = state;
  sent_ = 0;
  send_again();
}

void Conversation::send_again() noexcept {
  const Tuning& tuning = board_.tuning();
  // Stock takes a connection request with a count of zero for a new one.
  ours_.resends = static_cast<uint8_t>(std::min(sent_++, 255U));
  Tuning::Time first = tuning.request_time;
  if (state_ == State::asking) {
    send(Operation::connection_request);
  } else if (state_ == State::answering) {
    send(Operation::reply);
    first = tuning.reply_time;
  } else {
    // Stock ignores a disconnect until it has the confirmation, which may be what was lost.
    if (active_) send(Operation::ready);
    send(Operation::disconnect);
    if (sent_ > tuning.disconnect_resends) return finish();
    first = tuning.disconnect_time;
  }
  const Clock::duration pause = route_ ? pause_after(sent_, first) : Clock::duration{};
  due_ = Clock::now() + pause;
  timer_.start(pause);
}

void Conversation::expire() noexcept {
  if (state_ == State::over) return board_.forget(*this);
  if (state_ == State::connected) {
    connect();
    return party()->on_doubt();
  }
  if (state_ == State::leaving || (route_ && sent_ < board_.tuning().sends)) return send_again();
  party()->on_trouble(
      {while_connecting,
       "check that the peer still runs; DAPL_UCM_RETRY and DAPL_UCM_REP_TIME say how long to try",
       "the ucm peer with LID %u and queue pair %u does not answer", key_.lid, key_.queue_number});
  lose(active_ ? Ending::unreachable : Ending::broken);
}

// ---- Our party ----

void Conversation::answer(const scm::Message& body) noexcept {
  if (state_ != State::deliberating) return;
  if (body.operation == scm::Operation::reply) {
    ours_.body = body;
    return start_sending(State::answering);
  }
  ours_.body.set_private_data(body.private_data());
  verdict_ = static_cast<Operation>(body.operation);
  send(verdict_);
  finish();
}

void Conversation::confirm() noexcept {
  verdict_ = Operation::ready;
  send(verdict_);
  connect();
}

void Conversation::connect() noexcept {
  state_ = State::connected;
  const Tuning::Time period = board_.tuning().probe_time;
  period != Tuning::Time{} ? timer_.start(period) : timer_.cancel();
}

// A peer that has our reply counts as connected, whether or not we have heard so.
void Conversation::leave() noexcept {
  if (state_ == State::connected || state_ == State::answering) start_sending(State::leaving);
}

void Conversation::let_go() noexcept {
  session_ = nullptr;
  if (state_ < State::connected) send(Operation::refuse);
  if (state_ != State::leaving) finish();
}

void Conversation::finish() noexcept {
  state_ = State::over;
  timer_.cancel();
  if (session_ != nullptr) return;
  timer_.start(board_.tuning().time_wait);
  board_.enter_time_wait(*this);
}

void Conversation::lose(Ending ending) noexcept {
  finish();
  if (scm::Session::Party* told = party()) told->on_loss(ending);
}

// ---- The peer ----

bool Conversation::began_with(const Message& request) const noexcept {
  return request.source.id == ours_.destination.id && request.body.queue_number == peer_queue_number_ &&
         (request.resends != 0 || state_ < State::leaving);
}

bool Conversation::supersede() noexcept {
  if (session_ == nullptr) return true;
  if (state_ != State::over) lose(Ending::closed);
  return false;
}

void Conversation::hear_answer(const Message& message) {
  const scm::Message request = ours_.body;
  ours_ = in_answer_to(message, ours_.sender, ours_.source.id);
  ours_.body = request;
  // A refusal from no handshake at all is for want of a listener.
  if (message.operation == Operation::refuse && message.source.id == 0) return lose(Ending::no_listener);
  if (message.operation == Operation::reply) {
    ours_.body.mtu = std::min(request.mtu, message.body.mtu);
    state_ = State::deliberating;
    timer_.cancel();
  } else {
    finish();
  }
  party()->on_message(message.body);
}

void Conversation::hear(const Message& message) {
  if (message.destination.id != 0 && message.destination.id != ours_.source.id) return;
  const Operation operation = message.operation;
  if (operation == Operation::disconnect) send(Operation::disconnect_reply);
  switch (state_) {
    case State::asking: return hear_answer(message);
    case State::deliberating:
      if (operation == Operation::refuse) lose(Ending::closed);
      return;
    case State::answering:
      if (operation == Operation::connection_request) return send(Operation::reply);
      if (operation == Operation::refuse) return lose(Ending::closed);
      // Only a peer that has connected can disconnect. The party of a reliable link keeps its session.
      if (operation != Operation::ready && (operation != Operation::disconnect || ours_.body.datagram))
        return;
      connect();
      party()->on_ready();
      if (operation == Operation::disconnect) lose(Ending::closed);
      return;
    case State::connected:
      if (operation == Operation::disconnect) return lose(Ending::closed);
      if (active_ && operation == Operation::reply) send(verdict_);
      return;
    case State::leaving:
      if (operation == Operation::disconnect || operation == Operation::disconnect_reply) return finish();
      [[fallthrough]];
    case State::over:
      if (operation != (active_ ? Operation::reply : Operation::connection_request)) return;
      send(verdict_);
      // The peer had not had our confirmation, and so has ignored any disconnect.
      if (verdict_ == Operation::ready && !ours_.body.datagram) send(Operation::disconnect);
  }
}

}  // namespace dapple::verbs::ucm
