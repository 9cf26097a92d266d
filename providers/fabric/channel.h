// dapple-fabric's carrier: one connection's share of the adapter's port.
#pragma once

#include <optional>
#include <string>

#include "providers/fabric/port.h"
#include "providers/net/carrier.h"
#include "providers/net/socket_set.h"

namespace dapple::fabric {

using net::Moment;

class Channels;

class Channel final : public net::Carrier, private net::SocketSet::Member {
 public:
  using Hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  Channel(Channels& channels, uint32_t token, net::Session& session, net::CarrierOwner& owner);
  ~Channel() override;

  [[nodiscard]] Bytes name() const noexcept override { return std::as_bytes(std::span{name_}); }
  void open(int socket, Bytes peer_name) override;
  void transmit() noexcept override;
  void resume() noexcept override { take_input(Clock::now()); }
  void say_farewell() noexcept override;
  [[nodiscard]] Cause cause() const noexcept override;
  [[nodiscard]] LinkFacts facts() const noexcept override { return {"fabric"}; }
  void close() noexcept override;

 private:
  friend Channels;
  // How far the outbox has been handed to the port.
  enum class Step { frames, bulk, closing_frame, waiting };
  enum class Peer {
    present,
    closed,  // It has ended the connection, and its adapter is still running.
    gone,    // Its process has ended, so it moves no more data.
  };

  // ---- From the port. These only take note. ----
  void letter_came(Parcel& letter) noexcept;
  void finished(Parcel& parcel) noexcept;
  void lose_port() noexcept;

  // ---- Input ----
  void take_input(Moment now) noexcept;
  [[nodiscard]] bool take_letter(Moment now) noexcept;
  [[nodiscard]] bool take_bulk(Moment now) noexcept;

  // ---- Output ----
  [[nodiscard]] bool has_credit() const noexcept { return sent_ - peer_taken_ < window; }
  [[nodiscard]] bool flush() noexcept;
  [[nodiscard]] bool send_letter(Bytes frames, uint32_t bulk_length = 0) noexcept;
  [[nodiscard]] bool went_through(int error) noexcept;

  // ---- Notes ----
  void ready(uint32_t events) noexcept override;
  void take_note() noexcept;
  void send_note(const Note& note) noexcept;
  void ring() noexcept;
  // Returns whether the adapter must go on polling for this channel.
  [[nodiscard]] bool stays_awake(Moment now) noexcept;
  // Whether something that it waits for is already on its way.
  [[nodiscard]] bool is_in_a_hurry() const noexcept;

  // ---- Ending ----
  [[nodiscard]] bool is_working() const noexcept {
    return socket_ >= 0 && !closing_ && state_ == State::carrying;
  }
  [[nodiscard]] bool lends_for_input() const noexcept {
    return incoming_ != nullptr && !incoming_->finished && !landing_.all().empty();
  }
  [[nodiscard]] bool lends_for_output() const noexcept { return outgoing_ != nullptr && peer_ != Peer::gone; }
  void suffer(int error) noexcept;
  void peer_left() noexcept;
  void end_if_due(Moment now) noexcept;
  void withdraw(const Grant& grant) noexcept;
  void reclaim(bool input, bool output) noexcept;

  Channels& channels_;
  net::Session& session_;
  net::Outbox& outbox_;
  net::CarrierOwner& owner_;
  uint32_t token_;
  std::string name_;  // The token, then the port's name.
  Hook ready_hook_;
  Hook awake_hook_;

  int socket_ = -1;
  std::string peer_name_;  // Of its port, while we hold the address.
  fi_addr_t address_ = FI_ADDR_NOTAVAIL;
  uint32_t peer_token_ = 0;

  net::LooseList<Parcel> letters_;  // In order, perhaps with gaps.
  size_t read_ = 0;                 // Of the first one's frames.
  uint32_t taken_ = 0;
  uint32_t told_ = 0;        // What the peer has been told of `taken_`.
  Envelope announcement_{};  // Of the bulk that comes next, if it has a length.
  Parcel* incoming_ = nullptr;
  net::Pieces landing_;  // The consumer's memory that `incoming_` fills.

  Step step_ = Step::frames;
  Envelope own_announcement_{};
  Parcel* outgoing_ = nullptr;
  uint32_t sent_ = 0;
  uint32_t peer_taken_ = 0;
  bool blocked_ = false;  // The provider has refused something for now.
  bool letter_blocked_ = false;

  Note note_;
  size_t note_length_ = 0;
  std::optional<uint32_t> peer_asleep_after_ = 0;
  uint32_t asleep_after_ = 0;
  uint32_t expected_ = 0;  // Letters that the peer has promised.
  Moment sleep_at_{};

  Peer peer_ = Peer::present;
  bool said_closed_ = false;  // The peer has.
  std::optional<Note> farewell_;
  int error_ = 0;
  Moment left_at_ = net::never;
  Moment end_by_ = net::never;
  bool closing_ = false;
};

}  // namespace dapple::fabric
