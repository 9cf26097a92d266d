// One connection: its socket, the session and its carrier, and their way to the core.
#pragma once

#include <memory>
#include <optional>

#include "dapl/transport/transport.h"
#include "providers/net/engine.h"
#include "providers/net/handshake.h"
#include "providers/net/session.h"

namespace dapple::net {

// What an adapter's links and listeners share.
struct Services {
  Station station;
  Medium& medium;
  Engine& engine;
};

class NetLink final : public Link,
                      private Client,
                      private CarrierOwner,
                      private Outlet,
                      private Neighbour::Connection {
 public:
  NetLink(const Services& services, const LinkSpec& spec);
  ~NetLink() override;

  // One of these follows construction.
  void connect(const Remote& remote, PrivateData data);
  void accept(Caller& caller, PrivateData reply) noexcept;

  void start_request(const Work& work) noexcept override;
  void start_receive(const Work& work) noexcept override;
  void halt() noexcept override;
  [[nodiscard]] uint16_t local_port() const noexcept override { return local_port_; }
  [[nodiscard]] LinkFacts facts() const noexcept override { return carrier_->facts(); }
  [[nodiscard]] Cause delay() const noexcept override;

 private:
  // A connection is open once a frame has come, which proves that the carrier works. The accepting side
  // speaks first, and the other only once its consumer can no longer give up unnoticed.
  enum class Phase { calling, opening, open, closed };

  // Under the engine's lock.
  void review() noexcept override;
  void review_soon() noexcept override { engine_.remind(*this, Moment{}); }
  void expire(Moment now) noexcept override;
  void say_farewell() noexcept override;
  Successes take_successes() noexcept override;
  [[nodiscard]] bool bind_is_due() noexcept {
    return phase_ == Phase::open && session_.requester().bind_is_due();
  }
  void acknowledged_early(uint32_t sequence) noexcept override;
  [[nodiscard]] Greeting introduction(Verdict verdict, PrivateData data) const noexcept;
  void start_carrying(const Greeting& peer) noexcept;
  void retry() noexcept;
  void publish() noexcept;
  void enter(Phase phase) noexcept;
  void explain_end() noexcept;
  void close(Ending ending) noexcept;

  // [queue] of each, once closed.
  void report_last_requests() noexcept;
  void report_last_receives() noexcept;

  // [adapter]
  void answered() noexcept;
  void announce() noexcept;
  void watch_silence() noexcept;

  const Station& station_;
  Engine& engine_;
  LinkOwner& owner_;
  WorkQueue& request_queue_;
  NetSource& request_source_;
  NetSource& receive_source_;
  uint32_t number_;
  Fd socket_;

  // Under the engine's lock.
  Phase phase_ = Phase::calling;
  bool was_open_ = false;
  Ending ending_ = Ending::closed;
  Sequence reported_;
  uint64_t gathered_bytes_ = 0;  // Posted since the last review.
  std::shared_ptr<Neighbour> neighbour_;
  std::unique_ptr<Carrier> carrier_;
  Receives receives_;
  Session session_;

  // [queue]
  bool requests_ended_ = false;
  bool receives_ended_ = false;

  // [adapter]
  std::unique_ptr<Call> call_;  // On the connecting side, until the core has its answer.
  uint16_t local_port_ = 0;
  bool announced_ = false;
  Task announce_;
  Timer silence_watch_;
};

}  // namespace dapple::net
