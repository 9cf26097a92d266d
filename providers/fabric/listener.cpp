#include "providers/fabric/listener.h"

#include <sys/epoll.h>

#include <list>
#include <map>

#include "base/log.h"
#include "base/network.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

// A peer that waits for its answer. Destruction refuses it.
class Caller {
 public:
  Caller(fid_pep& rejector, Owned<fi_info> info) noexcept
      : rejector_{rejector},
        info_{std::move(info)},
        socket_{Socket::claim(*static_cast<const sockaddr_in*>(info_->src_addr), address())} {}
  Caller(Caller&&) noexcept = default;
  Caller& operator=(Caller&&) = delete;
  ~Caller() { reject(Verdict::refused); }

  [[nodiscard]] sockaddr_in address() const noexcept {
    return *static_cast<const sockaddr_in*>(info_->dest_addr);
  }

  void accept(NetLink& link, PrivateData reply) noexcept {
    if (link.accept(*info_, socket_, reply)) info_->handle = nullptr;
  }

  void reject(Verdict verdict, PrivateData reason = {}) noexcept {
    if (!info_ || info_->handle == nullptr) return;
    const auto answer = GreetingMessage::make(verdict, 0, reason);
    socket_ = {};
    fi_reject(&rejector_, std::exchange(info_->handle, nullptr), &answer, answer.size());
  }

  GreetingMessage request;

 private:
  fid_pep& rejector_;
  Owned<fi_info> info_;
  Socket socket_;
};

}  // namespace

// The listening ports of one adapter.
class Gate : public std::enable_shared_from_this<Gate> {
 public:
  explicit Gate(const Services& services);

  [[nodiscard]] bool add(DAT_CONN_QUAL qualifier, ListenerOwner& owner);
  void remove(DAT_CONN_QUAL qualifier) noexcept;
  [[nodiscard]] const Services& services() const noexcept { return services_; }

 private:
  struct Port {
    Owned<fid_pep> endpoint;
    Socket socket;
    std::map<DAT_CONN_QUAL, ListenerOwner*> owners;
  };

  [[nodiscard]] bool open(uint16_t number, Port& port);
  bool drop_strays(uint16_t number, const Port& port, std::chrono::seconds age) noexcept;
  bool take_callers() noexcept;
  void attend() noexcept;
  void deliver();
  void sweep() noexcept;

  const Services& services_;
  Owned<fid_fabric> fabric_;
  EventQueue events_;
  std::optional<EventQueue> alarm_;  // Stays empty, where the descriptor of `events_` cannot be rearmed.
  Owned<fid_pep> rejector_;          // Requests outlive their ports, and libfabric needs some port to reject.
  std::map<uint16_t, Port> ports_;
  std::list<Caller> callers_;
  unsigned fruitless_wakeups_ = 0;

  std::optional<Watch> watch_;
  Task deliver_;
  Timer rest_;
  Timer sweep_;
};

namespace {

class NetRequest final : public Request {
 public:
  NetRequest(std::shared_ptr<Gate> gate, Caller&& caller) noexcept
      : gate_{std::move(gate)}, caller_{std::move(caller)} {}

  [[nodiscard]] sockaddr_in remote_address() const noexcept override { return caller_.address(); }
  [[nodiscard]] PrivateData private_data() const noexcept override { return caller_.request.private_data(); }
  void reject(PrivateData reason) noexcept override { caller_.reject(Verdict::rejected, reason); }

  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    auto link = std::make_unique<NetLink>(gate_->services(), spec);
    caller_.accept(*link, reply);
    return link;
  }

 private:
  std::shared_ptr<Gate> gate_;
  Caller caller_;
};

class NetListener final : public Listener {
 public:
  NetListener(std::shared_ptr<Gate> gate, DAT_CONN_QUAL qualifier) noexcept
      : gate_{std::move(gate)}, qualifier_{qualifier} {}
  ~NetListener() override {
    if (listening_) gate_->remove(qualifier_);
  }

  [[nodiscard]] bool start(ListenerOwner& owner) { return listening_ = gate_->add(qualifier_, owner); }

 private:
  std::shared_ptr<Gate> gate_;
  DAT_CONN_QUAL qualifier_;
  bool listening_ = false;
};

}  // namespace

Gate::Gate(const Services& services)
    : services_{services},
      fabric_{services.provider.open_fabric()},
      events_{*fabric_, Provider::rearms_descriptors()},
      deliver_{services.reactor, [this] { deliver(); }},
      rest_{services.reactor, [this] { watch_->set_events(EPOLLIN); }},
      sweep_{services.reactor, [this] { sweep(); }} {
  if (!Provider::rearms_descriptors()) alarm_.emplace(*fabric_, true);
  fid_pep* rejector = nullptr;
  check(fi_passive_ep(fabric_.get(), services.provider.info_without_address().get(), &rejector, nullptr),
        "fi_passive_ep");
  rejector_.reset(rejector);
  watch_.emplace(services.reactor, (alarm_ ? *alarm_ : events_).descriptor(), EPOLLIN,
                 [this](uint32_t) { attend(); });
}

bool Gate::open(uint16_t number, Port& port) {
  const Owned<fi_info> info = services_.provider.info_for_port(number);
  fid_pep* endpoint = nullptr;
  int result = fi_passive_ep(fabric_.get(), info.get(), &endpoint, nullptr);
  if (result == 0) {
    port.endpoint.reset(endpoint);
    check(fi_pep_bind(endpoint, events_.get(), 0), "fi_pep_bind");
    result = fi_listen(endpoint);
  }
  if (result == -FI_EADDRINUSE || result == -FI_EACCES) return false;
  check(result, "fi_listen");
  port.socket = Socket::claim(socket_address(services_.provider.address(), number), std::nullopt);
  port.socket.guard_against_strays(services_.silence_limit);
  return true;
}

bool Gate::add(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  const uint16_t number = port_for(qualifier);
  if (const auto found = ports_.find(number); found != ports_.end()) {
    return found->second.owners.emplace(qualifier, &owner).second;
  }
  std::map<uint16_t, Port> fresh;
  fresh[number].owners.emplace(qualifier, &owner);
  if (!open(number, fresh[number])) return false;
  ports_.merge(fresh);
  return true;
}

void Gate::remove(DAT_CONN_QUAL qualifier) noexcept {
  const auto found = ports_.find(port_for(qualifier));
  auto& [number, port] = *found;
  port.owners.erase(qualifier);
  if (!port.owners.empty()) return;
  // A connection whose request has not been read points at the port, inside libfabric.
  port.socket.stop_listening();
  drop_strays(number, port, 0s);
  ports_.erase(found);
}

bool Gate::drop_strays(uint16_t number, const Port& port, std::chrono::seconds age) noexcept {
  return port.socket.drop_strays(socket_address(services_.provider.address(), number), age,
                                 [this] { take_callers(); });
}

// Returns whether there were any. It does not call the core, which may be in the middle of freeing a
// listener.
bool Gate::take_callers() noexcept {
  bool any = false;
  for (EventQueue::Event event; events_.read(event);) {
    if (!event.request) continue;
    any = true;
    Caller caller{*rejector_, std::move(event.request)};
    const std::optional<GreetingMessage> request = GreetingMessage::parse(event.data);
    if (!request || request->greeting.verdict != Verdict::request) continue;
    caller.request = *request;
    try {
      callers_.push_back(std::move(caller));
      deliver_.schedule();
    } catch (const std::bad_alloc&) {
      log(Level::error, "dapple-net: no memory for a connection request");
    }
  }
  fid* queue = events_.get();
  fi_trywait(fabric_.get(), &queue, 1);
  return any;
}

void Gate::attend() noexcept {
  fruitless_wakeups_ = take_callers() ? 0 : fruitless_wakeups_ + 1;
  if (!sweep_.running()) sweep_.start(services_.silence_limit);
  // A port stays readable for as long as there is no descriptor to accept with.
  if (fruitless_wakeups_ < 64) return;
  fruitless_wakeups_ = 0;
  watch_->set_events(0);
  rest_.start(20ms);
}

void Gate::deliver() {
  if (callers_.size() > 1) deliver_.schedule();
  if (callers_.empty()) return;
  const std::shared_ptr<Gate> self = shared_from_this();
  Caller caller = std::move(callers_.front());
  callers_.pop_front();

  const DAT_CONN_QUAL qualifier = caller.request.greeting.qualifier;
  const auto port = ports_.find(port_for(qualifier));
  if (port == ports_.end() || !port->second.owners.contains(qualifier))
    return caller.reject(Verdict::no_listener);
  port->second.owners[qualifier]->requested(std::make_unique<NetRequest>(self, std::move(caller)));
}

void Gate::sweep() noexcept {
  for (const auto& [number, port] : ports_) {
    if (drop_strays(number, port, services_.silence_limit)) sweep_.start(services_.silence_limit);
  }
}

std::unique_ptr<Listener> Listeners::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  std::shared_ptr<Gate> gate = gate_.lock();
  if (!gate) gate_ = gate = std::make_shared<Gate>(services_);
  auto listener = std::make_unique<NetListener>(std::move(gate), qualifier);
  if (!listener->start(owner)) return nullptr;
  return listener;
}

}  // namespace dapple::fabric
