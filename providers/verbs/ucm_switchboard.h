// All of an adapter's ucm handshakes and listeners, and which of them a message is for.
#pragma once

#include <map>

#include "providers/verbs/ucm_conversation.h"

namespace dapple::verbs::ucm {

// Everything is [adapter].
class Switchboard {
 public:
  // Takes a connection request, whose session has no party yet.
  using Callee = std::function<void(std::unique_ptr<scm::Session> session, const Message& request)>;

  // Throws a Failure.
  Switchboard(const Port& port, const scm::Paths& paths, Reactor& reactor, in_addr host);
  // Finishes the disconnects first, since a peer has no other way to learn of them.
  ~Switchboard();

  std::unique_ptr<scm::Session> call(scm::Session::Party& party, const Station& peer, uint16_t port,
                                     const scm::Message& request);
  // Null if the port is in use.
  std::unique_ptr<Listener> listen(uint16_t port, Callee callee);

  [[nodiscard]] const Station& station() const noexcept { return mailbox_.station(); }

  // For conversations.
  [[nodiscard]] const Tuning& tuning() const noexcept { return tuning_; }
  [[nodiscard]] Reactor& reactor() const noexcept { return reactor_; }
  Mailbox& mailbox() noexcept { return mailbox_; }
  void enter_time_wait(Conversation& conversation) noexcept;
  void forget(Conversation& conversation) noexcept;

 private:
  class PortListener;

  void deliver(const Message& message);
  void take_request(const Conversation::Key& key, const Message& request);
  std::unique_ptr<scm::Session> begin(const Conversation::Key& key, const Mailbox::Route& route,
                                      const Message& ours, const Message* request,
                                      scm::Session::Party* party);
  uint32_t new_id() noexcept;

  Tuning tuning_;
  Reactor& reactor_;
  Mailbox mailbox_;
  std::map<uint16_t, Callee> listeners_;
  std::map<Conversation::Key, Conversation> conversations_;
  boost::intrusive::list<Conversation> time_wait_;  // Oldest first.
  uint32_t last_id_;
};

}  // namespace dapple::verbs::ucm
