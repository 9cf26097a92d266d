#include "providers/verbs/ucm_switchboard.h"

namespace dapple::verbs::ucm {
namespace {

// This bounds the memory, and leaves most ports free. Beyond it, the oldest goes early.
constexpr size_t most_in_time_wait = 16384;

}  // namespace

class Switchboard::PortListener final : public Listener {
 public:
  PortListener(Switchboard& board, uint16_t port, Callee callee) : board_{board}, port_{port} {
    board.listeners_.emplace(port, std::move(callee));
  }
  ~PortListener() override { board_.listeners_.erase(port_); }

 private:
  Switchboard& board_;
  uint16_t port_;
};

// Ids start anywhere, so that a process is not taken for an earlier one that had the same queue pair number.
Switchboard::Switchboard(const Port& port, const scm::Paths& paths, Reactor& reactor, in_addr host)
    : reactor_{reactor},
      mailbox_{port, paths, reactor, tuning_, host, [this](const Message& message) { deliver(message); }},
      last_id_{static_cast<uint32_t>(Clock::now().time_since_epoch().count() / 64)} {}

Switchboard::~Switchboard() {
  while (true) {
    std::optional<Clock::time_point> next;
    for (auto& [key, conversation] : conversations_) {
      if (const auto due = conversation.leaving_until(); due && *due <= Clock::now()) conversation.expire();
      if (const auto due = conversation.leaving_until()) next = std::min(*due, next.value_or(*due));
    }
    if (!next) break;
    mailbox_.serve_within(*next - Clock::now());
  }
  time_wait_.clear();
}

// Never zero, and no more than the 24 bits of a port.
uint32_t Switchboard::new_id() noexcept { return last_id_ = last_id_ % 0xffffff + 1; }

std::unique_ptr<scm::Session> Switchboard::begin(const Conversation::Key& key, const Mailbox::Route& route,
                                                 const Message& ours, const Message* request,
                                                 scm::Session::Party* party) {
  while (time_wait_.size() >= most_in_time_wait) forget(time_wait_.front());
  Conversation& conversation =
      conversations_.try_emplace(key, *this, key, route, ours, request).first->second;
  try {
    return conversation.open(party);
  } catch (const std::bad_alloc&) {
    forget(conversation);
    throw;
  }
}

std::unique_ptr<scm::Session> Switchboard::call(scm::Session::Party& party, const Station& peer,
                                                uint16_t port, const scm::Message& request) {
  for (uint32_t left = UINT16_MAX + 1; left != 0; --left) {
    const uint32_t id = new_id();
    const Conversation::Key key{id, peer, port};
    if (key.own_port == 0 || listeners_.contains(key.own_port) || conversations_.contains(key)) continue;
    Message ours = addressed_to(station(), {id, id}, peer, port);
    ours.body = request;
    return begin(key, mailbox_.route_to(peer), ours, nullptr, &party);
  }
  throw_exhausted("finding a ucm port", EADDRNOTAVAIL, DAT_RESOURCE_TEP);
}

std::unique_ptr<Listener> Switchboard::listen(uint16_t port, Callee callee) {
  if (listeners_.contains(port)) return nullptr;
  return std::make_unique<PortListener>(*this, port, std::move(callee));
}

void Switchboard::enter_time_wait(Conversation& conversation) noexcept {
  if (!conversation.is_linked()) time_wait_.push_back(conversation);
}

void Switchboard::forget(Conversation& conversation) noexcept {
  if (conversation.is_linked()) time_wait_.erase(time_wait_.iterator_to(conversation));
  conversations_.erase(Conversation::Key{conversation.key()});
}

void Switchboard::deliver(const Message& message) {
  if (message.destination_queue_number != station().queue_number) return;
  const Conversation::Key key{message.destination.port, message.sender, message.source.port};
  if (message.operation == Operation::connection_request) return take_request(key, message);
  if (const auto found = conversations_.find(key); found != conversations_.end()) found->second.hear(message);
}

void Switchboard::take_request(const Conversation::Key& key, const Message& request) {
  const auto found = conversations_.find(key);
  const bool is_ours = found != conversations_.end() && found->second.is_active();
  if (found != conversations_.end() && !is_ours) {
    if (found->second.began_with(request)) return found->second.hear(request);
    if (!found->second.supersede()) return;  // The resend will find the key free.
    forget(found->second);
  }

  const Mailbox::Route route = mailbox_.route_to(request.sender);
  if (!route) return;
  const auto listener = listeners_.find(key.own_port);
  // A port that one of our own calls has is refused likewise, and a Dapple caller then tries from another.
  if (listener == listeners_.end() || is_ours) {
    Message refusal = in_answer_to(request, station(), 0);
    refusal.operation = Operation::refuse;
    return mailbox_.send(route, refusal);
  }
  listener->second(begin(key, route, in_answer_to(request, station(), new_id()), &request, nullptr), request);
}

}  // namespace dapple::verbs::ucm
