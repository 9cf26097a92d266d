#include "test/datstat/puppet.h"

#include <poll.h>
#include <unistd.h>

namespace dapple::test {
namespace {

using Verb = Puppet::Verb;

struct Order {
  Verb verb;
  size_t index;
  size_t size;
  Address address{};
};

// The parent's end, which can tell whether an order is waiting.
struct Orders : Channel {
  explicit Orders(const Channel& channel) : Channel{channel} {}

  bool arrive_within(int milliseconds) const {
    pollfd wanted{fd_, POLLIN, 0};
    const bool arrived = poll(&wanted, 1, milliseconds) > 0;
    if ((wanted.revents & POLLHUP) != 0) _exit(0);  // The test is over.
    return arrived;
  }
};

DAPPLE_ROLE(puppet) {
  const Orders orders{parent};
  Side side;
  const Buffer buffer = side.buffer(size_t{1} << 20);
  Listener listener;
  std::vector<Endpoint> endpoints;
  while (orders.arrive_within(-1)) {
    const auto order = orders.get<Order>();
    if (order.verb == Verb::call || order.verb == Verb::accept) endpoints.push_back(side.endpoint());
    const Endpoint chosen = order.index < endpoints.size() ? endpoints[order.index] : Endpoint{};
    switch (order.verb) {
      case Verb::listen:
        listener = side.listen();
        orders.put(listener.address);
        break;
      case Verb::call: ok(endpoints.back().connect(order.address)); break;
      case Verb::accept: ok(endpoints.back().accept(listener.next_request())); [[fallthrough]];
      case Verb::connect: endpoints.back().expect(DAT_CONNECTION_EVENT_ESTABLISHED); break;
      case Verb::send: ok(chosen.send(buffer.first(order.size), 1)); break;
      case Verb::receive: ok(chosen.receive(buffer.first(order.size), 1)); break;
      case Verb::finish_request: chosen.expect_request(1); break;
      case Verb::finish_receive: expect_completion(chosen.receives, 1); break;
      case Verb::disconnect: ok(chosen.disconnect()); break;
      default: break;
    }
    orders.notify();
    if (order.verb == Verb::await_receive) next_event(chosen.receives);
    if (order.verb != Verb::poll_requests && order.verb != Verb::poll_receives) continue;
    for (DAT_EVENT event{}; !orders.arrive_within(20);)
      dat_evd_dequeue(order.verb == Verb::poll_requests ? chosen.requests : chosen.receives, &event);
  }
}

}  // namespace

void Puppet::order(Verb verb, size_t index, size_t size, Where where) const {
  put(Order{verb, index, size}, where);
  await(where);
}

Address Puppet::listen() const {
  put(Order{Verb::listen, 0, 0});
  const auto address = get<Address>();
  await();
  return address;
}

void Puppet::call(const Address& address) const {
  put(Order{Verb::call, 0, 0, address});
  await();
}

void Puppet::connect_to(const Puppet& server) const {
  call(server.listen());
  server.order(Verb::accept);
  order(Verb::connect);
}

}  // namespace dapple::test
