// Connections through librdmacm. Queue pairs are ours, not the library's: they belong to this adapter's own
// device context, and nothing changes their state behind our back.
#include <sys/epoll.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/log.h"
#include "base/network.h"
#include "providers/verbs/cma_anchor.h"
#include "providers/verbs/cma_wire.h"
#include "providers/verbs/device.h"
#include "providers/verbs/queue_pair.h"
#include "providers/verbs/rdma_core.h"

namespace dapple::verbs {
namespace {

// A copy, since an identifier cannot be destroyed before its event has been acknowledged.
struct Event {
  explicit Event(const rdma_cm_event& event)
      : type{event.event},
        status{event.status},
        id{event.id},
        reads_in{event.param.conn.responder_resources},
        reads_out{event.param.conn.initiator_depth},
        size{event.param.conn.private_data != nullptr ? event.param.conn.private_data_len : size_t{0}} {
    if (size != 0) std::memcpy(bytes.data(), event.param.conn.private_data, size);
  }

  [[nodiscard]] PrivateData data(size_t most = most_private_data) const noexcept {
    return {bytes.data(), std::min(size, most)};
  }

  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  // What the peer asks of this side.
  uint8_t reads_in;
  uint8_t reads_out;
  size_t size;
  std::array<std::byte, most_private_data> bytes{};
};

// What an identifier's context points at. [adapter]
class Handler {
 public:
  virtual void handle(const Event& event) = 0;

 protected:
  ~Handler() = default;
};

class CmaDevice final : public VerbsDevice, Handler {
 public:
  CmaDevice(Host& host, const AdapterSpec& spec, Port port, cma::Anchor anchor)
      : VerbsDevice{host, spec, std::move(port), anchor.address()},
        anchor_{std::move(anchor)},
        watch_{reactor(), anchor_.channel()->fd, EPOLLIN, [this](uint32_t) { take_events(); }} {
    describe_manager("CMA", anchor_.gid());
    description().choice = "verbs, connected by librdmacm; the address is that of the port's interface";
    description().max_connect_data = cma::most_connect_data;
    description().max_accept_data = cma::most_accept_data;
    description().max_reject_data = cma::most_reject_data;
  }

  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override;

  Owned<rdma_cm_id> new_id(Handler* handler) const { return anchor_.new_id(handler); }
  [[nodiscard]] bool bind(rdma_cm_id* id, uint16_t port) const noexcept { return anchor_.bind(id, port); }

  // Keeps an identifier, and what remains of its queue pair, until its next event.
  void linger(Owned<rdma_cm_id> id, Remains remains = {}) noexcept {
    Lingerer lingerer{std::move(remains), std::move(id)};
    lingerer.id->context = static_cast<Handler*>(this);
    try {
      lingering_.try_emplace(lingerer.id.get(), std::move(lingerer));
    } catch (const std::bad_alloc&) {
      log(Level::warning, "no memory to wait for a peer's answer");
    }
  }

 private:
  struct Lingerer {
    Remains remains;
    Owned<rdma_cm_id> id;
  };

  void handle(const Event& event) override { lingering_.erase(event.id); }

  void take_events() {
    // Bounded, so that a storm of connection requests does not keep the adapter's mutex from the consumer.
    for (int left = 32; left != 0; --left) {
      rdma_cm_event* original = nullptr;
      if (rdma_get_cm_event(anchor_.channel(), &original) != 0) return;
      const Event event{*original};
      rdma_ack_cm_event(original);
      log(Level::debug, "%s, status %d", rdma_event_str(event.type), event.status);
      if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) lose_device();
      // A connection request's identifier starts with its listener's context.
      if (event.id->context != nullptr) static_cast<Handler*>(event.id->context)->handle(event);
    }
  }

  cma::Anchor anchor_;
  std::unordered_map<rdma_cm_id*, Lingerer> lingering_;
  Watch watch_;
};

class CmaLink final : public QueuePair, Handler {
 public:
  CmaLink(CmaDevice& device, const LinkSpec& spec) : QueuePair{device, spec, IBV_QPT_RC}, device_{device} {
    // Receives may be posted before there is a path, and it is the path that gives the real attributes.
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.port_num = port().name.number;
    modify(attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  }

  void connect(const Remote& remote, PrivateData data) {
    id_ = device_.new_id(this);
    connect_data_size_ = static_cast<uint8_t>(std::min(data.size(), connect_data_.size()));
    std::copy_n(data.begin(), connect_data_size_, connect_data_.begin());
    remote_ = socket_address(device_.reachable(remote.address), cma::port_of(remote.qualifier));
    retries_ = port().tuning.address_resolution.retries;
    if (uint8_t type = port().tuning.type_of_service;
        type != 0 &&
        rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type, sizeof type) != 0) {
      log(Level::warning, "DAPL_CM_TOS is not applied: %s", errno_text(errno).c_str());
    }
    if (!device_.bind(id_.get(), 0)) return give_up("calling rdma_bind_addr", Ending::unreachable);
    resolve_address();
  }

  // Takes the identifier unless it throws.
  void accept(Owned<rdma_cm_id>& id, const Event& event, PrivateData reply) {
    // As stock does: what the peer asked for, as far as the device allows.
    rdma_conn_param answer = parameters(reply);
    answer.responder_resources =
        static_cast<uint8_t>(std::min<int>(event.reads_in, port().limits.max_qp_rd_atom));
    answer.initiator_depth =
        static_cast<uint8_t>(std::min<int>(event.reads_out, port().limits.max_qp_init_rd_atom));
    const bool alive = get_ready(id.get(), &answer) && rdma_accept(id.get(), &answer) == 0;
    const int cause = errno;
    id_ = std::move(id);
    id_->qp = nullptr;
    id_->context = static_cast<Handler*>(this);
    passive_ = true;
    if (!alive) give_up("calling rdma_accept", Ending::closed, cause);
  }

  void peer_has_gone() noexcept { owner().ended(Ending::closed); }

  [[nodiscard]] uint16_t local_port() const noexcept override {
    return id_ ? ntohs(rdma_get_src_port(id_.get())) : 0;
  }

 private:
  void handle(const Event& event) override {
    awaits_answer_ = false;
    event.id->qp = nullptr;
    if (!owner().attempt(while_connecting, [&] { advance(event); })) owner().ended(Ending::broken);
  }

  void advance(const Event& event) {
    const bool again = event.status == -ETIMEDOUT && retries_ > 1;
    switch (event.type) {
      case RDMA_CM_EVENT_ADDR_ERROR:
        if (!again) return give_up("resolving the address", Ending::unreachable, -event.status);
        --retries_;
        return resolve_address();
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        retries_ = port().tuning.route_resolution.retries;
        return resolve_route();
      case RDMA_CM_EVENT_ROUTE_ERROR:
        if (!again) return give_up("resolving the route", Ending::unreachable, -event.status);
        --retries_;
        return resolve_route();
      case RDMA_CM_EVENT_ROUTE_RESOLVED: return send_connection_request();
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
        if (!get_ready(id_.get(), nullptr) || rdma_establish(id_.get()) != 0) {
          return give_up("calling rdma_establish", Ending::refused);
        }
        [[fallthrough]];
      case RDMA_CM_EVENT_ESTABLISHED:
        connected_ = true;
        if (!has_external_queue_pairs()) shorten_rnr_pause();
        return owner().established(passive_ ? PrivateData{} : event.data(cma::most_accept_data));
      case RDMA_CM_EVENT_REJECTED: {
        if (passive_ || std::exchange(connected_, false)) return owner().ended(Ending::closed);
        const cma::Rejection rejection = cma::read_rejection(event.status, event.data());
        return owner().ended(rejection.ending, rejection.reason);
      }
      case RDMA_CM_EVENT_DISCONNECTED: peer_disconnected_ = true; return owner().ended(Ending::closed);
      case RDMA_CM_EVENT_UNREACHABLE:
      case RDMA_CM_EVENT_CONNECT_ERROR:
        return give_up("awaiting the connection manager's answer", Ending::unreachable, -event.status);
      case RDMA_CM_EVENT_DEVICE_REMOVAL: connected_ = false; return owner().ended(Ending::broken);
      default: return;
    }
  }

  void give_up(const char* step, Ending ending, int cause = errno) noexcept {
    owner().explain(Cause::of_error(
        step, "check the address, and that both hosts' RDMA interfaces are up and on one network", cause));
    owner().ended(ending);
  }

  void resolve_address() noexcept {
    if (rdma_resolve_addr(id_.get(), nullptr, reinterpret_cast<sockaddr*>(&remote_),
                          port().tuning.address_resolution.timeout_ms) != 0) {
      give_up("calling rdma_resolve_addr", Ending::unreachable);
    }
  }

  void resolve_route() noexcept {
    if (rdma_resolve_route(id_.get(), port().tuning.route_resolution.timeout_ms) != 0) {
      give_up("calling rdma_resolve_route", Ending::unreachable);
    }
  }

  void send_connection_request() {
    rdma_conn_param offer = parameters(std::span{connect_data_}.first(connect_data_size_));
    awaits_answer_ = enter(id_.get(), IBV_QPS_INIT, nullptr) && rdma_connect(id_.get(), &offer) == 0;
    if (awaits_answer_) return;
    // siw_connect makes its TCP connection within the call.
    errno == ECONNREFUSED ? owner().ended(Ending::no_listener)
                          : give_up("calling rdma_connect", Ending::unreachable);
  }

  [[nodiscard]] rdma_conn_param parameters(PrivateData data) const noexcept {
    return {.private_data = data.data(),
            .private_data_len = static_cast<uint8_t>(data.size()),
            .responder_resources = reads_in(),
            .initiator_depth = reads_out(),
            .flow_control = 1,
            .retry_count = port().tuning.ack_retries,
            .rnr_retry_count = port().tuning.rnr_retries,
            .srq = draws_on_shared_queue() ? uint8_t{1} : uint8_t{0},
            .qp_num = number()};
  }

  // These two return false if the handshake has meanwhile ended. `answer` is the passive side's.
  bool get_ready(rdma_cm_id* id, const rdma_conn_param* answer) {
    return enter(id, IBV_QPS_INIT, answer) && enter(id, IBV_QPS_RTR, answer) &&
           enter(id, IBV_QPS_RTS, answer);
  }

  bool enter(rdma_cm_id* id, ibv_qp_state state, const rdma_conn_param* answer) {
    if (!has_external_queue_pairs()) {
      if (state == IBV_QPS_INIT) lend_to(id);
      return true;
    }
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (rdma_init_qp_attr(id, &attributes, &mask) != 0) return false;
    if (answer != nullptr) {
      attributes.max_dest_rd_atomic = answer->responder_resources;
      attributes.max_rd_atomic = answer->initiator_depth;
    }
    // With a depth of zero a read would wait for ever, instead of being refused by the peer.
    attributes.max_rd_atomic = std::max<uint8_t>(attributes.max_rd_atomic, 1);
    // The kernel's choice makes a send that found no receive wait 655 ms.
    attributes.min_rnr_timer = port().tuning.rnr_timer;
    // Old kernels leave bits here that mean something only for Ethernet.
    if (!port().is_ethernet()) mask &= ~0xe00000;
    modify(attributes, mask);
    return true;
  }

  // An old librdmacm moves the queue pair itself, and has it only until the handshake's next step.
  void lend_to(rdma_cm_id* id) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_INIT;
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    modify(attributes, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);  // On iWARP it never sets these.
    id->qp = verbs_object();
  }

  void shorten_rnr_pause() noexcept {
    ibv_qp_attr attributes{};
    attributes.min_rnr_timer = port().tuning.rnr_timer;
    if (!port().is_iwarp()) ibv_modify_qp(verbs_object(), &attributes, IBV_QP_MIN_RNR_TIMER);
  }

  void peer_has_sent() noexcept override {
    if (id_ && !connected_) rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
  }

  // On iWARP the move to error resets the TCP stream, and loses what completed sends had left in it
  // (irdma_modify_qp, c4iw_modify_qp). A disconnect closes it in order, and meanwhile the queue pair drains.
  void close_stream() noexcept override {
    if (!port().is_iwarp()) return;
    disconnect();
    if (!id_ && connected_ && !port().quirks.flushes_at_once)
      await_device([&] { return query_state() != IBV_QPS_SQD; }, longest_close);
  }

  // The kernel repeats a disconnect only while its identifier lasts.
  void disconnect() noexcept {
    if (id_ && connected_ && !peer_disconnected_ && rdma_disconnect(id_.get()) == 0)
      device_.linger(std::move(id_));
  }

  // Destroying an identifier refuses or abandons a handshake, and answers a disconnect. But on iWARP that
  // waits until a connect has been answered (destroy_cm_id in core/iwcm.c), as does destroying the queue
  // pair.
  void hang_up() noexcept override {
    if (id_) id_->qp = nullptr;
    if (awaits_answer_ && port().is_iwarp()) {
      if (Remains remains = take_remains(); remains.qp) device_.linger(std::move(id_), std::move(remains));
    }
    disconnect();
    id_.reset();
  }

  static constexpr std::chrono::milliseconds longest_close{200};

  CmaDevice& device_;
  Owned<rdma_cm_id> id_;
  sockaddr_in remote_{};
  std::array<std::byte, cma::most_connect_data> connect_data_{};
  uint8_t connect_data_size_ = 0;
  unsigned retries_ = 0;
  bool passive_ = false;
  bool awaits_answer_ = false;
  bool connected_ = false;
  bool peer_disconnected_ = false;
};

class CmaConnectionRequest final : public ConnectionRequest, Handler {
 public:
  CmaConnectionRequest(CmaDevice& device, Owned<rdma_cm_id> id, const Event& event)
      : device_{device}, id_{std::move(id)}, event_{event} {
    id_->context = static_cast<Handler*>(this);
    std::memcpy(&remote_, rdma_get_peer_addr(id_.get()), sizeof remote_);
  }

  [[nodiscard]] Remote remote() const noexcept override { return ip_remote(remote_); }
  [[nodiscard]] PrivateData private_data() const noexcept override {
    return event_.data(cma::most_connect_data);
  }

  std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) override {
    auto link = std::make_unique<CmaLink>(device_, spec);
    if (id_) {
      link->accept(id_, event_, reply);
    } else {
      link->peer_has_gone();
    }
    return link;
  }

  void reject(PrivateData reason) noexcept override {
    if (!id_) return;
    std::array<std::byte, cma::reject_prefix.size() + cma::most_reject_data> data{};
    auto* end = std::ranges::copy(cma::reject_prefix, data.begin()).out;
    end = std::copy_n(reason.begin(), std::min<size_t>(reason.size(), cma::most_reject_data), end);
    rdma_reject(id_.get(), data.data(), static_cast<uint8_t>(end - data.begin()));
    id_.reset();
  }

 private:
  void handle(const Event& event) override {
    if (event.type != RDMA_CM_EVENT_ADDR_CHANGE) id_.reset();
  }

  CmaDevice& device_;
  Owned<rdma_cm_id> id_;
  Event event_;
  sockaddr_in remote_{};
};

class CmaListener final : public Listener, Handler {
 public:
  CmaListener(CmaDevice& device, ListenerOwner& owner)
      : device_{device}, owner_{owner}, id_{device.new_id(this)} {}

  // Returns false if the port is not to be had.
  bool start(uint16_t port) {
    // A backlog of zero asks for the kernel's longest.
    if (device_.bind(id_.get(), port) && rdma_listen(id_.get(), 0) == 0) return true;
    if (errno == EACCES) {
      log(Level::warning, "only a privileged process may listen on port %u", port);
    } else if (errno != EADDRINUSE && errno != EADDRNOTAVAIL) {
      throw_exhausted("rdma_listen", errno, DAT_RESOURCE_DEVICE);
    }
    return false;
  }

 private:
  void handle(const Event& event) override {
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    Owned<rdma_cm_id> id{event.id};
    owner_.arrived(std::make_unique<CmaConnectionRequest>(device_, std::move(id), event));
  }

  CmaDevice& device_;
  ListenerOwner& owner_;
  Owned<rdma_cm_id> id_;
};

std::unique_ptr<Listener> CmaDevice::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  auto listener = std::make_unique<CmaListener>(*this, owner);
  if (!listener->start(cma::port_of(qualifier))) return nullptr;
  return listener;
}

std::unique_ptr<Link> CmaDevice::connect(const LinkSpec& spec, const Remote& remote, PrivateData data) {
  auto link = std::make_unique<CmaLink>(*this, spec);
  link->connect(remote, data);
  return link;
}

}  // namespace

std::unique_ptr<Device> open_cma(Host& host, const AdapterSpec& spec, const std::string& instance) {
  const Tuning tuning;
  cma::Anchor anchor = cma::Anchor::find(instance);
  Port port{anchor.port(), tuning};
  return std::make_unique<CmaDevice>(host, spec, std::move(port), std::move(anchor));
}

}  // namespace dapple::verbs
