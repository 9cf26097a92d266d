// One connection: a libfabric endpoint, the session that runs over it, and their way to the core.
#pragma once

#include <chrono>
#include <optional>

#include "dapl/transport.h"
#include "providers/fabric/descriptors.h"
#include "providers/fabric/engine.h"
#include "providers/fabric/library.h"
#include "providers/fabric/session.h"

namespace dapple::fabric {

// What an adapter's links and listeners share.
struct Services {
  Reactor& reactor;
  const Provider& provider;
  Engine& engine;
  std::chrono::seconds silence_limit;
};

class NetLink final : public Link, private Client, private Carrier {
 public:
  NetLink(const Services& services, const LinkSpec& spec);
  ~NetLink() override;

  // One of these follows construction.
  void connect(in_addr host, DAT_CONN_QUAL qualifier, PrivateData request);
  // Returns whether libfabric has consumed the request. If not, the link ends.
  [[nodiscard]] bool accept(fi_info& request, Socket& socket, PrivateData reply) noexcept;

  void start_request(const Work& work) noexcept override;
  void start_receive(const Work& work) noexcept override;
  void halt() noexcept override;
  [[nodiscard]] uint16_t local_port() const noexcept override { return local_port_; }

 private:
  template <void (NetLink::*Report)() noexcept>
  class Reporter final : public Outlet {
   public:
    explicit Reporter(NetLink& link) noexcept : link_{link} {}
    void report() noexcept override { (link_.*Report)(); }

   private:
    NetLink& link_;
  };

  enum class Phase { idle, connecting, accepting, open, closed };

  // Under the engine's lock.
  void sent(int error) noexcept override;
  void received(size_t length, int error) noexcept override;
  void connected(Bytes data) noexcept override;
  void disconnected(int error, Bytes data) noexcept override;
  void expire() noexcept override;
  void recall(const Grant& grant) noexcept override;
  void send(std::span<const iovec> message) noexcept override;
  void send_both(std::span<const iovec> first, std::span<const iovec> second) noexcept override;
  void receive(std::span<const iovec> into) noexcept override;
  void skip() noexcept override { receive(engine_.sink()); }
  [[nodiscard]] bool bind_is_due() noexcept {
    return phase_ == Phase::open && session_.requester().bind_is_due();
  }
  void retry() noexcept;
  void review() noexcept;
  void enter(Phase phase) noexcept;
  void close(Ending ending) noexcept;
  Ending refusal(int error, Bytes data) noexcept;

  // [queue]
  void bind_windows() noexcept;
  void report_requests() noexcept;
  void report_receives() noexcept;

  // [adapter]
  void announce() noexcept;
  void watch_silence() noexcept;

  const Services& services_;
  Engine& engine_;
  LinkOwner& owner_;
  WorkQueue& request_queue_;
  WorkQueue& receive_queue_;
  NetSource& request_source_;
  NetSource& receive_source_;
  bool shares_receives_;
  LinkId id_;
  uint16_t local_port_ = 0;

  // Under the engine's lock.
  Phase phase_ = Phase::idle;
  bool active_ = false;
  bool was_open_ = false;
  bool announced_ = false;
  bool peer_left_ = false;
  int carrier_error_ = 0;
  Ending ending_ = Ending::closed;
  GreetingMessage answer_;
  Owned<fid_ep> endpoint_;
  Socket socket_;
  Receives receives_;
  Session session_;
  Sequence published_;
  Reporter<&NetLink::report_requests> request_outlet_{*this};
  Reporter<&NetLink::report_receives> receive_outlet_{*this};

  // [queue]
  bool requests_ended_ = false;
  bool receives_ended_ = false;

  Task announce_;
  Timer silence_watch_;
};

}  // namespace dapple::fabric
