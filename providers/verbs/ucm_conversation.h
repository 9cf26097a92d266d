// ucm's protocol for one handshake and its connection: resends, duplicates and time-wait.
#pragma once

#include <boost/intrusive/list.hpp>

#include "providers/verbs/session.h"
#include "providers/verbs/ucm_mailbox.h"

namespace dapple::verbs::ucm {

class Switchboard;

using TimeWaitHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::safe_link>>;

// It belongs to the switchboard, and outlives its session so as to finish a disconnect, and to give a peer
// whose message was lost the same answer again. Everything is [adapter].
class Conversation : public TimeWaitHook {
 public:
  // Stock tells handshakes apart by these, with a LID for the GID where there is one.
  struct Key {
    Key(uint32_t own, const Station& peer, uint32_t theirs) noexcept;
    auto operator<=>(const Key&) const = default;

    uint16_t own_port;
    uint16_t peer_port;
    uint32_t queue_number;
    uint16_t lid;
    scm::Gid gid;
  };

  // `ours` is a connection request, or the beginning of the answer to `request`.
  Conversation(Switchboard& board, const Key& key, Mailbox::Route route, const Message& ours,
               const Message* request);

  // Makes the one session, and sends our connection request if there is one.
  std::unique_ptr<scm::Session> open(scm::Session::Party* party);

  // Whether a connection request with this key is a resend, rather than the start of another handshake.
  [[nodiscard]] bool began_with(const Message& request) const noexcept;
  // Each of these may destroy it.
  void hear(const Message& message);
  void expire() noexcept;
  // The peer has used the key again. Returns whether the session had already let go of it.
  bool supersede() noexcept;

  [[nodiscard]] const Key& key() const noexcept { return key_; }
  [[nodiscard]] bool is_active() const noexcept { return active_; }
  // When its disconnect is to be sent again, if that is all that it waits for.
  [[nodiscard]] std::optional<Clock::time_point> leaving_until() const noexcept;

 private:
  class Handle;
  enum class State {
    asking,        // Our connection request has no answer yet.
    deliberating,  // The peer's request, or its reply, is with our party.
    answering,     // Our reply is not confirmed yet.
    connected,
    leaving,  // Our disconnect has no answer yet.
    over,     // Time-wait, once the session has gone.
  };

  void hear_answer(const Message& message);
  void answer(const scm::Message& body) noexcept;
  void confirm() noexcept;
  void leave() noexcept;
  void let_go() noexcept;

  void send(Operation operation) noexcept;
  void start_sending(State state) noexcept;
  void send_again() noexcept;
  void connect() noexcept;
  void finish() noexcept;
  void lose(Ending ending) noexcept;
  [[nodiscard]] scm::Session::Party* party() const noexcept;

  Switchboard& board_;
  Key key_;
  Mailbox::Route route_;
  Message ours_;
  Handle* session_ = nullptr;
  bool active_;
  State state_;
  uint32_t peer_queue_number_ = 0;  // Of its data queue pair, on the passive side.
  // What a repeated connection request or reply gets, once we have no more to say.
  Operation verdict_ = Operation::refuse;
  uint32_t sent_ = 0;
  Clock::time_point due_;
  Timer timer_;
};

}  // namespace dapple::verbs::ucm
