#include "providers/any/signpost.h"

#include <arpa/inet.h>

#include "base/network.h"
#include "providers/net/succeeds.h"
#include "providers/net/tcp.h"

namespace dapple::any {
namespace {

constexpr std::chrono::seconds patience{25};
constexpr std::chrono::seconds answer_lifetime{1};

// A caller on another medium is refused with both names. One on verbs is rejected, which is the agreement.
class Passerby final : public Stranger {
 public:
  Passerby(const net::Station& station, Fd socket, const sockaddr_in& from) noexcept
      : caller_{station, std::move(socket), from} {}

  bool hear() override {
    const net::Heard heard = caller_.hear_connection_request();
    if (heard == net::Heard::whole) caller_.turn_down(net::Verdict::rejected);
    return heard != net::Heard::part;
  }

 private:
  net::Caller caller_;
};

}  // namespace

Signposts::Signposts(Reactor& reactor, in_addr address)
    : station_{reactor, address, "dapple-verbs", patience, 0} {}

std::unique_ptr<Listener> Signposts::put_up(DAT_CONN_QUAL qualifier) {
  Fd socket = net::tcp::listen(socket_address(station_.address, net::port_for(qualifier)));
  if (!socket) return nullptr;
  return std::make_unique<SocketListener>(
      station_.reactor, std::move(socket), patience, [this](Fd caller, const sockaddr_in& from) {
        return std::make_unique<Passerby>(station_, std::move(caller), from);
      });
}

void Signposts::ask(const Remote& remote, Link& link, LinkOwner& owner) {
  const in_addr host = ip_host(remote.address);
  (void)net::succeeds([&] {
    Inquiry& inquiry = inquiries_[host.s_addr];
    if (!inquiry.is_open) {
      if (inquiry.call && inquiry.call->failure() == Ending::rejected) return;
      // The core calls again and again while verbs finds no listener, each time sooner than an answer comes.
      if (inquiry.qualifier == remote.qualifier && Clock::now() < inquiry.differs_until)
        return refuse(owner, inquiry);
      net::Greeting question{net::Verdict::connection_request, station_.medium_name};
      question.qualifier = remote.qualifier;
      inquiry.call =
          std::make_unique<net::Call>(station_, host, question, [host, &inquiry] { hear(host, inquiry); });
      inquiry.is_open = true;
      inquiry.qualifier = remote.qualifier;
    }
    auto waiter = std::make_unique<Waiter>(owner);
    if (inquiry.qualifier == remote.qualifier) inquiry.waiters.push_back(*waiter);
    link.companion = std::move(waiter);
  });
}

// The attempt on verbs may have failed first, and its line in the log then lacks the real cause.
void Signposts::hear(in_addr host, Inquiry& inquiry) noexcept {
  inquiry.is_open = false;
  const Fd finished = inquiry.call->take_socket();
  const Cause& cause = inquiry.call->cause();
  const bool differs = inquiry.call->met_other_medium();
  inquiry.differs_until = differs ? Clock::now() + answer_lifetime : Clock::time_point{};
  if (differs && inquiry.waiters.empty()) {
    std::array<char, INET_ADDRSTRLEN> text{};
    log(Level::error, "%s cannot be reached: %s; %s", inet_ntop(AF_INET, &host, text.data(), text.size()),
        cause.reason(), cause.cure());
  }
  for (; !inquiry.waiters.empty(); inquiry.waiters.pop_front()) {
    if (differs) refuse(inquiry.waiters.front().owner, inquiry);
  }
}

void Signposts::refuse(LinkOwner& owner, const Inquiry& inquiry) noexcept {
  owner.explain(inquiry.call->cause());
  owner.ended(Ending::refused);
}

}  // namespace dapple::any
