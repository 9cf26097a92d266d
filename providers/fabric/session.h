// The protocol of one connection: framing, and when to speak. It knows neither libfabric nor any lock.
#pragma once

#include <sys/uio.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "base/interface.h"
#include "base/reactor.h"
#include "providers/fabric/outbox.h"
#include "providers/fabric/receives.h"
#include "providers/fabric/requester.h"
#include "providers/fabric/responder.h"

namespace dapple::fabric {

using Moment = Clock::time_point;
inline constexpr Moment never = Moment::max();

// Moves whole messages, in order. Neither call completes before it returns.
class Carrier : public Interface {
 public:
  virtual void send(std::span<const iovec> message) noexcept = 0;
  // Two messages, which may share a packet.
  virtual void send_both(std::span<const iovec> first, std::span<const iovec> second) noexcept = 0;
  virtual void receive(std::span<const iovec> into) noexcept = 0;
  // The same, for a message that nobody wants.
  virtual void skip() noexcept = 0;
};

class Session {
 public:
  Session(Carrier& carrier, KeyTable& keys, Scope scope, const WorkQueue& requests, Receives& receives);

  void start() noexcept { await_frames(); }
  // Sends an empty frame. From the connecting side, it shows that the attempt has not been given up.
  void greet() noexcept;

  void post(const Work& work, Moment now) noexcept;
  void bound() noexcept;
  [[nodiscard]] bool wants_receive() const noexcept {
    return hold_until_ != never || responder_.turned_away();
  }
  // There may be a receive now.
  void retry(Moment now) noexcept;

  void sent() noexcept;
  // With `attended`, `expire` will be called punctually.
  void received(size_t length, Moment now, bool attended) noexcept;

  [[nodiscard]] Moment deadline() const noexcept {
    return std::min({acknowledge_by_, hold_until_, linger_until_});
  }
  void expire(Moment now) noexcept;

  [[nodiscard]] bool lends(const Grant& grant) const noexcept;
  // The grant is going although a transfer still rests on it. The session is over.
  void recall(const Grant& grant) noexcept;

  // The carrier must be closed, and then `closed` called.
  [[nodiscard]] bool over() const noexcept { return over_ || requester_.failure(); }
  [[nodiscard]] bool broken() const noexcept { return over() || responder_.failed(); }
  // What the peer is still owed.
  [[nodiscard]] std::optional<Frame> farewell() const noexcept;
  void closed() noexcept;

  [[nodiscard]] bool heard_from_peer() const noexcept { return heard_from_peer_; }
  [[nodiscard]] Requester& requester() noexcept { return requester_; }
  [[nodiscard]] const Responder& responder() const noexcept { return responder_; }

 private:
  // Where the next message goes.
  enum class Landing { frames, in_place, staged, nowhere };

  void await_frames() noexcept;
  void read_frames(Moment now) noexcept;
  void await_bulk(bool wanted) noexcept;
  void finish_bulk(size_t length) noexcept;
  void finish_frame(bool wanted) noexcept;
  [[nodiscard]] Bytes inline_bytes() const noexcept {
    return unread_.subspan(sizeof frame_, frame_.inline_length);
  }
  [[nodiscard]] bool find(Range range, Pieces& pieces) noexcept;
  [[nodiscard]] bool place(uint32_t offset, Bytes bytes) noexcept;
  void plan_acknowledgement(Moment now, bool attended) noexcept;
  void transmit() noexcept;
  void violated(const char* what) noexcept;

  Carrier& carrier_;
  Requester requester_;
  Responder responder_;
  bool over_ = false;
  bool heard_from_peer_ = false;

  std::unique_ptr<std::byte[]> inbox_;
  Bytes unread_;
  Frame frame_;  // The one at the start of `unread_`.
  Landing landing_ = Landing::frames;
  Loan landing_place_;
  std::unique_ptr<std::byte[]> stage_;  // For a bulk that goes to more pieces than libfabric takes.
  Moment hold_until_ = never;
  Moment linger_until_ = never;

  Outbox outbox_;
  unsigned sending_ = 0;
  bool requests_first_ = false;
  bool must_speak_ = false;

  Moment acknowledge_by_ = never;
  Moment last_arrival_{};
  bool replies_quickly_ = false;  // The consumer does, so its reply can carry the acknowledgement.
};

}  // namespace dapple::fabric
