// One connection: its socket, which carries the handshake and shows when the peer has gone, and its two
// halves.
#pragma once

#include <memory>
#include <optional>

#include "base/aligned.h"
#include "providers/shm/adapter.h"
#include "providers/shm/inbound.h"
#include "providers/shm/outbound.h"
#include "providers/shm/shared_receives.h"

namespace dapple::shm {

// A link's number, as the port that clients see.
inline uint16_t port_of(uint32_t link) noexcept { return static_cast<uint16_t>(32768 + link % 28000); }

class ShmLink final : public Link, public OwnsItsLines {
 public:
  ShmLink(Adapter& adapter, const LinkSpec& spec, std::shared_ptr<Mapping> segment, bool active);
  ~ShmLink() override;

  // The socket may be connected already.
  void dial(Fd socket, Fd segment_file, DAT_CONN_QUAL qualifier, PrivateData data);
  // Takes the socket only if it succeeds.
  void answer(Fd& socket, std::shared_ptr<Peer> peer, const Greeting& greeting, PrivateData reply);

  [[nodiscard]] bool has_short_cuts() const noexcept override { return true; }
  [[gnu::flatten]] bool send_at_once(const Segment& data, bool solicited) noexcept override {
    return outbound_.send_at_once(data, solicited);
  }
  [[gnu::flatten]] bool write_at_once(const Segment& data, const DAT_RMR_TRIPLET& target) noexcept override {
    return outbound_.write_at_once(data, target);
  }
  void start_request(const Work& work) noexcept override { outbound_.start(work); }
  void start_receive(const Work& work) noexcept override { inbound_.publish_newest(work); }
  void halt() noexcept override;
  [[nodiscard]] uint16_t local_port() const noexcept override { return port_of(view_.scope.link); }
  [[nodiscard]] LinkFacts facts() const noexcept override {
    return {"shm", peer_ ? peer_->route() : "", peer_ ? peer_->process() : peer_process_};
  }
  [[nodiscard]] Cause delay() const noexcept override;

 private:
  enum class Phase { dialling, awaiting_answer, awaiting_ready, connected, over };

  // A connection request that the listener has had no room for yet.
  struct Dialling {
    Fd segment_file;
    DAT_CONN_QUAL qualifier;
    Message connection_request;
    bool socket_connected;
  };

  [[nodiscard]] Message greet(Message::Type type, PrivateData data) const noexcept;
  void continue_dialling();
  void watch(const Fd& socket);
  void read_socket() noexcept;
  void handle(const Received& received);
  void handle_answer(const Received& received);
  void answer_doorbell() noexcept;
  void change_wide_ring(const Received& received) noexcept;
  void share_block(const Message& query) noexcept;
  void expose_to(std::shared_ptr<Peer> peer) noexcept;
  [[nodiscard]] const char* step() const noexcept;
  void hung_up() noexcept;
  void end(Ending ending, PrivateData reason = {}) noexcept;
  void fail(Ending ending, const Cause& cause) noexcept;

  Adapter& adapter_;
  LinkOwner& owner_;
  KeyView view_;
  bool shares_receives_;
  Phase phase_ = Phase::dialling;
  std::shared_ptr<Mapping> segment_;
  std::shared_ptr<Peer> peer_;
  Lane out_lane_;
  Lane in_lane_;
  Fd socket_;
  Riders riders_;
  alignas(cache_line) Inbound inbound_;
  alignas(cache_line) Outbound outbound_;
  alignas(cache_line) std::array<Exposure, 2> exposures_;  // To the peer as initiator, and as target.
  SharedReceives::Member membership_;
  pid_t peer_process_ = 0;
  std::unique_ptr<Dialling> dialling_;
  Timer redial_;
  std::optional<Watch> watch_;
};

}  // namespace dapple::shm
