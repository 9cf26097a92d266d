// What moves a session's bytes. Every call is under the engine's lock.
#pragma once

#include <memory>
#include <string_view>

#include "base/interface.h"
#include "dapl/transport/diagnosis.h"
#include "providers/net/session.h"

namespace dapple::net {

inline constexpr const char* check_the_network =
    "check that the peer's host is up, and the network between the two";

// The link, as its carrier sees it.
class CarrierOwner : public Interface {
 public:
  // The carrier has given the session input, has room to send again, or has changed its state. It calls this
  // only from its medium's functions, never from one of its own.
  virtual void review() noexcept = 0;
  // The same from anywhere, for the engine's next turn.
  virtual void review_soon() noexcept = 0;
};

// One connection's way to its peer. It moves bytes in order, and never holds more than a fixed number.
class Carrier : public Interface {
 public:
  enum class State { carrying, peer_left, failed };

  // What the peer's carrier needs to reach this one.
  [[nodiscard]] virtual Bytes name() const noexcept { return {}; }
  // The greetings have crossed `socket`, which stays open until the carrier is closed. Throws a Failure.
  virtual void open(int socket, Bytes peer_name) = 0;

  // Sends what the session has to say, or as much as there is room for.
  virtual void transmit() noexcept = 0;
  // Offers the session again what it was holding.
  virtual void resume() noexcept = 0;
  // Tells the peer the outcome of its requests if that needs no waiting, as the process may be about to end.
  virtual void say_farewell() noexcept = 0;
  // Afterwards nothing touches the consumer's memory. Other carriers may advance meanwhile.
  virtual void close() noexcept = 0;

  [[nodiscard]] State state() const noexcept { return state_; }
  // Once it has failed.
  [[nodiscard]] virtual Cause cause() const noexcept = 0;
  // Any locks.
  [[nodiscard]] virtual LinkFacts facts() const noexcept = 0;

 protected:
  State state_ = State::carrying;
};

// All of an adapter's carriers, and the way to find those that can advance.
class Medium : public Interface {
 public:
  enum class Look {
    quick,     // By a consumer that will look again in a moment.
    thorough,  // At everything.
  };
  // How soon `advance` must be called although the descriptor is silent.
  enum class Need { nothing, a_tick, at_once };

  // Two adapters can connect only if theirs are the same.
  [[nodiscard]] virtual std::string_view name() const noexcept = 0;
  [[nodiscard]] virtual BulkRules bulk_rules() const noexcept { return {}; }
  virtual std::unique_ptr<Carrier> create_carrier(Session& session, CarrierOwner& owner) = 0;

  // Does one batch of input and output. Returns whether there was any.
  virtual bool advance(Moment now, Look look) noexcept = 0;
  // Readable when there is some to do. It is constant.
  [[nodiscard]] virtual int descriptor() const noexcept = 0;
  [[nodiscard]] virtual Need need() const noexcept { return Need::nothing; }
  // Whether a consumer is polling, so that nobody watches the descriptor.
  virtual void set_attended(bool /*attended*/) noexcept {}
  // A consumer is about to sleep until work finishes.
  virtual void expect_sleeper() noexcept {}

  // A new region, which bulks may use until it is withdrawn. Throws a Failure.
  virtual void admit(const Grant& /*region*/) {}
  // Afterwards no carrier touches memory under the grant, and the transfers that rested on it have ended.
  virtual void withdraw(const Grant& grant) noexcept = 0;
};

}  // namespace dapple::net
