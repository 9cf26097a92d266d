// Verbs and TCP never meet, so a host that chose one would only find that nobody listens on a host that chose
// the other. An adapter on verbs therefore also says so on the qualifier's TCP port, and asks the same of its
// peers. Nothing else passes there. All calls are [adapter].
#pragma once

#include <map>
#include <memory>

#include "providers/net/handshake.h"
#include "providers/net/loose_list.h"

namespace dapple::any {

class Signposts {
 public:
  Signposts(Reactor& reactor, in_addr address);

  // Null if the port is taken. Its holder would answer for the qualifier, which is therefore in use.
  std::unique_ptr<Listener> put_up(DAT_CONN_QUAL qualifier);
  // Asks beside the connection attempt, until the host has once agreed. Ends the link if it is told of
  // another transport in time.
  void ask(const Remote& remote, Link& link, LinkOwner& owner);

 private:
  struct Waiter final : Interface, net::LooseHook {
    explicit Waiter(LinkOwner& owner) noexcept : owner{owner} {}
    LinkOwner& owner;
  };
  struct Inquiry {
    std::unique_ptr<net::Call> call;
    DAT_CONN_QUAL qualifier = 0;
    bool is_open = false;
    Clock::time_point differs_until;
    net::LooseList<Waiter> waiters;
  };

  static void hear(in_addr host, Inquiry& inquiry) noexcept;
  static void refuse(LinkOwner& owner, const Inquiry& inquiry) noexcept;

  net::Station station_;
  std::map<in_addr_t, Inquiry> inquiries_;
};

}  // namespace dapple::any
