// Connections through stock's socket connection manager: the two sides swap their queue pairs' addresses
// over TCP, and keep the socket open to learn when the other has gone.
#pragma once

#include "providers/verbs/device.h"
#include "providers/verbs/scm_path.h"
#include "providers/verbs/scm_session.h"

namespace dapple::verbs::scm {

// ucm derives from this, and brings another kind of session.
class ScmDevice : public VerbsDevice {
 public:
  ScmDevice(Host& host, const AdapterSpec& spec, Port opened, in_addr address, const char* manager = "SCM");

  // In scm_listener.cpp.
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  void announce(ListenerOwner& owner, std::unique_ptr<Session> session, const Message& connection_request,
                const Remote& remote);

  // In scm_link.cpp. `accept` takes the session unless it throws.
  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override;
  std::unique_ptr<Link> accept(const LinkSpec& spec, std::unique_ptr<Session>& session,
                               const Message& connection_request, PrivateData reply);

  // In scm_datagram.cpp. `answer` takes the session unless it throws.
  std::unique_ptr<Link> create_datagram_link(const LinkSpec& spec) override;
  std::unique_ptr<Exchange> resolve(Link& link, ExchangeOwner& owner, const Remote& remote,
                                    PrivateData data) override;
  std::unique_ptr<Exchange> answer(Link& link, ExchangeOwner& owner, std::unique_ptr<Session>& session,
                                   const Message& connection_request, PrivateData reply);

  // Both add this port's address to the message, and send it.
  std::unique_ptr<Session> call(Session::Party& party, const Remote& remote, Message connection_request);
  void reply(Session& session, Message reply, const Message& connection_request) const noexcept;

  [[nodiscard]] const Paths& paths() const noexcept { return paths_; }

 protected:
  virtual std::unique_ptr<Session> open_session(Session::Party& party, const Remote& remote,
                                                const Message& connection_request);

 private:
  Paths paths_;
};

// What to report for an answer that is not a reply of the right kind.
inline Ending refusal_in(const Message& answer) noexcept {
  return answer.operation == Operation::reject ? Ending::rejected : Ending::refused;
}

inline PrivateData reason_in(const Message& answer) noexcept {
  return answer.operation == Operation::reject ? answer.private_data() : PrivateData{};
}

}  // namespace dapple::verbs::scm
