#include "providers/shm/link.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "providers/shm/mappable.h"
#include "providers/shm/revocation.h"

namespace dapple::shm {

using Type = Message::Type;

namespace {

Cause out_of_turn(const char* step) { return {step, use_one_release, "the peer sent a message out of turn"}; }

}  // namespace

ShmLink::ShmLink(Adapter& adapter, const LinkSpec& spec, std::shared_ptr<Mapping> segment, bool active)
    : adapter_{adapter},
      owner_{spec.owner},
      view_{&adapter.segment(), spec.scope},
      shares_receives_{spec.shared != nullptr},
      segment_{std::move(segment)},
      out_lane_{segment_->as<ConnectionSegment>(), active ? 0U : 1U},
      in_lane_{segment_->as<ConnectionSegment>(), active ? 1U : 0U},
      inbound_{spec, in_lane_, out_lane_.channel, adapter.keys(), view_, riders_, socket_},
      outbound_{spec,    out_lane_, in_lane_,          adapter.keys(),      view_,
                riders_, socket_,   adapter.reactor(), adapter.wide_rings()},
      redial_{adapter.reactor(), [this] {
                if (!owner_.attempt(step(), [&] { continue_dialling(); })) end(Ending::broken);
              }} {
  inbound_.pair_with(outbound_);
  membership_.inbound = &inbound_;
  if (shares_receives_) static_cast<SharedReceives*>(spec.shared)->add(membership_);
}

ShmLink::~ShmLink() {
  for (Exposure& exposure : exposures_) adapter_.keys().remove(exposure);
}

// ---- The handshake ----

Message ShmLink::greet(Type type, PrivateData data) const noexcept {
  Message message{.type = type,
                  .greeting = {.identity = adapter_.identity(),
                               .zone = view_.scope.zone,
                               .link = view_.scope.link,
                               .inbound = inbound_.bell_address(),
                               .outbound = outbound_.bell_address(),
                               .shares_receives = shares_receives_ ? 1U : 0U,
                               .host = ip_host(adapter_.info().address)}};
  message.set_data(data);
  return message;
}

void ShmLink::dial(Fd socket, Fd segment_file, DAT_CONN_QUAL qualifier, PrivateData data) {
  socket_ = std::move(socket);
  dialling_ = std::make_unique<Dialling>(
      Dialling{std::move(segment_file), qualifier, greet(Type::connection_request, data), false});
  continue_dialling();
}

void ShmLink::continue_dialling() {
  int failure = 0;
  if (!dialling_->socket_connected) {
    failure = connect_socket(socket_, dialling_->qualifier);
    if (failure == ECONNREFUSED) return end(Ending::no_listener);
    if (failure == EISCONN) failure = 0;
    if (failure == 0) {
      const std::optional<pid_t> process = trusted_process(socket_);
      if (!process) {
        return fail(Ending::refused, {step(), "run both sides as one user, or use dapple-net",
                                      "the listener belongs to another user"});
      }
      peer_process_ = *process;
      dialling_->socket_connected = true;
      watch(socket_);
    }
  }
  if (failure == 0) {
    failure = send_message(socket_, dialling_->connection_request,
                           {adapter_.segment_file().get(), dialling_->segment_file.get()});
  }
  // The listener's backlog is full, or too many descriptors are in flight. Both pass as it catches up.
  if (failure == EAGAIN || failure == ETOOMANYREFS) return redial_.start(std::chrono::milliseconds{2});
  // The listener has gone, or has dropped us to make room before we could speak. A new attempt tells which.
  if (failure == EPIPE || failure == ECONNRESET) return end(Ending::no_listener);
  if (failure != 0) throw_exhausted("connecting over shared memory", failure);
  dialling_.reset();
  phase_ = Phase::awaiting_answer;
}

void ShmLink::answer(Fd& socket, std::shared_ptr<Peer> peer, const Greeting& greeting, PrivateData reply) {
  watch(socket);
  expose_to(std::move(peer));
  inbound_.open(*peer_, greeting);
  outbound_.open(*peer_, greeting);
  const int failure = send_message(socket, greet(Type::accept, reply), {adapter_.segment_file().get()});
  if (failure != 0 && failure != EPIPE && failure != ECONNRESET)
    throw_exhausted("accepting a connection", failure);
  socket_ = std::move(socket);
  phase_ = Phase::awaiting_ready;
}

void ShmLink::handle_answer(const Received& received) {
  const Message& message = received.message;
  if (message.type == Type::reject) return end(Ending::rejected, message.private_data());
  if (message.type != Type::accept) return fail(Ending::broken, out_of_turn(step()));

  expose_to(adapter_.meet(peer_process_, received.files[0], message.greeting));
  {
    const std::lock_guard guard{inbound_.source().lock()};
    inbound_.open(*peer_, message.greeting);
  }
  {
    const std::lock_guard guard{outbound_.source().lock()};
    outbound_.open(*peer_, message.greeting);
  }
  // If the peer has gone since it accepted, the socket says so next.
  const int failure = send_message(socket_, {.type = Type::ready});
  if (failure != 0 && failure != EPIPE && failure != ECONNRESET)
    throw_exhausted("confirming a connection", failure);
  phase_ = Phase::connected;
  owner_.established(message.private_data());
}

void ShmLink::expose_to(std::shared_ptr<Peer> peer) noexcept {
  peer_ = std::move(peer);
  exposures_[0].access = &in_lane_.channel.access;
  exposures_[1].access = &out_lane_.channel.share_access;
  for (Exposure& exposure : exposures_) {
    exposure.peer = peer_->process();
    adapter_.keys().add(exposure);
  }
}

// ---- The socket ----

void ShmLink::watch(const Fd& socket) {
  watch_.emplace(adapter_.reactor(), socket.get(), EPOLLIN, [this](uint32_t) { read_socket(); });
}

// One message at a time, so that no peer can keep the progress thread to itself.
void ShmLink::read_socket() noexcept {
  Received received;
  const Reading reading = receive_message(socket_, received);
  if (reading == Reading::nothing_yet) return;
  if (reading == Reading::ended) return hung_up();
  if (reading != Reading::message) return fail(Ending::broken, objection(step(), reading, received.message));
  if (received.message.type == Type::map_reply) {
    // A block that cannot be mapped is reached like other memory.
    (void)guarded([&] { return handle(received), DAT_RETURN{DAT_SUCCESS}; });
  } else if (!owner_.attempt(step(), [&] { handle(received); })) {
    end(Ending::broken);
  }
}

void ShmLink::handle(const Received& received) {
  const Type type = received.message.type;
  if (phase_ == Phase::awaiting_answer) return handle_answer(received);
  if (phase_ == Phase::awaiting_ready && type == Type::ready) {
    phase_ = Phase::connected;
    return owner_.established({});
  }
  if (phase_ != Phase::connected) return fail(Ending::broken, out_of_turn(step()));
  switch (type) {
    case Type::doorbell: return answer_doorbell();
    case Type::map_query: return share_block(received.message);
    case Type::map_reply: {
      const std::lock_guard guard{outbound_.source().lock()};
      return outbound_.blocks().add(received.message, received.files[0]);
    }
    case Type::ring_offer:
    case Type::ring_withdrawn: return change_wide_ring(received);
    case Type::ring_accepted:
    case Type::ring_declined: {
      const std::lock_guard guard{outbound_.source().lock()};
      return outbound_.hear_about_wide_ring(received.message);
    }
    default: return fail(Ending::broken, out_of_turn(step()));
  }
}

// The bell does not say which half it is for. A half whose consumer is polling is left to that consumer.
void ShmLink::answer_doorbell() noexcept {
  in_lane_.channel.target_rung.exchange(0);
  for (Half* half : std::array<Half*, 2>{&inbound_, &outbound_}) {
    if (half->source().is_being_polled()) continue;
    const std::lock_guard guard{half->source().lock()};
    half->drain();
  }
}

// An offer replaces a ring whose withdrawal the socket had no room for.
void ShmLink::change_wide_ring(const Received& received) noexcept {
  const auto use = [&](std::unique_ptr<WideRing> ring) {
    const std::lock_guard guard{inbound_.source().lock()};
    inbound_.set_wide_ring(std::move(ring));
  };
  use(nullptr);
  if (received.message.type != Type::ring_offer) return;
  std::unique_ptr<WideRing> ring = WideRing::map(received.files[0], adapter_.wide_rings());
  const Message answer{.type = ring ? Type::ring_accepted : Type::ring_declined, .key = received.message.key};
  use(std::move(ring));
  send_message(socket_, answer);
}

void ShmLink::share_block(const Message& query) noexcept {
  const KeyEntry* entry = find_entry(adapter_.segment(), query.key);
  AllocationFile block;
  if (entry != nullptr && entry->zone.load() == view_.scope.zone) {
    block = share_allocation({query.allocation, entry->allocation_start.load()});
  }
  const Message reply{.type = Type::map_reply, .allocation = query.allocation, .allocation_size = block.size};
  if (!block.file || send_message(socket_, reply, {block.file.get()}) != 0) send_message(socket_, reply);
}

// ---- Ending ----

const char* ShmLink::step() const noexcept {
  switch (phase_) {
    case Phase::dialling: return while_connecting;
    case Phase::awaiting_answer: return while_awaiting_answer;
    case Phase::awaiting_ready: return "accepting";
    default: return while_connected;
  }
}

Cause ShmLink::delay() const noexcept {
  if (phase_ != Phase::dialling) return Link::delay();
  return {step(), "run datstat --stuck", "the listener's backlog stayed full"};
}

// A peer that halts its link closes its inbound half first.
void ShmLink::hung_up() noexcept {
  if (phase_ == Phase::connected && (out_lane_.channel.target_bell_flags.load() & closed) == 0)
    owner_.explain({step(), find_why_peer_ended, "the peer's process ended without disconnecting"});
  end(Ending::closed);
}

void ShmLink::fail(Ending ending, const Cause& cause) noexcept {
  owner_.explain(cause);
  end(ending);
}

void ShmLink::end(Ending ending, PrivateData reason) noexcept {
  phase_ = Phase::over;
  watch_.reset();
  redial_.cancel();
  owner_.ended(ending, reason);
}

// The socket goes last: by the time the peer hears, this side has acknowledged all that it ever will.
void ShmLink::halt() noexcept {
  inbound_.close();
  for (const Exposure& exposure : exposures_) {
    if (peer_) withdraw(*exposure.access, exposure.peer, 0, UINT64_MAX);
  }
  inbound_.drain();
  outbound_.halt();
  watch_.reset();
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace dapple::shm
