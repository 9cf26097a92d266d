#include "base/acceptor.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

namespace dapple {
namespace {

// So that a storm of callers does not keep the adapter's mutex from the consumer.
constexpr int accepts_per_turn = 16;
// The socket stays readable for as long as there is no descriptor to accept with.
constexpr std::chrono::milliseconds rest_time{20};

}  // namespace

Acceptor::Acceptor(Reactor& reactor, Fd socket, std::chrono::seconds patience, Meet meet)
    : reactor_{reactor},
      socket_{std::move(socket)},
      patience_{patience},
      meet_{std::move(meet)},
      watch_{reactor, socket_.get(), EPOLLIN, [this](uint32_t) { take_callers(); }},
      rest_{reactor, [this] { watch_.set_events(EPOLLIN); }} {
  // On TCP the kernel then holds callers until they speak, so a burst of slow clients does not push its own
  // oldest out. Other sockets refuse the option.
  const auto seconds = static_cast<int>(patience.count());
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

// Closing alone would leave it listening in a child that is between fork and exec.
Acceptor::~Acceptor() { shutdown(socket_.get(), SHUT_RDWR); }

void Acceptor::take_callers() {
  for (int turn = 0; turn < accepts_per_turn; ++turn) {
    sockaddr_in from{};
    socklen_t size = sizeof from;
    Fd socket{
        accept4(socket_.get(), reinterpret_cast<sockaddr*>(&from), &size, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket) {
      const int cause = errno;
      // Out of descriptors, the call fails even if nobody waits. Only the first caller has been announced.
      if (turn != 0 || (cause != EMFILE && cause != ENFILE && cause != ENOMEM && cause != ENOBUFS)) return;
      if (!waiting_.empty()) return hear(waiting_.begin(), true);
      watch_.set_events(0);
      rest_.start(rest_time);
      throw_exhausted("accept", cause);
    }
    const int descriptor = socket.get();
    std::unique_ptr<Stranger> stranger = meet_(std::move(socket), from);
    if (!stranger) continue;
    const auto place = waiting_.emplace(waiting_.end());
    place->stranger = std::move(stranger);
    place->socket = descriptor;
    place->deadline.emplace(reactor_, [this, place] { hear(place, true); }).start(patience_);
    hear(place, false);
    if (waiting_.size() > most_strangers) hear(waiting_.begin(), true);
  }
}

// A stranger is heard once more before it is dropped, since its words may be waiting for the reactor.
void Acceptor::hear(Place place, bool last_chance) {
  // It leaves the list meanwhile, so that an exception drops it too.
  const auto next = std::next(place);
  std::list<Waiting> one;
  one.splice(one.end(), waiting_, place);
  place->watch.reset();
  if (place->stranger->hear() || last_chance) return;
  place->watch.emplace(reactor_, place->socket, EPOLLIN, [this, place](uint32_t) { hear(place, false); });
  waiting_.splice(next, one);
}

}  // namespace dapple
