// dapple-net's carrier: the frames follow the greetings on the connection's own socket.
#pragma once

#include <memory>

#include "providers/net/carrier.h"
#include "providers/net/loose_list.h"
#include "providers/net/socket_set.h"

namespace dapple::net {

class Streams;

class Stream final : public Carrier, public SocketSet::Member, public LooseHook {
 public:
  Stream(Streams& streams, Session& session, CarrierOwner& owner);

  void open(int socket, Bytes peer_name) override;
  void transmit() noexcept override;
  void resume() noexcept override;
  void say_farewell() noexcept override;
  void close() noexcept override;
  [[nodiscard]] Cause cause() const noexcept override {
    return Cause::of_error(while_connected, check_the_network, error_);
  }
  [[nodiscard]] LinkFacts facts() const noexcept override { return {"tcp"}; }

 private:
  friend Streams;

  void ready(uint32_t events) noexcept override;
  // Returns whether anything came.
  bool attend() noexcept;
  [[nodiscard]] size_t appetite() const noexcept;
  [[nodiscard]] bool read_frames() noexcept;
  [[nodiscard]] bool read_bulk() noexcept;
  [[nodiscard]] bool brought_bytes(long result) noexcept;
  void offer(Moment now) noexcept;

  [[nodiscard]] bool flush(bool more = false) noexcept;
  [[nodiscard]] long send_around_bulk(bool more) noexcept;
  void withdraw(const Grant& grant) noexcept;
  void want(uint32_t event, bool wanted) noexcept;
  void fail(long error) noexcept;

  Streams& streams_;
  Session& session_;
  Outbox& outbox_;
  CarrierOwner& owner_;
  int socket_ = -1;
  uint32_t interest_;
  int error_ = 0;

  std::unique_ptr<std::byte[]> inbox_;
  size_t unread_ = 0;  // At the start of the inbox.
  size_t turn_bytes_ = 0;
  unsigned wary_reads_ = 0;

  size_t sent_ = 0;  // Of the outbox.
  bool mute_ = false;
};

class Streams final : public Medium {
 public:
  [[nodiscard]] std::string_view name() const noexcept override { return "dapple-net"; }
  std::unique_ptr<Carrier> create_carrier(Session& session, CarrierOwner& owner) override;
  bool advance(Moment now, Look look) noexcept override;
  [[nodiscard]] int descriptor() const noexcept override { return sockets_.descriptor(); }
  void set_attended(bool attended) noexcept override;
  void withdraw(const Grant& grant) noexcept override;

 private:
  friend Stream;
  void heard_on(Stream& stream) noexcept;
  void drop_favourite() noexcept;

  SocketSet sockets_;
  size_t open_count_ = 0;
  LooseList<Stream> stalled_;  // Their sockets are full.

  // A poller reads the socket that keeps bringing messages without asking epoll, which would double the
  // system calls of each. That socket leaves the set meanwhile, so that its packets wake nothing.
  Stream* favourite_ = nullptr;
  const Stream* last_heard_ = nullptr;  // Only compared: it may have gone.
  unsigned streak_ = 0;
  bool attended_ = false;
  Moment surveyed_{};
};

}  // namespace dapple::net
