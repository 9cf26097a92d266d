// The protocol of one connection: framing, and when to speak. It makes no input or output and takes no lock.
// A carrier feeds it what arrives and sends what it composes.
#pragma once

#include <chrono>
#include <optional>

#include "base/reactor.h"
#include "providers/net/neighbour.h"
#include "providers/net/outbox.h"
#include "providers/net/receives.h"
#include "providers/net/requester.h"
#include "providers/net/responder.h"

namespace dapple::net {

using Moment = Clock::time_point;
inline constexpr Moment never = Moment::max();

class Session {
 public:
  Session(Locator& keys, Scope scope, const WorkQueue& requests, Receives& receives, BulkRules rules);

  // ---- For the link ----

  // Comes before any input or post. `peer_number` is what the other end calls this connection.
  void meet(Neighbour& neighbour, uint32_t peer_number) noexcept;
  // Has an empty frame sent. From the connecting side, it shows that the attempt has not been given up.
  void greet() noexcept { must_speak_ = true; }
  [[nodiscard]] bool heard_from_peer() const noexcept { return heard_from_peer_; }

  void post(const Work& work, Moment now) noexcept;
  [[nodiscard]] bool wants_receive() const noexcept { return held() || responder_.turned_away(); }
  // There may be a receive now. Input that was held must be offered again.
  // A request that was turned away is dropped first, or it would be taken for its own repetition.
  void look_for_receive() noexcept {
    if (!held()) responder_.look_for_receive();
  }

  // When the latest input came, if any has since the last call.
  std::optional<Moment> take_arrival() noexcept {
    return std::exchange(has_arrival_, false) ? std::optional{arrived_} : std::nullopt;
  }
  // Follows a run of input. With `attended`, `expire` will be called punctually. Returns whether any request
  // of the peer's has succeeded since the last call.
  bool plan_acknowledgement(bool attended) noexcept;
  [[nodiscard]] Moment deadline() const noexcept {
    return std::min({acknowledge_by_, hold_until_, linger_until_});
  }
  // Input that was held must be offered again afterwards.
  void expire(Moment now) noexcept;

  // The carrier must be closed, and then `closed` called.
  [[nodiscard]] bool over() const noexcept { return over_ || requester_.failure(); }
  [[nodiscard]] bool broken() const noexcept { return over() || responder_.failed(); }
  void closed() noexcept;
  // The farewell is to say that this side disconnects.
  void leave() noexcept { leaving_ = true; }
  [[nodiscard]] bool heard_goodbye() const noexcept { return heard_goodbye_; }
  // What the peer sent against the protocol, or null.
  [[nodiscard]] const char* violation() const noexcept { return violation_; }

  [[nodiscard]] Requester& requester() noexcept { return requester_; }
  [[nodiscard]] const Responder& responder() const noexcept { return responder_; }

  // ---- For the carrier: output ----

  // Fills the outbox, which must be empty. Returns whether there is anything to send.
  [[nodiscard]] bool compose() noexcept;
  // Whether more is likely to follow what is in the outbox at once.
  [[nodiscard]] bool has_news() const noexcept { return requester_.has_news() || responder_.has_news(); }
  // The carrier clears it once it has sent all of it.
  [[nodiscard]] Outbox& outbox() noexcept { return outbox_; }
  // The rest of the outbox's bulk cannot be read. The carrier sends zeroes instead, and that transfer fails.
  void disown_bulk() noexcept;

  // The outcome of the peer's requests so far, to be said last, and whether the peer has yet to hear it.
  [[nodiscard]] Frame farewell() const noexcept;
  [[nodiscard]] bool owes_farewell() const noexcept;

  // ---- For the carrier: input ----

  // Takes whole frames and any part of a bulk from the start of `input`, which arrived before `now`. Returns
  // how many bytes. The rest is to be offered again, with what follows it.
  [[nodiscard]] size_t take(Bytes input, Moment now) noexcept;
  // Whether it has left a whole frame, which waits for a receive.
  [[nodiscard]] bool held() const noexcept { return hold_until_ != never; }

  // How much of a bulk comes next. Instead of offering it, the carrier may put it in place.
  [[nodiscard]] uint32_t bulk_left() const noexcept { return bulk_left_; }
  // Whether the next frame after it is the one that ends its transfer, with only the tail.
  [[nodiscard]] bool tail_follows() const noexcept {
    return frame_.length - frame_.end_offset() == tail_size;
  }
  // False if nobody wants it. The answer holds until a grant is withdrawn.
  [[nodiscard]] bool find_bulk(Pieces& pieces) noexcept;
  // That much has been put in place, or dropped, before `now`.
  void bulk_arrived(uint32_t length, Moment now) noexcept;
  // Its place cannot be written after all. The transfer fails, and the rest is not wanted.
  void fail_bulk() noexcept;

  // For a farewell that came by another way, and may have overtaken frames.
  void take_farewell(const Frame& farewell) noexcept;
  void violated(const char* what) noexcept;

 private:
  void acknowledge_early_for(Session& other, Moment now) noexcept;
  [[nodiscard]] bool take_frame(Bytes inline_bytes) noexcept;
  [[nodiscard]] bool find(Range range, Pieces& pieces) noexcept;
  void place(uint32_t offset, Bytes bytes) noexcept;
  void advance_bulk(uint32_t length) noexcept;
  void finish_frame() noexcept;
  void set_time(Moment now) noexcept;

  WriteProbe& probe_;
  Probe bulk_probe_;
  bool over_ = false;
  bool leaving_ = false;
  bool heard_goodbye_ = false;
  const char* violation_ = nullptr;
  bool heard_from_peer_ = false;

  Moment arrived_{};  // The latest input did.
  bool has_arrival_ = false;
  Frame frame_;
  bool wanted_ = false;  // The payload of `frame_`.
  uint32_t bulk_left_ = 0;
  uint64_t bulk_end_ = 0;  // The last address that the carrier was told to fill, if it is still to do so.
  Moment hold_until_ = never;
  Moment linger_until_ = never;

  bool requests_first_ = false;
  bool must_speak_ = false;
  std::optional<Frame> early_acknowledgement_;

  Moment acknowledge_by_ = never;
  bool had_bulk_ = false;      // Since the last plan.
  bool awaits_reply_ = false;  // To carry an acknowledgement that somebody waits for.
  Neighbour* neighbour_ = nullptr;
  uint32_t peer_number_ = 0;

  Requester requester_;
  Outbox outbox_;
  Responder responder_;
};

}  // namespace dapple::net
