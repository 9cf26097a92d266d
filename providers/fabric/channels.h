// dapple-fabric's medium: all of an adapter's channels, on one port.
#pragma once

#include <string>
#include <unordered_map>

#include "dapl/transport/attendance.h"
#include "providers/fabric/channel.h"

namespace dapple::fabric {

class Channels final : public net::Medium, private Port::Owner {
 public:
  // Throws a Failure.
  explicit Channels(Owned<fi_info> provider);

  [[nodiscard]] std::string_view name() const noexcept override { return name_; }
  [[nodiscard]] net::BulkRules bulk_rules() const noexcept override;
  std::unique_ptr<net::Carrier> create_carrier(net::Session& session, net::CarrierOwner& owner) override;
  bool advance(Moment now, Look look) noexcept override;
  [[nodiscard]] int descriptor() const noexcept override { return sockets_.descriptor(); }
  [[nodiscard]] Need need() const noexcept override;
  void set_attended(bool attended) noexcept override {
    attendance_ = attended ? Attendance::polling : Attendance::absent;
  }
  void expect_sleeper() noexcept override { attendance_ = Attendance::sleeping; }
  void admit(const Grant& region) override;
  void withdraw(const Grant& grant) noexcept override;

  // ---- For a channel ----

  // It exists for as long as the channel has not lost it.
  [[nodiscard]] Port& port() noexcept { return *port_; }
  [[nodiscard]] net::SocketSet& sockets() noexcept { return sockets_; }
  [[nodiscard]] bool attended() const noexcept { return attendance_ == Attendance::polling; }
  [[nodiscard]] bool has_sleeper() const noexcept { return attendance_ == Attendance::sleeping; }

  // Has the adapter poll until the channel no longer stays awake.
  void wake(Channel& channel) noexcept;
  // The same, and has the channel advanced and reviewed in the next turn.
  void schedule(Channel& channel) noexcept;
  // Has the progress thread poll without a pause for a moment.
  void hurry() noexcept;

  // For a call that waits on one channel. It advances all, since the peer may be waiting on another, and
  // leaves their reviews for later.
  void progress_while_waiting() noexcept;
  // Takes all memory back from the provider, at the price of every connection.
  void close_port() noexcept;

  // The peer's last messages may need receiving for `tending_time`.
  void note_closing(bool peer_is_gone, Clock::duration tending_time) noexcept;
  void remove(uint32_t token) noexcept { by_token_.erase(token); }

 private:
  template <Channel::Hook Channel::*Hook>
  using List = boost::intrusive::list<Channel, boost::intrusive::constant_time_size<false>,
                                      boost::intrusive::member_hook<Channel, Channel::Hook, Hook>>;

  void letter_came(Parcel& letter) noexcept override;
  void finished(Parcel& parcel) noexcept override;
  void open_port();
  void drop_port() noexcept;
  void survey(Moment now) noexcept;

  Owned<fi_info> provider_;
  std::string name_;
  net::SocketSet sockets_;
  std::unique_ptr<Port> port_;  // Null from `close_port` until it is next needed.
  bool littered_ = false;       // The provider may keep operations towards a dead peer for ever.

  uint32_t last_token_;
  std::unordered_map<uint32_t, Channel*> by_token_;
  List<&Channel::ready_hook_> ready_;
  List<&Channel::awake_hook_> awake_;

  Attendance attendance_ = Attendance::absent;
  Moment sockets_read_{};
  Moment surveyed_{};
  std::optional<Moment> hurry_until_;
  std::optional<Moment> tend_until_;
};

}  // namespace dapple::fabric
